"""SimOpt's whole library with its constraints, at each problem's own budget: zonat beside SimOpt's solvers and TPE.

A run's gap is its distance from the best value that a peer found, as a share of the start's distance; an infeasible
answer has a gap of 1. zonat is level on a problem if its median gap is within 0.01 of the best peer's.
Runs are seeded, so the peers' are kept in the output folder and made again only with --fresh.
"""

import argparse
import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from tests.benchmarks.quality.simulator_problems import HELD_OUT_RUNS, Problem
from zonat_client import Float, Int
from zonat_server import open_local

SEEDS = 5
TIE = 0.01
Ends = list[tuple[float, bool]]  # each run's true value, and whether it is feasible


def zonat(p: Problem, seed: int) -> np.ndarray:
    space = {}
    for i, (whole, low, high, start) in enumerate(zip(p.integer, p.lower, p.upper, p.x0, strict=True)):
        kind, number = (Int, int) if whole else (Float, float)
        space[f"x{i}"] = kind(number(low), number(high) if np.isfinite(high) else None, start=number(start))
    rules = [" + ".join(f"{w} * x{i}" for i, w in enumerate(row)) + f" {sign} {bound}" for row, sign, bound in p.linear]
    limits = [f"{name} <= 0" for name in p.noisy_constraints]
    with open_local() as client:
        study = client.create_study("bench", space, budget=p.budget, seed=seed, constraints=rules + limits)
        while trials := study.ask(1):
            x = np.array(list(trials[0].params.values()))
            assert p.allows(x), f"a trial of {p.name} breaks a rule"
            study.tell(trials[0], p.outputs(x, trials[0].seed))
        return np.array(list(study.best().params.values()))


def simopt(name: str, p: Problem, seed: int) -> np.ndarray:
    """SimOpt's own solver. ASTRO-DF and FCSA use the simulator's gradients if it has any."""
    from simopt.directory import solver_directory
    from simopt.experiment.run_solver import _run_mrep

    return np.array(_run_mrep(solver_directory[name](), p.fresh(), seed)[0]["solution"].iloc[-1], dtype=float)


def tpe(p: Problem, seed: int) -> np.ndarray:
    """About 200 trials, each a mean over common seeds. A missing bound is 4 times the start."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    repeats, lower = max(1, p.budget // 200), np.maximum(p.lower, np.where(p.integer, 0, 1e-6))
    upper = np.where(np.isfinite(p.upper), p.upper, np.maximum(4 * p.x0, 1))

    def objective(trial: optuna.Trial) -> float:
        draws = [trial.suggest_int if whole else trial.suggest_float for whole in p.integer]
        x = p.rescaled(np.array([draw(f"x{i}", lower[i], upper[i]) for i, draw in enumerate(draws)], dtype=float))
        runs = [list(p.outputs(x, 1000 * seed + r).values()) for r in range(repeats)] if p.allows(x) else [[1e12]]
        value, *noisy = np.mean(runs, 0)
        trial.set_user_attr("x", x.tolist())
        trial.set_user_attr("excesses", [w @ x - bound for w, sign, bound in p.linear if sign == "<="] + noisy or [0])
        return value

    sampler = optuna.samplers.TPESampler(
        seed=seed, multivariate=True, constraints_func=lambda trial: trial.user_attrs["excesses"]
    )
    study = optuna.create_study(sampler=sampler)
    study.enqueue_trial({f"x{i}": int(v) if p.integer[i] else max(v, 1e-6) for i, v in enumerate(p.x0)})
    study.optimize(objective, n_trials=p.budget // repeats)
    return np.array(min(study.trials, key=lambda t: (max(0, *t.user_attrs["excesses"]), t.value)).user_attrs["x"])


PEERS = {"TPE": tpe} | {name: partial(simopt, name) for name in ("RNDSRCH", "NELDMD", "ASTRODF", "FCSA")}
SOLVERS = {"start": lambda p, seed: p.x0, "zonat": zonat} | PEERS


def suits(peer: str, p: Problem) -> bool:
    real_box = not (p.linear or p.noisy_constraints or p.integer.any())
    return {"NELDMD": real_box, "ASTRODF": real_box, "FCSA": p.name == "SAN-2"}.get(peer, True)


def measure(solver: str, p: Problem, folder: Path, fresh: bool) -> Ends:
    path = folder / f"library.{solver}.json"
    ends = json.loads(path.read_text()) if path.exists() else {}
    if fresh or p.name not in ends:
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            ends[p.name] = [p.truth(SOLVERS[solver](p, seed)) for seed in range(1 if solver == "start" else SEEDS)]
        path.write_text(json.dumps(ends))
    return ends[p.name]


def median_gap(ends: Ends, start: float, best: float) -> float:
    scale = max(abs(start - best), 0.01 * abs(best))
    return float(np.median([(value - best) / scale if feasible else 1 for value, feasible in ends]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=HELD_OUT_RUNS, default=list(HELD_OUT_RUNS), metavar="NAME")
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    parser.add_argument("--fresh", action="store_true", help="run the peers again")
    parser.add_argument("--keep", action="store_true", help="keep zonat's earlier runs too")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    print(f"| problem | zonat | {' | '.join(PEERS)} | peers' best value |\n{'| --- ' * (len(PEERS) + 3)}|")
    gaps, level, feasible = [], [], []
    for p in map(Problem, arguments.problems):
        names = [name for name in ("start", *PEERS) if suits(name, p)]
        ends = {name: measure(name, p, arguments.out, arguments.fresh) for name in names}
        best = min(value for runs in ends.values() for value, kept in runs if kept)
        ((start, _),) = ends.pop("start")
        theirs = {name: median_gap(runs, start, best) for name, runs in ends.items()}
        ours = measure("zonat", p, arguments.out, not arguments.keep)
        gaps.append(median_gap(ours, start, best))
        level.append(gaps[-1] <= min(theirs.values()) + TIE)
        feasible += [kept for _, kept in ours]
        cells = " | ".join(f"{theirs[name]:.3f}" if name in theirs else "" for name in PEERS)
        print(f"| {p.name} | {gaps[-1]:.3f} | {cells} | {best:.6g} |", flush=True)
    print(
        f"\nLevel or ahead on {sum(level)} of {len(level)}; mean gap {np.mean(gaps):.3f}; "
        f"{np.mean(feasible):.0%} of the answers feasible."
    )


if __name__ == "__main__":
    main()
