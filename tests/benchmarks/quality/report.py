"""Scores and convergence curves from the runs."""

import numpy as np
from matplotlib.figure import Figure

REGRET_FLOOR = 1e-8
RATIO_LIMITS = (0.01, 100)  # so that no single problem decides the score
LABELS = {
    "zonat": "zonat",
    "zonat_8": "zonat, 8 workers",
    "zonat_64": "zonat, 64 workers",
    "cma": "CMA-ES",
    "cma_4x": "CMA-ES, 4x population",
    "lq_cma": "lq-CMA-ES",
    "lra_cma": "LRA-CMA-ES",
    "restart_cma": "CMA-ES, restarts",
    "evolution": "differential evolution",
    "tbpsa": "TBPSA",
    "spsa": "SPSA",
    "tpe": "TPE",
    "optuna_gp": "Optuna's GP",
    "botorch": "BoTorch",
    "bobyqa": "Py-BOBYQA",
    "bads": "PyBADS",
}


def median_regret(runs):
    return max(float(np.median([run["curve"][-1][1] for run in runs])), REGRET_FLOOR)


def print_scores(suite, ours, peers):
    """The score is the geometric mean over problems of our median regret over the best peer's."""
    for name, by_problem in ours.items():
        print(f"\n### {suite}: {LABELS[name]}\n\n| problem | zonat | best peer | its regret | ratio |\n{'| --- ' * 5}|")
        ratios = []
        for problem, runs in by_problem.items():
            theirs, peer = min((median_regret(peers[peer][problem]), peer) for peer in peers)
            ratios.append(median_regret(runs) / theirs)
            print(f"| {problem} | {median_regret(runs):.2g} | {LABELS[peer]} | {theirs:.2g} | {ratios[-1]:.2g} |")
        score = np.exp(np.mean(np.log(np.clip(ratios, *RATIO_LIMITS))))
        busy = np.mean([run["busy"] for runs in by_problem.values() for run in runs])
        print(
            f"\nScore {score:.2f}; at least level on {sum(ratio <= 1 for ratio in ratios)} of {len(ratios)}; "
            f"worst ratio {max(ratios):.2g}; workers {busy:.1%} busy during the search.",
            flush=True,
        )


def _median_curve(runs):
    budget = runs[0]["curve"][-1][0]
    grid = np.linspace(0, budget, 21)[1:]
    curves = [np.array(run["curve"]).T for run in runs]
    logs = [np.interp(grid, calls, np.log(np.maximum(regrets, REGRET_FLOOR))) for calls, regrets in curves]
    only_the_end = all(len(run["curve"]) == 1 for run in runs)
    return grid[-only_the_end:], np.exp(np.median(logs, axis=0))[-only_the_end:]


def draw(path, by_solver):
    problems = list(by_solver["zonat"])
    columns = 8 if len(problems) > 16 else 4
    rows = -(-len(problems) // columns)
    figure = Figure(figsize=(max(2.1 * columns, 11), 2.1 * rows + 0.8), layout="constrained")
    for number, problem in enumerate(problems, 1):
        axes = figure.add_subplot(rows, columns, number, yscale="log", title=problem)
        for solver, runs in by_solver.items():
            style = {"color": "black", "linewidth": 2.4, "zorder": 3} if solver == "zonat" else {"linewidth": 1.1}
            axes.plot(*_median_curve(runs[problem]), marker="o", markevery=[-1], ms=3, label=LABELS[solver], **style)
        axes.tick_params(labelsize=8, which="both")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=8, frameon=False)
    figure.supxlabel("evaluations")
    figure.supylabel("regret of the recommended point, median of 5")
    figure.savefig(path, dpi=90)
