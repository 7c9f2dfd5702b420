"""Fronts, risk measures and scenarios: zonat beside its peers, on problems whose answers are known.

python -m tests.benchmarks.terms [fronts] [risk] [scenarios] [--only NAME ...] [--seeds 5] [--alone]
"""

import argparse
import warnings

from threadpoolctl import threadpool_limits

from tests.benchmarks.terms import fronts, risk, scenarios

SUITES = {"fronts": fronts, "risk": risk, "scenarios": scenarios}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"some of {', '.join(SUITES)}; default: all")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these problems")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    for suite in arguments.suites or SUITES:
        print(f"\n### {suite}\n")
        for name, problem in SUITES[suite].PROBLEMS.items():
            if not arguments.only or name in arguments.only:
                with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
                    print(f"{name}: {SUITES[suite].measured(problem, seeds, not arguments.alone)}", flush=True)


if __name__ == "__main__":
    main()
