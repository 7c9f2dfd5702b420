"""Effects and slices, from one regression whose terms are those of an analysis of variance about the answer.

The search's own models will not do for this. They hold only near its latest runs, or on a bent scale, where a plain sum
has interactions.
"""

import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.base import Results
from zonat_server.optimizers.default.failures import lost_runs
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.insight.axes import MOST_VALUES, Axis, varied
from zonat_server.optimizers.insight.regression import Regression, regress

FARTHEST = 6.0  # steps from the answer; runs beyond say little of its surroundings
WANDERING = 30.0  # the most by which that grows
NARROWEST = 0.02  # steps, over which a parameter must have varied
FEWEST_RUNS = 8
MOST_COLUMNS = 600  # for all parameters' slopes and curvatures
DETAILED, PAIRS, TRIPLES = 12, 45, 35  # parameters with higher terms; interactions
WIDEST_TERM = 64  # columns of an interaction
# In errors, as set by tests/benchmarks/insight: above 1.96, since variances are fitted and misfit does not average out.
WIDTH, SHOWN, BAND = 4.3, 2.5, 3.3  # of a size; of its part within the runs; of a slice
STEEPER = 5.0  # more above a size, for each unit of `Axis.unseen`
SLIGHT = 0.035  # of the strongest effect: the model's misfit
BOLDEST = 4.0  # a size, over the part of it that lies within the runs, unless its error is small
SLICE_SETTINGS = 33

Term = tuple[int, ...]


class Block(NamedTuple):
    """Columns that share a variance: products of one statistic of each of the term's parameters."""

    term: Term
    degrees: tuple[int, ...]  # which of each axis's statistics


class Effect(NamedTuple):
    term: Term
    size: float
    low: float
    high: float


class Slice(NamedTuple):
    points: Array
    values: Array
    margins: Array


def _products(left: Array, right: Array) -> Array:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def _kronecker(left: Array, right: Array) -> Array:
    return (left[:, None, :, None] * right[None, :, None]).reshape(len(left) * len(right), -1)


def _columns(axes: dict[int, Axis], blocks: Sequence[Block], points: Array) -> list[Array]:
    statistics = {i: axis.statistics(points[:, i]) for i, axis in axes.items()}
    return [reduce(_products, (statistics[i][k] for i, k in zip(*block, strict=True))) for block in blocks]


@dataclass(frozen=True)
class Anova:
    axes: dict[int, Axis]
    blocks: list[Block]
    owners: Integers  # each column's block
    found: Regression
    points: Array
    level: float
    unit: float
    hidden: set[Term]  # terms that only keep the others honest

    def effects(self) -> list[Effect]:
        """Of every parameter, and of the interactions that the runs show."""
        terms = dict.fromkeys(block.term for block in self.blocks if block.term not in self.hidden)
        sizes = {term: self._size(term, [self.axes[i].at_nodes for i in term]) for term in terms}
        slight = SLIGHT * max(size for term, (size, _) in sizes.items() if len(term) == 1)
        effects = []
        for term, (size, error) in sizes.items():
            if len(term) > 1 and size - SHOWN * error <= slight:
                continue
            # Beyond the runs, the objective may as well level off as steepen.
            seen, its_error = self._size(term, [self.axes[i].within_runs for i in term])
            low = max(size - WIDTH * error, min(seen, size) - SHOWN * its_error) - slight
            high = size + (WIDTH + STEEPER * max(self.axes[i].unseen for i in term)) * error + slight
            if len(term) > 1:  # runs seldom reach the corners, which weigh most in it
                low = min(low, seen - SHOWN * its_error - slight) / 2
            if len(term) == 1 or low > 0:
                sure = size * (1 - (3 * error / size) ** 2) if size else 0.0
                effects.append(Effect(term, max(min(size, BOLDEST * seen), sure, low), max(low, 0.0), high))
        return effects

    def _size(self, term: Term, nodes: list[list[Array]]) -> tuple[float, float]:
        """The term's root mean square over these nodes, and the error of that."""
        chosen = [at for at, block in enumerate(self.blocks) if block.term == term]

        def overlap(left: Block, right: Block) -> Array:
            degrees = zip(nodes, left.degrees, right.degrees, strict=True)
            return reduce(_kronecker, (each[k].T @ each[m] for each, k, m in degrees))

        gram = np.block([[overlap(self.blocks[a], self.blocks[b]) for b in chosen] for a in chosen])
        columns = 1 + np.flatnonzero(np.isin(self.owners, chosen))
        weights, root = self.found.coefficients[columns], self.found.root[:, columns]
        errors, square = root.T @ root @ gram, max(weights @ gram @ weights, 1e-300)
        along = max(weights @ gram @ errors @ weights / square, 0)
        across = max(np.trace(errors) - along, 0)  # errors of its shape, which count for less
        return float(self.unit * square**0.5), float(self.unit * (along**0.5 + across**0.5 / 2))

    def slices(
        self, domain: Domain, answer: Array, coordinates: list[int], averaged: Container[int] = ()
    ) -> list[Slice]:
        """Over the settings that have run, as far as they keep the rules. The `averaged` coordinates are not held."""
        if not coordinates:
            return []
        lines = [self._line(domain, answer, i) for i in coordinates]
        points, held = np.vstack(lines), [not any(i in averaged for i in block.term) for block in self.blocks]
        design = np.c_[
            np.ones(len(points)), np.hstack(_columns(self.axes, self.blocks, points)) * np.take(held, self.owners)
        ]
        values = self.level + self.unit * (design @ self.found.coefficients)
        margins = self.unit * BAND * np.linalg.norm(design @ self.found.root.T, axis=1)
        ends = np.cumsum(list(map(len, lines)))[:-1]
        return list(map(Slice, lines, np.split(values, ends), np.split(margins, ends)))

    def _line(self, domain: Domain, answer: Array, coordinate: int) -> Array:
        axis = self.axes[coordinate]
        settings = axis.ran if axis.centre is None else np.linspace(axis.ran[0], axis.ran[-1], SLICE_SETTINGS)
        settings = np.r_[answer[coordinate], settings]
        points, allowed = varied(domain, answer, np.full(len(settings), coordinate), settings)
        return points[allowed][np.unique(points[allowed, coordinate].round(12), return_index=True)[1]]


def analyse(domain: Domain, answer: Array, results: Results, suspected: Sequence[Term] = ()) -> Anova | None:
    """`suspected` are the interactions that the method has found, strongest first. None if the runs show nothing."""
    offsets = np.where(domain.unordered, results.points != answer, results.points - answer)
    usable = ~lost_runs(Observations.of(results.points, results.values, results.seeds))
    if usable.any():  # good runs lie far apart only along parameters that matter little
        good = usable & (results.values <= np.quantile(results.values[usable], 0.5, method="lower"))
        usable &= (np.abs(offsets) <= FARTHEST + np.abs(offsets[good]).max(0).clip(max=WANDERING)).all(1)
    points, values, seeds = results.points[usable], results.values[usable] * VALUE_SCALE, results.seeds[usable]
    if len(values) < FEWEST_RUNS or not np.ptp(values) or np.ptp(points, axis=0).max() <= NARROWEST:
        return None
    rises = values - values.min()
    outer = rises[np.argsort(-(offsets[usable] ** 2).sum(1), kind="stable")[: max(len(values) // 10, FEWEST_RUNS)]]
    unit = max(np.median(outer), np.median(rises[:FEWEST_RUNS])) or rises.max()
    rises = np.minimum(rises / unit, 1e6)
    axes = Axis.all_of(domain, answer, points, _screened(domain, points, rises))

    def fitted(blocks: list[Block], hidden: set[Term]) -> Anova:
        columns = _columns(axes, blocks, points)
        owners = np.repeat(np.arange(len(blocks)), [each.shape[1] for each in columns])
        found = regress(np.hstack(columns), owners, np.array(list(map(_class, blocks))), rises, seeds)
        return Anova(axes, blocks, owners, found, points, values.min() / VALUE_SCALE, unit / VALUE_SCALE, hidden)

    def mains(coordinates: Sequence[int], degrees: slice) -> list[Block]:
        return [Block((i,), (k,)) for i in coordinates for k in range(len(axes[i].at_nodes))[degrees]]

    blocks, strong = mains(list(axes), slice(2)), list(axes)
    pairs: list[Term] = list(itertools.combinations(strong, 2))
    if len(pairs) > PAIRS:
        first = fitted(blocks, set())
        strong = sorted(effect.term[0] for effect in sorted(first.effects(), key=lambda e: -e.size)[:DETAILED])
        pairs = _likely_pairs(first)
    named = [*(tuple(sorted(term)) for term in suspected[:PAIRS] if set(term) <= set(axes)), *pairs]
    triples: list[Term] = list(itertools.islice(itertools.combinations(strong, 3), TRIPLES))
    blocks += [*mains(strong, slice(2, None)), *_interactions(axes, list(dict.fromkeys(named + triples)))]
    return fitted(blocks, set(triples) - set(named))


def _class(block: Block) -> int:
    """The four degrees of one parameter; the three of a pair; and all higher terms."""
    return {1: block.degrees[0], 2: 4 + sum(block.degrees)}.get(len(block.term), 7)


def _interactions(axes: dict[int, Axis], terms: list[Term]) -> Iterator[Block]:
    for term in terms:
        if np.prod([axes[i].at_nodes[0].shape[1] for i in term]) <= WIDEST_TERM:
            degrees = (range(len(axes[i].at_nodes))[: 2 if len(term) == 2 else 1] for i in term)
            yield from (Block(term, each) for each in itertools.product(*degrees))


def _screened(domain: Domain, points: Array, rises: Array) -> list[int]:
    """The parameters that have varied. Of more than the runs can bear, those that the values follow most."""
    centred, ranks = points - points.mean(0), np.argsort(np.argsort(rises)) - (len(rises) - 1) / 2
    scores = sum((ranks @ each) ** 2 / (each.var(0) + 1e-300) for each in (centred, centred**2 * ~domain.unordered))
    order = np.argsort(-scores, kind="stable")
    order = order[np.ptp(points, axis=0)[order] > NARROWEST]
    widths = np.where(domain.unordered, np.where(domain.levels > 2, np.minimum(domain.levels, MOST_VALUES), 1), 2)[
        order
    ]
    return sorted(order[np.cumsum(widths) <= max(min(MOST_COLUMNS, 4 * len(rises)), 40)].tolist())


def _likely_pairs(mains: Anova) -> list[Term]:
    """Those whose products match what the parameters alone leave unexplained."""
    slopes = [axis.statistics(mains.points[:, i])[0] for i, axis in mains.axes.items()]
    columns, duals = np.hstack(slopes), mains.found.duals
    scores = ((columns.T * duals) @ columns) ** 2 / ((columns.T**2 * duals**2) @ columns**2 + 1e-300)
    starts = np.cumsum([0, *(each.shape[1] for each in slopes[:-1])])
    scores, coordinates = np.maximum.reduceat(np.maximum.reduceat(scores, starts), starts, 1), list(mains.axes)
    first, second = np.triu_indices(len(scores), 1)
    likely = np.argsort(-scores[first, second], kind="stable")[:PAIRS]
    return [(coordinates[first[at]], coordinates[second[at]]) for at in likely]
