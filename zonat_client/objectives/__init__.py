"""What a trial runs: a Python function or an external command, in processes that cannot outlive the worker."""
