import numpy as np

from tests.benchmarks.shapes.problems import SHAPES, START, Place
from tests.benchmarks.ways import in_batches
from zonat_client import ZonatError
from zonat_server import open_local

WRONG, WORST = 1 / 3, 3.0  # regrets
SLACK = 0.01  # by which a limit may be exceeded


class Case:
    def __init__(self, name, number):
        self.shape, self.number, self.rng = SHAPES[name], number, np.random.default_rng([number, 5])
        size, self.budget, self.batch = (int(self.rng.choice(each)) for each in ((2, 3, 5), (100, 200, 400), (1, 4, 8)))
        self.centre = self.rng.uniform(0.62, 0.85, size)

    def place(self, params):
        return Place(self.shape.to_cube(np.array(params["x"])), self.centre)

    def solved(self):
        space = {"x": self.shape.parameter(len(self.centre))}
        study = open_local().create_study("s", space, budget=self.budget, seed=self.number, **self.shape.terms)
        in_batches(study, lambda trial: self.shape.run(self.place(trial.params), self.rng, trial), self.batch)
        return study

    def least(self):
        """By random search in a box that shrinks."""
        best, rng = np.full(len(self.centre), START), np.random.default_rng(0)
        for reach in 0.7 ** np.arange(30):
            at = Place(np.r_[[best], best + rng.uniform(-reach, reach, (2000, len(best)))].clip(0, 1), self.centre)
            best = at.z[np.lexsort((self.shape.truth(at), self.shape.excess(at).clip(0)))[0]]
        return self.shape.truth(Place(best, self.centre))

    def regret(self, params):
        """Over the start's."""
        at, least = self.place(params), self.least()
        if self.shape.excess(at) > SLACK:
            return WORST
        at_start = np.nan_to_num(self.shape.truth(Place(np.full(len(self.centre), START), self.centre)), posinf=1)
        return float(min((self.shape.truth(at) - least) / (at_start - least), WORST))


def regret(name, number):
    case = Case(name, number)
    try:
        return case.regret(case.solved().best().params)
    except ZonatError:
        return WORST
