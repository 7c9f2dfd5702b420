"""The effects that the page lists."""

from typing import NamedTuple

from zonat_client.records import Effect

ALONE, TOGETHER = 12, 8
SLIGHT = 0.02  # of the strongest effect; an interaction below it is left out


class Effects(NamedTuple):
    alone: list[Effect]
    together: list[Effect]
    strongest: float
    names: set[str]  # of all that have a strong effect, listed or not


def listed(effects: list[Effect]) -> Effects | None:
    if not effects:
        return None
    strongest = effects[0].size
    return Effects(
        alone=[effect for effect in effects if len(effect.parameters) == 1][:ALONE],
        together=[e for e in effects if len(e.parameters) > 1 and e.size >= SLIGHT * strongest][:TOGETHER],
        strongest=strongest,
        names={name for effect in effects for name in effect.parameters},
    )
