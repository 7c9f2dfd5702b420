"""Studies of many kinds, each drawn by a number. A draw is a function that runs the study and returns its regret."""

from functools import partial

import numpy as np
from scipy import special

from tests.benchmarks import constrained, random_traps
from tests.benchmarks.ablation import probes
from tests.benchmarks.discrete import binary, mixed
from tests.benchmarks.quality import problems, solvers
from tests.benchmarks.terms import fronts, risk, scenarios
from tests.benchmarks.terms.common import solved
from tests.benchmarks.traps import TRAPS
from zonat_client import Float, Int, ZonatError
from zonat_server import open_local

TWISTS = "none", "none", "seeds", "seeds", "random failures", "outage", "imports", "plateau", "game", "rounding"
EDGES = "flaky", "kink", "fine", "noisy fine"  # more harms than `random_traps` has
FLOOR, WORST = 0.01, 3.0  # of a trap's regret, where a typical point has 1


def pick(rng, *options):
    return options[rng.integers(len(options))]


class Twisted(random_traps.Problem):
    def __init__(self, number, twist, edge):
        super().__init__(number)
        self.number, self.twist, self.edge = number, twist, edge
        if edge:
            self.harm, self.budget = "penalty", min(self.budget, 400)
        self.budget = min(self.budget * 3, 600) if twist == "game" else self.budget

    def ordinary(self, point):
        value = super().ordinary(point)
        return {"plateau": min(value, 0.6), "game": 1 - np.exp(-1.5 * value)}.get(self.twist, value)

    def mean(self, point):
        depth = float(self.depth(point))
        costs = {"kink": 1000 * max(depth, 0), "fine": 20 * (depth > 0), "noisy fine": 100 * special.ndtr(depth / 0.04)}
        return self.ordinary(point) + costs[self.edge] if self.edge in costs else super().mean(point)

    def run(self, point, rng):
        mean, depth = self.ordinary(point), float(self.depth(point))
        value = float(random_traps.NOISES[self.noise](mean, self.size, rng))
        value = {"game": float(rng.random() < mean), "rounding": round(8 * value) / 8}.get(self.twist, value)
        if self.edge == "flaky":
            return None if depth > 0 and rng.random() < 0.5 else value
        if self.edge == "noisy fine":
            return value + 100 * (depth + 0.04 * rng.normal() > 0)
        if self.edge:
            return value + self.mean(point) - mean
        return random_traps.HARMS[self.harm](value, depth, rng) if depth > 0 else value

    def params(self, point):
        values = np.where(np.array(self.kinds) == "log", 1e4 ** (point - 1), point * np.abs(self.steps))
        types = {"int": round, "choice": round, "switch": bool}
        return {f"p{at}": types.get(kind, float)(values[at]) for at, kind in enumerate(self.kinds)}

    def best_found(self):
        rng = np.random.default_rng([self.number, 1])
        with open_local() as client:
            study = client.create_study("s", self.space(), budget=self.budget, seed=self.number)
            earlier = self.snap(rng.random((25 * len(self.kinds) * (self.twist == "imports"), len(self.kinds))))
            if runs := [(self.params(each), value) for each in earlier if (value := self.run(each, rng)) is not None]:
                study.add_many(runs)
            while trials := study.ask(self.batch):
                for trial in trials:
                    source = np.random.default_rng(trial.seed) if self.twist == "seeds" else rng
                    value = self.run(self.point(trial.params), source)
                    down = {"random failures": rng.random() < 0.25, "outage": 0.3 < trial.id / self.budget < 0.5}
                    study.fail(trial, "diverged") if value is None or down.get(self.twist) else study.tell(trial, value)
            return study.best()

    def scores(self):
        """The regret, and the interval score of Gneiting and Raftery (2007)."""
        try:
            best = self.best_found()
        except ZonatError:
            return WORST, WORST
        mean, (low, high) = self.mean(self.point(best.params)), best.interval or (-WORST, WORST)
        least = 1 - np.exp(-1.5 * random_traps.LOWEST) if self.twist == "game" else random_traps.LOWEST
        return np.clip([mean - least, high - low + 40 * max(low - mean, mean - high, 0)], FLOOR, WORST).tolist()


def random_trap(rng, seed):
    while True:
        problem = Twisted(int(rng.integers(10**4, 10**9)), pick(rng, *TWISTS), pick(rng, *EDGES, *[None] * 6))
        seldom = problem.budget >= 1000 or set(problem.kinds) == {"switch"}  # as they take long
        worth_it = problem.unit and problem.mean(problem.start) >= problem.ordinary(problem.best) + 0.1
        if worth_it and not (problem.edge and problem.region == "none") and (not seldom or rng.random() < 0.4):
            return problem.scores


def trap(rng, seed):
    chosen = pick(rng, *(each for each in TRAPS.values() if each.budget <= 1000))
    return lambda: 1.0 if chosen.fault(seed) else 0.1


def _on_reals(problem, seed, workers, floor=1e-8):
    return lambda: max(
        problem.regret(solvers.zonat(problem, solvers.Run(problem, seed, marks=1), seed, workers)), floor
    )


def reals(rng, seed):
    function, noise = pick(rng, *problems.FUNCTIONS), pick(rng, "additive", "relative", *problems.NOISES)
    size, budget = pick(rng, (3, 150), (5, 200), (4, 500), (6, 600), (10, 800), (14, 800))
    return _on_reals(problems.bbob(function, size, noise, seed, budget), seed, pick(rng, 1, 1, 8, budget // 16))


def expensive(rng, seed):
    return _on_reals(pick(rng, *problems.SUITES["expensive"][0](seed, None)), seed, pick(rng, 1, 8))


def seeded(rng, seed):
    """A seed shifts the objective, and may tilt it."""
    size, tilt, own = pick(rng, 3, 5), pick(rng, 0, 0.2), pick(rng, 0, 0.1)
    problem = problems.bbob(pick(rng, 1, 6, 8, 10, 14), size, "none", seed, pick(rng, 60, 150, 400))
    space = {"x": pick(rng, Float(-5, 5, size=size), Float(-5, 5, size=size), Int(-5, 5, size=size))}

    def regret():
        fresh = np.random.default_rng(seed)

        def run(trial, shared):
            x = np.array(trial.params["x"], float)
            return problem.regret(x) + shared.normal(size=size + 1) @ np.r_[1, tilt * x] + own * fresh.normal()

        return max(problem.regret(np.array(solved(space, run, seed, budget=problem.budget).best().params["x"])), 1e-6)

    return regret


def basins(rng, seed):
    function, noise = pick(rng, 3, 8, 14, 15, 16, 17, 20, 21, 22, 24), pick(rng, "additive", "relative")
    problem = problems.bbob(function, pick(rng, 2, 2, 3), noise, seed, pick(rng, 600, 900))
    return _on_reals(problem, seed, pick(rng, 1, 1, 32), 1e-3)


def mixed_spaces(rng, seed):
    budget, noise = pick(rng, (300, "additive"), (150, "additive"), (100, "none"))
    return partial(probes.mixed_regret, pick(rng, *mixed.PROBLEMS), budget, noise, seed)


def switches(rng, seed):
    suite = pick(rng, "noisy-10n", "noisy-10n", "noisy-30n", "noiseless-30n")
    return partial(probes.switches_regret, pick(rng, *binary.SUITES[suite].problems), suite, seed)


def limits(rng, seed):
    return partial(probes.limited_regret, pick(rng, *constrained.CASES), seed)


def tails(rng, seed):
    problem = pick(rng, *risk.PROBLEMS.values())
    return partial(probes.tail_regret, problem._replace(budget=min(problem.budget, 600)), seed)


def trade_offs(rng, seed):
    problem = pick(rng, *(each for each in fronts.PROBLEMS.values() if each.budget <= 200))
    return lambda: max(fronts.regret(problem, [np.array(a.params["x"]) for a in fronts.zonat(problem, seed)]), 1e-3)


def in_scenarios(rng, seed):
    problem = pick(rng, *(each for each in scenarios.PROBLEMS.values() if each.budget <= 300))

    def regret():
        answer = scenarios.zonat(problem, seed, np.random.default_rng(seed))
        return max(problem.term(problem.means(np.array(answer.params["x"]))) - scenarios.least(problem), 1e-5)

    return regret


# How many studies of each kind are in a round.
KINDS = {random_trap: 40, trap: 5, reals: 10, expensive: 6, seeded: 4, basins: 4, mixed_spaces: 3, switches: 3,
         limits: 3, tails: 1, trade_offs: 1, in_scenarios: 1}  # fmt: skip
ROUND = [kind for kind, count in KINDS.items() for _ in range(count)]
