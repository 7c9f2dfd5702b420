"""What each small rule of the default method buys, in the studies where it acts.

Each study runs twice: with a random half of the rules on, and with the other half. A regression of the log ratio of
the two regrets parts their effects, and the fold-over keeps those clear of interactions between pairs of rules.
The figure is the regret without a rule over the regret with it.
"""

import argparse
import builtins
import json
import logging
import multiprocessing
import time
import warnings
import zlib
from functools import partial
from pathlib import Path

import numpy as np

from tests.benchmarks.ablation.editing import load_edited
from tests.benchmarks.ablation.parts import SOURCE
from tests.benchmarks.ablation.rules import ANSWER, SEARCH

FIRST_SEED, LARGEST_LOG = 3000, 3.5
TABLES = {"search": SEARCH, "answer": ANSWER}


def switchable(rules, text):
    """The source, with each rule's expression passed through `_rule`."""
    spans = []
    for name, (*context, expression, stand_in) in rules.items():
        before, after = context[0].split("{}") if context else ("", "")
        if text.count(whole := before + expression + after) != 1:
            raise LookupError(f"{name}: {whole!r} does not occur once")
        call = f"_rule({name!r}, ({expression}), ({stand_in.replace('{}', f'({expression})')}))"
        spans.append((text.index(whole) + len(before), len(expression), call))
    for start, length, call in sorted(spans, reverse=True):
        text = text[:start] + call + text[start + length :]
    return text


def load(table):
    load_edited({SOURCE / file: partial(switchable, rules) for file, rules in TABLES[table].items()})
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")


def differ(one, other):
    try:
        return bool(np.any(one != other))
    except ValueError:  # even in shape
        return True


def side(solve, is_on, only):
    """The study's scores; and for each rule that acted, or would have, whether it was on."""
    acted = {}

    def rule(name, usual, stand_in):
        if name not in acted and (not only or name in only) and differ(usual, stand_in):
            acted[name] = is_on(name)
        return usual if acted.get(name, True) else stand_in

    builtins._rule = rule
    return np.atleast_1d(solve()).tolist(), acted


def pair(number, kinds, only):
    from tests.benchmarks.ablation.corpus import ROUND

    def is_on(flipped, name):
        return bool(np.random.default_rng([number, zlib.crc32(name.encode())]).integers(2) != flipped)

    chosen = [kind for kind in ROUND if not kinds or kind.__name__ in kinds]
    kind, began = chosen[number % len(chosen)], time.process_time()
    solve = kind(np.random.default_rng(number), FIRST_SEED + number)
    first = side(solve, partial(is_on, 0), only)
    scores, acted = zip(first, side(solve, partial(is_on, 1), only) if first[1] else first, strict=True)
    return {"number": number, "kind": kind.__name__, "scores": scores, "acted": acted, "t": time.process_time() - began}


def effects(rows, score=0):
    """Each rule's effect, its standard error and the count of its studies, by weighted least squares."""
    rows = [row for row in rows if score < len(row["scores"][0])]
    names = sorted({name for row in rows for acted in row["acted"] for name in acted})
    states = np.array([[[0.5 - each.get(name, 0.5) for name in names] for each in row["acted"]] for row in rows])
    logs = np.log([[each[score] for each in row["scores"]] for row in rows])
    design, logs = states[:, 1] - states[:, 0], np.clip(logs[:, 1] - logs[:, 0], -LARGEST_LOG, LARGEST_LOG)
    kinds = np.unique([row["kind"] for row in rows], return_inverse=True)[1]
    scales = np.sqrt((np.bincount(kinds, logs**2) + 20 * np.mean(logs**2)) / (np.bincount(kinds) + 20))[kinds]
    design, logs = design / scales[:, None], logs / scales
    solver = np.linalg.solve(design.T @ design + np.eye(len(names)), design.T)
    residuals = (logs - design @ solver @ logs) / (1 - np.einsum("ij,ji->i", design, solver))  # as if left out
    errors = np.sqrt(solver**2 @ residuals**2)
    return dict(zip(names, zip(solver @ logs, errors, (design != 0).sum(0), strict=True), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--pairs", type=int, nargs=2, default=(0, 3000), metavar=("FIRST", "END"))
    parser.add_argument("--kinds", nargs="*", help="of corpus.py; default: all")
    parser.add_argument("--only", nargs="*", help="the rules to switch; default: all")
    parser.add_argument("--results", type=Path, help="what it holds is not run again, and counts too")
    arguments = parser.parse_args()
    file = arguments.results or Path(f"build/foldover-{arguments.table}.jsonl")
    file.parent.mkdir(exist_ok=True)
    with multiprocessing.get_context("spawn").Pool(2, load, [arguments.table]) as pool, file.open("a") as results:
        rows = [json.loads(line) for line in file.read_text().splitlines()]
        numbers = sorted(set(range(*arguments.pairs)) - {row["number"] for row in rows})
        for row in pool.imap_unordered(partial(pair, kinds=arguments.kinds, only=arguments.only), numbers):
            rows.append(row)
            print(json.dumps(row), file=results, flush=True)
    found, intervals = effects(rows), effects(rows, 1)
    print("| rule | studies | regret | interval score |")
    for name in sorted(found, key=lambda name: -found[name][0] / (found[name][1] + 1e-9)):
        figures = (each[name] for each in (found, intervals) if name in each)
        texts = (f"{np.exp(size):.2f} ± {np.exp(size) * error:.2f}" for size, error, _ in figures)
        print(f"| {name} | {found[name][2]} | {' | '.join(texts)} |")


if __name__ == "__main__":
    main()
