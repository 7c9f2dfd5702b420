"""A probe returns the regret of each of its studies, or whether each was wrong. No suite has its seeds."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from tests.benchmarks import constrained, costly, crossed, flaky, lean, noisy_limits, random_traps
from tests.benchmarks.discrete import binary, binary_problems, harness, mixed, mixed_problems
from tests.benchmarks.quality import solvers
from tests.benchmarks.quality.problems import FUNCTIONS, bbob
from tests.benchmarks.shapes import solving
from tests.benchmarks.terms import risk
from tests.benchmarks.terms.common import solved
from tests.benchmarks.traps import KINDS, TRAPS, Trap, bowl, gaussian, knapsack, rare, stray, three_kinds
from zonat_client import Bool, Float, Int

FIRST_SEED = 50


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + count)


def reals(functions, size, noises, budget, count):
    problems = [(bbob(f, size, noise, s, budget), s) for f in functions for noise in noises for s in seeds(count)]
    return [max(p.regret(solvers.zonat(p, solvers.Run(p, s, marks=1), s)), 1e-8) for p, s in problems]


def mixed_regret(name, budget, noise, seed):
    return max(mixed.solve("zonat", mixed_problems.load(name, seed, noise), budget, seed)["best"], mixed.FLOOR)


def mixed_spaces(names, budget, count, noise="additive"):
    return [mixed_regret(name, budget, noise, s) for name in names for s in seeds(count)]


def switches_regret(name, suite, seed):
    """It counts as at least 2%, which is about one wrong switch."""
    return 0.02 + max(binary.solve("zonat", binary_problems.load(name, seed), binary.SUITES[suite], seed)["best"], 0)


def switches(names, suite, count):
    return [switches_regret(name, suite, s) for name in names for s in seeds(count)]


def traps(**counts):
    return [bool(TRAPS[name.replace("_", "-")].fault(s)) for name, count in counts.items() for s in seeds(count)]


def regrets(trap, count, floor=0.01):
    """Of a trap whose least mean is 0."""
    return [floor + trap.mean(trap.solve(s).params) for s in seeds(count)]


def seeded(space, mean, noise, budget, count):
    """`noise(params, rng)` is drawn from the trial's seed."""

    def objective(params, seed):
        return mean(params) + noise(params, np.random.default_rng(seed))

    return [max(mean(harness.zonat(space, objective, budget, s, seeded=True)), 1e-6) for s in seeds(count)]


def rates(params):
    return float(np.sum(np.array(params["x"]) + 1 / np.array(params["x"]) - 2))


def many(params):
    return bowl([*params["x"], *np.divide(params["k"], 10)], np.tile([0.1, 0.8, 0.3, 0.9], 6))


def deceptive():
    """Whether a study ends with a block of four switches off, where each alone costs and all together gain."""

    def cost(params):
        return float(((np.reshape(params["on"], (4, 4)).sum(1) + 1) % 5).sum())

    return [cost(harness.zonat({"on": Bool(size=16)}, cost, 340, s)) > 0 for s in seeds(40)]


def idle():
    """Whether each of four parameters with no effect has left its start."""
    rng, space = np.random.default_rng(0), {"x": Float(0, 1, size=6)}
    answers = [
        harness.zonat(space, lambda p: 4 * (p["x"][0] - p["x"][1]) ** 2 + p["x"][0] ** 2 + 0.1 * rng.normal(), 300, s)
        for s in seeds(15)
    ]
    return [x != 0.5 for answer in answers for x in answer["x"][2:]]


def weak():
    """Beside two reals, each of six switches gains from half to all of the noise."""

    def loss(params):
        return 3 * bowl(params["x"], [0.8, 0.2]) + np.linspace(0.05, 0.1, 6) @ np.logical_not(params["on"])

    return regrets(Trap({"x": Float(0, 1, size=2), "on": Bool(size=6)}, loss, gaussian(0.1), 120, 0), 100)


def storms():
    """Where the noise soars away from the optimum."""
    rng = np.random.default_rng(0)

    def loss(params):
        return float(np.mean((np.array(params["x"]) - 0.5) ** 2))

    def answer(size, seed):
        space = {"x": Float(-1, 1, size=size)}
        return harness.zonat(space, lambda p: loss(p) + (0.02 + 10 * loss(p) ** 2) * rng.normal(), 300, seed)

    return [loss(answer(size, s)) for size in (2, 4) for s in seeds(16)]


def cliffs():
    return [TRAPS["risky-edge"].mean(TRAPS["risky-edge"].solve(s).params) - 0.04 for s in seeds(24)]


def limited_regret(name, seed):
    """The gap counts as at least a thousandth of the optimum, and as all of it if a limit is broken."""
    feasible, _, gap, _ = constrained.outcome(name, seed)
    return max(gap / abs(constrained.CASES[name].least), 1e-3) if feasible else 1.0


def limited(names, count):
    return [limited_regret(name, s) for name in names for s in seeds(count)]


def tail_regret(problem, seed):
    return max(problem.truth(np.array(risk.zonat(problem, seed).params["x"])) - risk.least(problem), 1e-4)


def tails(problems, count):
    return [tail_regret(problem, s) for problem in problems for s in seeds(count)]


def steep_risk():
    """A margin costs, and makes a rare cost of 5 exponentially rarer. The least mean is 0.58."""

    def chance(params):
        return 0.4 * np.exp(-6 * params["x"])

    trap = Trap({"x": Float(0, 1)}, lambda p: p["x"] + 5 * chance(p) - 0.58, rare(5, chance, 0.02), 1000, 0)
    return regrets(trap, 50, 0.003)


def sudden_regret(seed):
    """A rare cost begins all at once, a little short of the bowl's bottom. The least mean is 0.04."""
    way = (way := np.random.default_rng(seed).normal(size=2 + seed % 3)) / np.linalg.norm(way)
    space = {"x": Int(0, 20, size=len(way)) if seed % 2 else Float(0, 20, size=len(way))}

    def chance(params):
        return 0.05 * (np.subtract(params["x"], 10) @ way > 5)

    def mean(params):
        return bowl(params["x"], 10 + 7 * way) / 100 + 40 * chance(params)

    return mean(Trap(space, mean, rare(40, chance, 0.02), 1500, 0).solve(seed).params) - 0.03


def amid_spikes(seed):
    """Whether the answer has a rare cost, among spikes that have no mean and go both ways."""

    def run(mean, params, rng):
        spike = (rng.random() < 0.1) * 3 * rng.standard_t(1.5)
        return rare(60, lambda p: 0.05 * (p["x"][0] > 0.6), 0.03)(mean, params, rng) + spike

    space = {"x": Float(0, 1, size=2)} | ({"on": Bool()} if seed % 2 else {})
    trap = Trap(space, lambda p: 4 * bowl(p["x"], [0.75, 0.3]) + 3 * (p["x"][0] > 0.6), run, 1000, 1)
    return trap.mean(trap.solve(seed).params) > trap.enough


def crossings(kind, names, count):
    return [crossed.wrong(kind, name, s) for name in names for s in seeds(count)]


def shapes(names, count):
    return [solving.regret(name, s) > solving.WRONG for name in names for s in seeds(count)]


def exposure():
    kinds = "one fails", "one of eight", "two fail", "one penalized", "each fails"
    names = [name for name in solving.SHAPES if name.removeprefix("scenarios: ").startswith(kinds)]
    return [max(solving.regret(name, number), 0.01) for name in names for number in range(70, 82)]


def swelling():
    cases = itertools.product(("exp", "steep", "queue", "hinge"), ("count", "swell"), seeds(15))
    return [noisy_limits.regret(*case) > solving.WRONG for case in cases]


def graded_traps():
    def regret(problem, seed):
        rng = np.random.default_rng(seed)
        trap = Trap(problem.space(), problem.point, lambda point, *_: problem.run(point, rng), problem.budget, 0)
        return np.clip(problem.mean(problem.point(trap.solve(seed).params)) - random_traps.LOWEST, 0.003, 3)

    problems = map(random_traps.Problem, itertools.count(10**4))
    graded = (each for each in problems if each.harm == "graded penalty" and each.region != "none" and each.unit)
    return list(map(regret, graded, seeds(100)))


def stations():
    """Whole numbers of servers for 3 to 6 queues, with 12 runs for each. Regrets are shares of the start's."""

    def regret(seed):
        loads, counts = np.random.default_rng(seed).uniform(1.5, 7, 3 + seed % 4), np.arange(1, 31)[:, None]
        costs = counts + loads / np.maximum(counts - loads, 0.05)
        costs = (costs - costs.min(0)) / (costs[14] - costs.min(0)).sum()
        space, stations = {"x": Int(1, 30, size=len(loads), start=15)}, np.arange(len(loads))
        trap = Trap(space, lambda p: costs[np.subtract(p["x"], 1), stations].sum(), gaussian(0.02), 12 * len(loads), 0)
        return 0.02 + trap.mean(trap.solve(seed).params)

    return [regret(seed) for seed in seeds(100)]


def spells():
    """For 80 runs of 300, three in five fail wherever they are."""

    def regret(seed):
        calls = itertools.count()

        def run(mean, params, rng):
            return None if rng.random() < (0.6 if 60 < next(calls) <= 140 else 0.03) else mean + 0.02 * rng.normal()

        trap = Trap({"x": Float(0, 1, size=4)}, lambda p: bowl(p["x"], [0.2, 0.8, 0.7, 0.3]), run, 300, 0)
        return 1e-4 + trap.mean(trap.solve(seed).params)

    return [regret(seed) for seed in seeds(20)]


def overnight(size, budget, count):
    """A bowl under skewed noise, with more runs than the archive holds."""
    space, optimum = {"x": Float(-8, 8, size=size, start=0, step=2.1)}, np.linspace(-3, 3, size)

    def loss(params):
        return bowl(params["x"], optimum) / bowl(np.zeros(size), optimum)

    rng = np.random.default_rng(0)
    return [loss(harness.zonat(space, lambda p: loss(p) + 0.05 * rng.gamma(2), budget, seed)) for seed in seeds(count)]


def edges(width, rate):
    """Runs fail beyond a plane that cuts off the optimum, by chance within its `width`, and anywhere at a `rate`.

    Each study gives its regret, and the chance that the plane fails its answer.
    """

    def outcome(seed):
        way = (way := np.random.default_rng(seed).normal(size=2 + seed % 3)) / np.linalg.norm(way)
        space = {"x": Float(0, 1, size=len(way))} | ({"on": Bool()} if seed % 2 else {})

        def hazard(params):
            return special.expit((np.subtract(params["x"], 0.5) @ way - 0.2) / width)

        def run(mean, params, rng):
            return None if rng.random() < max(hazard(params), rate) else mean + 0.02 * rng.normal()

        trap = Trap(space, lambda p: 8 * bowl(p["x"], 0.5 + 0.4 * way) - 0.32, run, 200, 0)
        return trap.mean(params := trap.solve(seed).params), hazard(params)

    return [outcome(seed) for seed in seeds(60)]


def unlucky():
    """A short study in which a quarter of the runs fail, wherever they are."""
    space = {"x": Float(0, 1, size=4), "on": Bool()}
    return regrets(Trap(space, lambda p: bowl(p["x"], 0.2), flaky_everywhere, 80, 0), 100, 1e-4)


def flaky_everywhere(mean, params, rng):
    return None if rng.random() < 0.25 else mean + 0.002 * rng.normal()


def gradual():
    """The cost is x, and runs fail with the chance (1 - x) / 2. Wrong is an answer that fails one time in four."""

    def run(mean, params, rng):
        return None if rng.random() < (1 - mean) / 2 else mean + 0.01 * rng.normal()

    trap = Trap({"x": Float(0, 1, start=1)}, lambda p: p["x"], run, 300, 0)
    return [trap.solve(seed).params["x"] < 0.5 for seed in seeds(60)]


def collapses(seed):
    """Whether a front covers under half of its trade-off in z, where the other parameters bear on one goal only."""
    rng, space = np.random.default_rng(seed), {"x": Float(0, 1, size=5, start=0.05), "z": Float(0, 1, start=0.3)}
    centre = rng.uniform(0.15, 0.85, 5)

    def run(trial, _):
        x, z = trial.params.values()
        return {"value": 4 * bowl(x, centre) - 0.2 * z + 0.02 * rng.normal(), "load": z + 0.03 * rng.normal()}

    front = solved(space, run, seed, budget=150, **crossed.KINDS["a front"]).front()
    return bool(np.ptp([answer.params["z"] for answer in front]) < 0.5)


def twins():
    """Two mirrored bowls, under noise that a seed cancels."""

    def regret(seed):
        centre, space = np.random.default_rng(seed).uniform(1.5, 3.5), {"x": Float(-5, 5, size=2)}

        def loss(params):
            return bowl([abs(params["x"][0]), params["x"][1]], [centre, 1])

        def objective(params, trial):
            return loss(params) + 0.1 * np.random.default_rng(trial).normal()

        return loss(harness.zonat(space, objective, 600, seed, seeded=True))

    return [regret(seed) > 5e-4 for seed in seeds(60)]


def curved():
    """A bent valley under heavy noise, in which every parameter matters."""

    def regret(seed):
        centre = np.random.default_rng(seed).uniform(0.1, 0.9, 4)

        def loss(params):
            z = np.subtract(params["x"], centre)
            return float(z @ z / 4 + np.sum((z[1:] - 2 * z[:-1] ** 2 - z[:-1] / 2) ** 2))

        return 1e-3 + loss(Trap({"x": Float(0, 1, size=4)}, loss, gaussian(0.3), 1500, 0).solve(seed).params)

    return [regret(seed) for seed in seeds(80)]


def lopsided():
    """A cost that is steep on one side, so that the model errs far out. Wrong is a regret of a fifth of the noise."""

    def wrong(seed):
        centre = np.random.default_rng(seed).uniform(0.1, 0.9, 4)

        def loss(params):
            z = 2 * np.subtract(params["x"], centre)
            return float(np.sum(z + 0.16 / np.maximum(z + 0.4, 0.02) - 0.4 + 10 * np.maximum(-0.38 - z, 0))) / 10

        return loss(Trap({"x": Float(0, 1, size=4)}, loss, gaussian(0.05), 400, 0).solve(seed).params) > 0.01

    return [wrong(seed) for seed in seeds(150)]


def far():
    space = {"x": Float(start=0, step=1, size=6)}
    return seeded(space, lambda p: bowl(p["x"], 3e3), lambda p, rng: rng.normal(), 300, 16)


def disaster(x, z):
    return 4 * ((x - 0.7) ** 2).sum() + 0.1 * z + 1000 * (x[0] > 0.6) * (z > 1.5)


PROBES = {
    "reals": partial(reals, FUNCTIONS, 5, ("additive", "relative", "none"), 400, 4),
    "tight": partial(reals, (2, 6, 10, 13), 5, ("additive", "relative"), 200, 6),
    "basins": partial(reals, (3, 20, 21, 22), 2, ("additive", "relative"), 600, 4),
    "flat": partial(reals, (1, 14, 21), 4, ("additive",), 500, 16),
    "long": partial(reals, (1, 10), 4, ("additive",), 15_000, 3),
    "spikes": partial(reals, (6, 8, 14, 17), 4, ("spikes",), 600, 8),
    "exact spikes": partial(reals, (10, 14), 6, ("spikes",), 1200, 8),
    "tails": partial(reals, (1, 10, 14), 4, ("heavy", "log-normal"), 600, 8),
    "rates": partial(seeded, {"x": Float(low=0.01, start=8, step=4, size=6)}, rates,
                     lambda p, rng: np.array(p["x"]) @ (rng.exponential(size=6) - 1), 1000, 24),
    "mixed": partial(mixed_spaces, ("f1", "f2", "f3", "f6", "f8", "f10", "f13", "f15", "modes", "categories"), 300, 6),
    "wide mixed": partial(seeded, {"x": Float(0, 1, size=12), "k": Int(0, 10, size=12)}, many,
                          lambda p, rng: 0.03 * rng.normal(), 200, 16),
    "seeded": partial(seeded, {"x": Float(0, 1, size=3)}, lambda p: bowl(p["x"], [0.2, 0.7, 0.85]),
                      lambda p, rng: rng.normal(size=2) @ [0.1, 0.01 * p["x"][0]], 50, 40),
    "corners": partial(regrets, replace(TRAPS["mixed-island"], budget=100), 60, 0.001),
    "switches": partial(switches, ("glass6", "qubo", "sat", "trap", "dense"), "noisy-10n", 9),
    "valleys": partial(mixed_spaces, ("f3", "f7", "f13", "f21"), 300, 10),
    "choices": partial(mixed_spaces, ("modes", "categories"), 300, 20),
    "limits": partial(limited, ("plane", "ball", "queues", "skewed", "chance"), 10),
    "chance": partial(limited, ("chance",), 12),
    "mixed limits": partial(limited, ("plant", "staffing"), 8),
    "knapsacks": partial(limited, ("switches",), 24),
    "tail": partial(tails, [each for each in risk.PROBLEMS.values() if each.budget == 300], 8),
    "ruin": partial(tails, [risk.of_a_normal(2, disaster, budget=300)], 12),
    "deceptive": deceptive,
    "idle": idle,
    "storms": storms,
    "queues": partial(traps, queues=100, queues_fail=100),
    "walls": partial(traps, noisy_penalty=20, far_island=20, mixed_island=10, edge=10),
    "added": partial(traps, added_penalty=24, added_penalty_long=24),
    "spiky": lambda: [bool(replace(TRAPS["penalty-amid-spikes"], budget=80).fault(s)) for s in seeds(30)],
    "graded": partial(regrets, TRAPS["graded-island"], 32),
    "graded traps": graded_traps,
    "raised": partial(crossings, "a raised budget", ("added-penalty-long", "penalty-amid-spikes"), 15),
    "imports": partial(crossings, "imports", ("queues", "queues-fail", "whole-queues"), 40),
    "spikes after imports": partial(crossings, "imports", ("penalty-amid-spikes",), 60),
    "quick failures": partial(crossings, "quick failures", ("island", "mixed-island", "exact-plateau"), 10),
    "slow good runs": partial(crossings, "slow good runs", ("penalty-amid-spikes",), 30),
    "sheer edges": lambda: [0.01 + regret for regret, _ in edges(1e-9, 0.05)],
    "soft edges": lambda: [bool(hazard > 0.2) for _, hazard in edges(0.03, 0)],
    "unlucky": unlucky,
    "gradual": gradual,
    "flat goal": lambda: [collapses(s) for s in seeds(60)],
    "limited events": partial(crossings, crossed.OWN_LIMIT, ("mixed-risk", "risky-switches", "stray-spikes"), 10),
    "limited cliffs": partial(crossings, crossed.OWN_LIMIT, ("added-penalty-long", "exact-plateau"), 10),
    "fines": partial(traps, noisy_fine=30),
    "islands": partial(traps, small_island=100),
    "overloads": lambda: [0.01 + knapsack(s) for s in seeds(32)],
    "strays": partial(traps, stray_costs=60, stray_spikes=60),
    "games": partial(traps, win_or_lose=24),
    "game regrets": lambda: [each - 0.3 for each in regrets(TRAPS["win-or-lose"], 24, 0.003)],
    "rare cost": partial(traps, rare_cost=12),
    "risks": partial(traps, risky_switch=12, risky_switches=12, mixed_risk=12),
    "risky start": partial(traps, risky_start=80),
    "costs": lambda: [costly.regret(number) > costly.WRONG for number in range(1000, 1200)],
    "steep risk": steep_risk,
    "limited penalties": partial(crossings, "a limit", ("added-penalty", "added-penalty-long"), 12),
    "spiky scenarios": partial(crossings, "scenarios", ("stray-spikes", "stray-costs", "risky-start"), 10),
    "queues in scenarios": partial(crossings, "scenarios", ("queues", "whole-queues"), 20),
    "risk on a plateau": partial(crossings, "a risk", ("noisy-plateau",), 12),
    "sudden risk": lambda: [sudden_regret(s) for s in seeds(48)],
    "costs amid spikes": lambda: [amid_spikes(s) for s in seeds(40)],
    "flaky": lambda: [bool(flaky.Flaky(number).fault()) for number in flaky.NUMBERS],
    "lean costs": lambda: [lean.wrong("rare costs", number) for number in lean.NUMBERS],
    "lean failures": lambda: [lean.wrong("failures", number) for number in lean.NUMBERS],
    "plateau": partial(traps, noisy_plateau=60),
    "weak": weak,
    "noisy mixed": partial(regrets, Trap(KINDS, three_kinds, gaussian(0.3), 300, 0), 100, 0.001),
    "stations": stations,
    "spells": spells,
    "travel": partial(traps, short_step=20),
    "two risks": partial(traps, risky_switches=40),
    "swelling": swelling,
    "exposure": exposure,
    "overshoot": partial(shapes, ["goal: far and unbounded"], 40),
    "exposed": partial(shapes, [f"scenarios: {each}" for each in ("one fails", "one of eight fails", "two fail")], 14),
    "far": far,
    "twins": twins,
    "curved": curved,
    "lopsided": lopsided,
    "many strays": partial(regrets, Trap({"x": Float(0, 1, size=4)}, lambda p: bowl(p["x"], [0.2, 0.8, 0.7, 0.3]),
                                         stray(100, False), 1000, 0), 60, 0.001),
    "overnight": partial(overnight, 12, 8000, 16),
    "wide overnight": partial(overnight, 50, 12_000, 8),
    "cliffs": cliffs,
}  # fmt: skip
