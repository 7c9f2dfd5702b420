"""How much the default method depends on each of its tuned numbers.

Each study runs with all of them raised or lowered at random, and a regression of the log regret parts their effects.
The figure is the factor on the regret of raising one. At a good value, it is 1 within its error.
"""

import argparse
import ast
import builtins
import logging
import multiprocessing
import warnings

import numpy as np

from tests.benchmarks.ablation.editing import load_edited
from tests.benchmarks.ablation.parts import SOURCE

FACTOR, FIRST_SEED = 1.35, 1000
PROPOSALS = "basins", "candidates", "design", "gaussian", "neighbourhood", "newton", "relay", "width"
FILES = [*(f"proposals/{name}.py" for name in PROPOSALS), "models/quadratic.py", "noise/link.py", "nomination.py"]
STRUCTURAL = {"SURVEYING", "WIDEST", "AMPLE", "FEWEST_TO_RACE", "MOVES", "RIVALS", "GROUP_SIZE", "RESOLUTION"}


class Loosening(ast.NodeTransformer):
    """Within functions, passes named constants and the literals of arithmetic through `_scaled`."""

    def __init__(self, file):
        self.file, self.function = file, None

    def visit_FunctionDef(self, node):
        outer, self.function = self.function, node.name
        node.body = [self.visit(each) for each in node.body]
        self.function = outer
        return node

    def visit_Subscript(self, node):
        return node

    def visit_BinOp(self, node):
        node.left = self.visit(node.left)
        node.right = node.right if isinstance(node.op, ast.Pow) else self.visit(node.right)
        return node

    def visit_Constant(self, node):
        tuned = type(node.value) in (int, float) and 0.01 <= node.value <= 100 and node.value not in (1, 2)
        return self._loose(node, f"{self.file}:{node.lineno}:{node.col_offset} {node.value}") if tuned else node

    def visit_Name(self, node):
        tuned = node.id.isupper() and node.id not in STRUCTURAL
        return self._loose(node, f"{self.file} {node.id}") if tuned else node

    def _loose(self, node, name):
        if not self.function:
            return node
        call = ast.Call(ast.Name("_scaled", ast.Load()), [node, ast.Constant(name)], [])
        return ast.fix_missing_locations(ast.copy_location(call, node))


def loosen():
    edits = {SOURCE / file: lambda text, file=file: Loosening(file).visit(ast.parse(text)) for file in FILES}
    load_edited(edits)
    logging.disable(logging.WARNING)


def measure(solve, seed):
    """The log regret, and the sign of the change in each number that the study used."""
    rng, signs = np.random.default_rng(seed), {}

    def scaled(value, name):
        if type(value) not in (int, float):
            return value
        if name not in signs:
            signs[name] = int(rng.choice([-1, 1]))
        found = value * FACTOR ** signs[name]
        return round(found) if type(value) is int else min(found, (1 + value) / 2) if value < 1 else found

    builtins._scaled = scaled
    with warnings.catch_warnings(action="ignore"):
        return float(np.log(max(solve(), 1e-8))), signs


def effects(rows):
    """Of rows (problem, log regret, signs): each number's effect and its standard error, by weighted least squares."""
    problems, logs, signs = zip(*rows, strict=True)
    names, (_, groups) = sorted(set().union(*signs)), np.unique(problems, return_inverse=True)
    design, logs = np.array([[each.get(name, 0) for name in names] for each in signs], float), np.array(logs)
    logs -= (np.bincount(groups, logs) / np.bincount(groups))[groups]
    scales = np.sqrt(np.bincount(groups, logs**2) / np.bincount(groups)).clip(0.6)[groups]
    design, scores = design / scales[:, None], np.clip(logs / scales, -2.5, 2.5)
    covariance = np.linalg.inv(design.T @ design + np.eye(len(names)))
    sizes = covariance @ design.T @ scores
    errors = np.sqrt(covariance.diagonal() * np.sum((scores - design @ sizes) ** 2) / (len(rows) - len(names)))
    return dict(zip(names, zip(sizes, errors, strict=True), strict=True))


def study(suite, seed):
    from tests.benchmarks.quality import problems, solvers

    choices = problems.SUITES[suite][0](seed, None)
    problem = choices[seed % len(choices)]
    run = solvers.Run(problem, seed, marks=1)
    return problem.name, *measure(lambda: problem.regret(solvers.zonat(problem, run, seed)), seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["expensive", "tight"])
    parser.add_argument("--studies", type=int, default=1000, help="of each suite")
    arguments = parser.parse_args()
    jobs = [(suite, FIRST_SEED + seed) for suite in arguments.suites for seed in range(arguments.studies)]
    with multiprocessing.get_context("spawn").Pool(2, loosen) as pool:
        found = effects(pool.starmap(study, jobs))
    scores = {name: abs(size / error) for name, (size, error) in found.items()}
    for name in sorted(found, key=scores.get, reverse=True):
        print(f"| {name} | {np.exp(found[name][0]):.3f} ± {found[name][1]:.3f} |")
    spread = np.hypot.reduce(list(scores.values())) / len(found) ** 0.5
    print(f"{len(found)} numbers. The effects' root mean square, in errors: {spread:.2f}")


if __name__ == "__main__":
    main()
