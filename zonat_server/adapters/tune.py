"""A Ray Tune searcher."""

import copy
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.tune import result as fields
from ray.tune.search import Searcher, sample
from ray.tune.search.variant_generator import assign_value, parse_spec_vars
from ray.tune.utils import flatten_dict

from zonat_client import Best, Float, Int, InvalidInputError, NoAnswerError, Study
from zonat_client.errors import brief
from zonat_server.adapters.dimensions import Dimension, grid, position, unordered
from zonat_server.adapters.frames import hosts_variable
from zonat_server.adapters.hosted import HostedStudy, Settings
from zonat_server.adapters.placeholders import FUNCTION, is_placeholder, restored, swapped_objects, walk

ROUNDING = 1e-9  # of a bound that is meant to lie on its grid
NO_FUNCTIONS = "zonat tunes ranges and choices, not sample_from: compute the value in the trainable"
NO_REPEATER = (
    "pass ZonatSearch to the Tuner without Repeater, which would hide single runs and miscount the budget: "
    "zonat averages out noise by itself, and seed_key gives each trial a seed"
)
BOOKKEEPING = {
    *fields.AUTO_RESULT_KEYS,
    *fields.DEBUG_METRICS,
    fields.DONE,
    fields.SHOULD_CHECKPOINT,
    fields.EXPERIMENT_TAG,
}


def _choice(categories: list[Any], start: Any, objects: Mapping[str, Any]) -> Dimension:
    if any(parse_spec_vars({"": categories})[1:]) or any(is_placeholder(v, FUNCTION) for _, v in walk(categories)):
        raise InvalidInputError("zonat tunes a choice among fixed values: give each range a key of its own")
    if start is not None:
        start = categories[position(restored(categories, objects), start)]
    return unordered(categories, start)


def _dimension(domain: sample.Domain, start: Any, objects: Mapping[str, Any]) -> Dimension:
    if isinstance(domain, sample.Categorical):
        return _choice(domain.categories, start, objects)
    if not isinstance(domain, sample.Float | sample.Integer):
        raise InvalidInputError(NO_FUNCTIONS)
    sampler, step = domain.get_sampler(), None
    if isinstance(sampler, sample.Quantized):
        sampler, step = sampler.get_sampler(), sampler.q
    log, whole = isinstance(sampler, sample.LogUniform), isinstance(domain, sample.Integer)
    if isinstance(sampler, sample.Normal):
        if step:
            raise InvalidInputError("zonat tunes quniform and randn, not qrandn")
        return Dimension(Float(start=sampler.mean if start is None else start, step=sampler.sd))
    if whole and step in (None, 1):  # Tune leaves the upper bound out, except on a coarser grid
        return Dimension(Int(domain.lower, domain.upper - 1, start=start, log=log))
    if step:
        low, high = math.ceil(domain.lower / step - ROUNDING), math.floor(domain.upper / step + ROUNDING)
        return grid(max(low * step, domain.lower), min(high * step, domain.upper), step, start, log)
    return Dimension(Float(domain.lower, domain.upper, start=start, log=log))


class ZonatSearch(Searcher):
    """Searches the Tuner's `param_space`. `budget` is `num_samples` unless given: its last few trials confirm the
    recommendation.

    With `seed_key`, each config also holds the simulator's seed under that key. `start` gives some or all parameters
    a value to begin from. `constraints` are texts that name parameters and metrics, as in "latency <= 20".
    The other keywords are `method`, `options`, `seed`, `name`, `db`, `server` and `resume`.
    """

    def __init__(
        self,
        metric: str | None = None,
        mode: str | None = None,
        *,
        budget: int | None = None,
        start: Mapping[str, Any] | None = None,
        seed_key: str | None = None,
        constraints: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        super().__init__(metric, mode)
        self._budget, self._seed_key, self._settings = budget, seed_key, Settings(**settings)
        self._start = flatten_dict(dict(start or {}))
        self._constraints = constraints
        self._space: dict[str, Any] = {}
        self._paths: dict[str, tuple[Any, ...]] = {}
        self._objects: dict[str, Any] = {}
        self._hosted: HostedStudy | None = None

    @property
    def study(self) -> Study:
        """The zonat study behind the searcher."""
        return self._opened().study

    def best(self) -> Best:
        """zonat's recommendation, whose `params` is a whole config. Tune's best result is the luckiest trial."""
        return self._opened().best(lambda values: restored(self._config(values), self._objects))

    def _opened(self) -> HostedStudy:
        if not self._hosted:
            raise NoAnswerError("this searcher has not been run by a Tuner")
        return self._hosted

    def set_search_properties(self, metric: str | None, mode: str | None, config: dict, **spec: Any) -> bool:
        if hosts_variable("ray.tune.search.repeater", "self"):
            raise InvalidInputError(NO_REPEATER)
        if self._hosted:  # restored, or run again
            return True
        self._metric, self._mode = self._metric or metric, self._mode or mode
        if not isinstance(self._metric, str) or self._mode not in ("min", "max"):
            raise InvalidInputError('zonat needs one metric and its mode, "min" or "max", here or in the TuneConfig')
        budget = self._budget or spec.get("num_samples", 0)
        if not self._budget and not 0 < budget < 2**31:
            raise InvalidInputError("zonat plans for a number of trials: set num_samples, or give ZonatSearch a budget")
        _, domains, grids = parse_spec_vars(config)
        if grids:
            raise InvalidInputError(f"{'/'.join(map(str, grids[0][0]))}: zonat takes tune.choice, not grid_search")
        if computed := [path for path, value in walk(config) if is_placeholder(value, FUNCTION)]:
            raise InvalidInputError(f"{'/'.join(map(str, computed[0]))}: {NO_FUNCTIONS}")
        self._objects = swapped_objects()
        self._space, self._paths = config, {"/".join(map(str, path)): path for path, _ in domains}
        if unknown := [name for name in self._start if name not in self._paths]:
            raise InvalidInputError(f"start: {brief(unknown[0])} is not one of {brief(list(self._paths))}")
        dimensions = {}
        for name, (_, domain) in zip(self._paths, domains, strict=True):
            try:
                dimensions[name] = _dimension(domain, self._start.get(name), self._objects)
            except InvalidInputError as error:
                raise InvalidInputError(f"{name}: {error}") from None
        self._hosted = HostedStudy(
            dimensions, budget, {self._metric: self._mode == "max"}, self._settings, self._constraints
        )
        return True

    def _config(self, values: Mapping[str, Any]) -> dict[str, Any]:
        config = copy.deepcopy(self._space)
        for name, path in self._paths.items():
            assign_value(config, path, values[name])
        return config

    def suggest(self, trial_id: str) -> Any:
        hosted = self._opened()
        if not (point := hosted.ask(trial_id)):
            return Searcher.FINISHED if hosted.study.status().finished else None
        return self._config(point.values) | ({self._seed_key: point.seed} if self._seed_key else {})

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        hosted = self._opened()
        if trial_id not in hosted.out:
            return
        if error:
            hosted.tell(trial_id, None, f"Tune's trial {trial_id} ended with an error")
        elif result is None:  # removed before it ran to an end
            hosted.give_back(trial_id)
        elif result.get(self._metric) is None:
            hosted.tell(trial_id, None, f"Tune's trial {trial_id} reported no {self._metric!r}")
        else:
            named = {self._metric, *hosted.problem.outputs}  # a term may name Tune's own, such as time_total_s
            own = [name for name in result if name in named or str(name).partition("/")[0] not in BOOKKEEPING]
            hosted.tell(trial_id, {name: result[name] for name in own})

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).write_bytes(cloudpickle.dumps(vars(self)))

    def restore(self, checkpoint_path: str) -> None:
        vars(self).update(cloudpickle.loads(Path(checkpoint_path).read_bytes()))
        if self._hosted:  # it may have been saved before its first trial
            self._hosted.allow_resuming()
