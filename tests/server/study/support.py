"""A store whose clock the test moves, and small studies on it."""

import numpy as np

from zonat_client import Client, Float
from zonat_server.store.database import Database
from zonat_server.study.studies import Studies

SPACE = {"x": Float(-5, 5), "y": Float(-5, 5)}


class Clock:
    now = 1_000_000.0

    def __call__(self):
        return self.now


def open_client(path=None, clock=None):
    return Client(Studies(Database(path), clock or Clock()))


def bowl(trial):
    """Noisy, and a function of the trial alone, so that runs can be compared."""
    noise = np.random.default_rng([trial.seed, trial.id]).normal()
    return (trial.params["x"] - 1) ** 2 + (trial.params["y"] + 2) ** 2 + 0.1 * noise


def spend(study, objective=bowl, most=None, batch=1):
    """Run trials until there are none or `most` are done; return them."""
    done = []
    while len(done) != most and (trials := study.ask(batch)):
        study.tell_many([(trial, objective(trial)) for trial in trials])
        done += trials
    return done


def issued(trials):
    return [(trial.id, trial.params, trial.seed, trial.group, trial.role) for trial in trials]
