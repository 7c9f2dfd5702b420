"""The life of a study: budget, leases, learning and confirmation. Time is always an argument."""
