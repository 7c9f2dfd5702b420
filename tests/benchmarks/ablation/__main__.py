"""What each part of the default method buys: it is switched off by an edit of its source, and a probe is run again.

The figure is the regret without the part over the regret with it, or the number of wrong studies without and with it.
"""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from tests.benchmarks.ablation.editing import run
from tests.benchmarks.ablation.parts import PARTS


def figure(without, usual):
    if isinstance(usual[0], bool):
        return f"{sum(without)} wrong of {len(usual)}, not {sum(usual)}"
    logs = np.clip(np.log(without) - np.log(usual), -np.log(100), np.log(100))
    return f"{np.exp(logs.mean()):.2f} ± {np.exp(logs.mean()) * logs.std() / len(logs) ** 0.5:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="those whose name or probe holds one of these texts; default: all")
    parser.add_argument(
        "--results", type=Path, default=Path("build/ablation.json"), help="what it holds is not run again"
    )
    parser.add_argument("--processes", type=int, default=2)
    arguments = parser.parse_args()
    chosen = [part for part in PARTS if any(text in f"{part.name} {part.probe}" for text in arguments.parts or [""])]
    results = json.loads(arguments.results.read_text()) if arguments.results.exists() else {}
    jobs = {probe: ((), probe) for _, probe, _ in chosen} | {part.name: (part.edits, part.probe) for part in chosen}
    arguments.results.parent.mkdir(exist_ok=True)
    with ProcessPoolExecutor(arguments.processes, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        futures = {name: pool.submit(run, *job) for name, job in jobs.items() if name not in results}
        for part in chosen:
            results |= {name: futures[name].result() for name in (part.probe, part.name) if name in futures}
            arguments.results.write_text(json.dumps(results))
            print(f"| {part.name} | {part.probe} | {figure(results[part.name], results[part.probe])} |", flush=True)


if __name__ == "__main__":
    main()
