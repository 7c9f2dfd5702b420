"""zonat and its peers on switches, choices, integers and mixtures. docs/benchmarks.md has the commands and figures."""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
