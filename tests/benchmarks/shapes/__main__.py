"""Each shape under numbers that draw its size, optimum, budget and batch. It lists the wrong answers.

An answer is wrong if it keeps over a third of the start's regret, breaks a limit, fails or is missing.
"""

import argparse
import itertools
import re
from concurrent.futures import ProcessPoolExecutor

from tests.benchmarks.shapes.problems import SHAPES
from tests.benchmarks.shapes.solving import WRONG, regret


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the shapes' names")
    parser.add_argument("--numbers", type=int, nargs=2, default=(0, 10), metavar=("FIRST", "END"))
    arguments, total = parser.parse_args(), 0
    names, numbers = [name for name in SHAPES if re.search(arguments.pattern, name)], range(*arguments.numbers)
    with ProcessPoolExecutor(2) as pool:
        for name in names:
            regrets = pool.map(regret, itertools.repeat(name), numbers)
            if wrong := [number for number, each in zip(numbers, regrets, strict=True) if each > WRONG]:
                print(f"| {name} | {len(wrong)} | numbers {', '.join(map(str, wrong))} |", flush=True)
            total += len(wrong)
    print(f"{total} of {len(names) * len(numbers)} wrong")


if __name__ == "__main__":
    main()
