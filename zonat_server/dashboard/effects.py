"""The effects that the page lists."""

from typing import NamedTuple

from zonat_client.records import Effect

ALONE, TOGETHER = 12, 4
SLIGHT = 0.02  # of the strongest effect; an interaction below it is left out


class Effects(NamedTuple):
    listed: list[Effect]  # main effects, then interactions
    room: int  # how many a study of this size may come to list
    scale: float  # the end of the longest bar or interval
    names: set[str]  # of all that have a strong effect, listed or not


def _is_shown(interaction: Effect, strongest: float) -> bool:
    """One whose interval reaches down to nothing may be noise."""
    return (interaction.interval or [interaction.size])[0] >= SLIGHT * strongest


def listed(effects: list[Effect], parameters: int) -> Effects:
    alone = [effect for effect in effects if len(effect.parameters) == 1][:ALONE]
    together = [e for e in effects if len(e.parameters) > 1 and _is_shown(e, effects[0].size)]
    room = min(parameters, ALONE) + min(parameters - 1, TOGETHER)
    shown = (alone + together)[:room]
    return Effects(
        listed=shown,
        room=room,
        scale=max((min((e.interval or [e.size])[-1], 2 * effects[0].size) for e in shown), default=0) or 1,
        names={name for effect in effects for name in effect.parameters},
    )
