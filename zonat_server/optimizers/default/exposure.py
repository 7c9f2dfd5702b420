"""Where runs are lost, scenario by scenario. A setting must run in all, so one that never fails vouches for none."""

from dataclasses import dataclass, field

import numpy as np

from zonat_server.arrays import Array, Integers, Mask, among, empty
from zonat_server.optimizers.default.hazard import Hazard
from zonat_server.optimizers.default.observations import Observations, sites_of
from zonat_server.optimizers.default.outlook import Scenarios


@dataclass(frozen=True)
class Exposure(Hazard):
    columns: Mask = field(default_factory=lambda: np.empty(0, bool))  # of a vector, which name its scenario
    losers: Array = field(default_factory=empty)  # those of the scenarios that have lost a run
    proven: Integers = field(default_factory=lambda: np.empty(0, np.int64))  # sites that are safe as they have run

    @classmethod
    def in_scenarios(cls, runs: Observations, lost: Mask, scenarios: Scenarios) -> "Exposure":
        own = scenarios.of(runs.points)
        rows = np.isin(own, own[lost])
        rows |= lost[rows].all()
        hazard = Hazard.of(runs[rows], lost[rows], np.arange(rows.sum()))
        losers, proven = scenarios.codes[np.unique(own[lost])], runs.sites[~lost & hazard.repeatable]
        return cls(**vars(hazard), columns=scenarios.columns, losers=losers, proven=proven)

    def exposed(self, points: np.ndarray) -> Mask:
        return among(points[:, self.columns], self.losers) if self.columns.any() else np.ones(len(points), bool)

    def at(self, points: np.ndarray) -> Array:
        hazards = super().at(points) * self.exposed(points)
        hazards[hazards > 0] *= ~np.isin(sites_of(points[hazards > 0]), self.proven)
        return hazards
