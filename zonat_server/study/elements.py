"""One coordinate at a time, in the user's terms."""

import numpy as np

from zonat_client.parameters import Choice, Params, Scalar
from zonat_server.arrays import Array
from zonat_server.study.space import Space


class Elements:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._places = [
            (name, at)
            for name, elements in space.elements.items()
            for at, element in enumerate(elements)
            if element.low < element.high
        ]

    def of(self, coordinate: int, params: Params) -> Scalar:
        name, at = self._places[coordinate]
        return params[name][at] if self._space.parameters[name].size else params[name]

    def settings(self, coordinate: int, places: Array) -> list[Scalar]:
        space = self._space
        points = np.tile(space.domain.start, (len(places), 1))
        points[:, coordinate] = places
        values, parameter = space.units.to_values(points)[:, coordinate], space.parameters[self._places[coordinate][0]]
        if isinstance(parameter, Choice):
            return [parameter.choices[round(value)] for value in values]
        return {"bool": values > 0, "int": values.round().astype(np.int64)}.get(parameter.type, values).tolist()
