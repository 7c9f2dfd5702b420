"""An Optuna sampler."""

import dataclasses
import random
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers._base import _process_constraints_after_trial
from optuna.trial import FrozenTrial, TrialState

from zonat_client import Best, Float, Int, InvalidInputError, NoAnswerError, Study, limits
from zonat_client.errors import brief
from zonat_client.objectives.host import explained
from zonat_client.parsing import quoted
from zonat_client.spec import RESERVED_NAMES
from zonat_client.terms import VALUE
from zonat_server.adapters.dimensions import Dimension, grid, unordered
from zonat_server.adapters.frames import hosts_variable
from zonat_server.adapters.hosted import HostedStudy, Reported, Settings, check_objectives, free_name
from zonat_server.optimizers.base import LARGEST_SEED

# Of earlier trials. Optuna does not record whether a failed one was only interrupted, or its worker lost.
INFORMATIVE = (TrialState.COMPLETE, TrialState.PRUNED)

Values = Sequence[float] | None  # of a trial's objectives; None if it did not complete


def _dimension(distribution: BaseDistribution, start: Any) -> Dimension:
    if isinstance(distribution, CategoricalDistribution):
        return unordered(distribution.choices, start)
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    whole = isinstance(distribution, IntDistribution)
    if distribution.step and not (whole and distribution.step == 1):
        return grid(distribution.low, distribution.high, distribution.step, start)
    return Dimension((Int if whole else Float)(distribution.low, distribution.high, start=start, log=distribution.log))


def _constraints(trial: FrozenTrial) -> dict[str, float]:
    """From `constraints_func` and from `set_constraint`. Optuna 4 has no `trial.constraints`."""
    listed = {f"constraint_{at}": value for at, value in enumerate(trial.system_attrs.get("constraints") or ())}
    named = ((key.partition(":"), value) for key, value in trial.system_attrs.items())
    return listed | {name: value for (kind, colon, name), value in named if kind == "constraints" and colon}


def _objectives(study: optuna.Study) -> dict[str, bool]:
    """Whether to maximize each. They are named as in Optuna's data frame, unless the study has names for them."""
    maximize = [direction == optuna.study.StudyDirection.MAXIMIZE for direction in study.directions]
    names = getattr(study, "metric_names", None) or ()  # Hyperband's view of a study has none
    if len(set(names)) < len(maximize):
        names = [f"values_{at}" for at in range(len(maximize))]
    return dict(zip(names if len(maximize) > 1 else [VALUE], maximize, strict=True))


def _fixed(sampler: optuna.samplers.BaseSampler) -> dict[str, Any]:
    """The values that the wrappers around a sampler hold. They tell it nothing of them."""
    if not isinstance(sampler, optuna.samplers.PartialFixedSampler):
        return {}
    return _fixed(sampler._base_sampler) | sampler._fixed_params


def _changed(trial: FrozenTrial, given: Mapping[str, Any]) -> set[str]:
    """A parameter that the trial never read cannot have changed its value."""
    return {name for name, value in given.items() if trial.params.get(name, value) != value}


def _error() -> BaseException | None:
    """What ended the trial that is being told: caught by `Study.optimize`, or by the user's own loop."""
    return hosts_variable("optuna.study._optimize", "func_err") or sys.exception()


class ZonatSampler(optuna.samplers.BaseSampler):
    """`budget` is the number of trials that you mean to run: the last few of them confirm the recommendation.

    The search space is what the complete trials have in common when the first is in. Until then, and for a parameter
    outside that space, values are drawn at random. `start` gives some or all parameters a value to begin from.
    The first complete trial's constraints, from `set_constraint` or `constraints_func`, must be at most 0 on average.
    The other keywords are `method`, `options`, `seed`, `name`, `db`, `server` and `resume`.
    """

    def __init__(
        self,
        budget: int,
        *,
        start: Mapping[str, Any] | None = None,
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
        **settings: Any,
    ) -> None:
        if not (constraints_func is None or callable(constraints_func)):
            raise InvalidInputError(f"constraints_func must be a function of a trial, not {brief(constraints_func)}")
        if not (hasattr(budget, "__index__") and 1 <= budget <= limits.BUDGET):
            raise InvalidInputError(f"budget must be a whole number from 1 to {limits.BUDGET}, not {brief(budget)}")
        self._budget, self._start, self._settings = budget, dict(start or {}), Settings(**settings)
        self._constraints_func = constraints_func
        self._outputs: dict[str, str] = {}  # by the names of their constraints
        self._objectives: dict[str, bool] = {}
        self._fixed: dict[str, Any] = {}
        self._random = optuna.samplers.RandomSampler(self._settings.seed)
        self._seeds = random.Random(self._settings.seed)
        self._space: dict[str, BaseDistribution] = {}
        self._hosted: HostedStudy | None = None
        self._study_name: str | None = None
        self._unplanned: dict[int, int] = {}  # the seeds of trials that zonat did not plan, by trial number
        self._early: list[tuple[FrozenTrial, Values, int]] = []  # what ended before the space was known
        self._begun: set[int] = set()
        self._preset: dict[int, set[str]] = {}  # the parameters that an enqueued or retried trial came with
        self._warned: set[str] = set()
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @property
    def study(self) -> Study:
        """The zonat study behind the sampler."""
        return self._opened().study

    def best(self) -> Best:
        """zonat's recommendation. Optuna's `best_params` and `best_value` are those of the luckiest trial."""
        return self._opened().best(lambda values: values | self._fixed)

    def front(self) -> list[Best]:
        """Up to 20 answers like `best` along the objectives' trade-off. Optuna's `best_trials` are the luckiest."""
        return self._opened().front(lambda values: values | self._fixed)

    def seed(self, trial: optuna.Trial) -> int:
        """For the simulator. Trials that zonat compares share one."""
        with self._lock:
            if trial.relative_params and self._hosted and trial.number in self._hosted.out:
                return self._hosted.out[trial.number].seed
            return self._unplanned.setdefault(trial.number, self._seeds.randint(1, LARGEST_SEED))

    def confirms(self, trial: optuna.Trial) -> bool:
        """Whether this trial measures a candidate for the answer, or the start. Pruning would flatter those."""
        point = self._hosted.out.get(trial.number) if trial.relative_params and self._hosted else None
        return bool(point and point.confirms)

    def _opened(self) -> HostedStudy:
        if not self._hosted:
            raise NoAnswerError("no trial with a parameter to tune has completed under this sampler")
        return self._hosted

    def before_trial(self, study: optuna.Study, trial: FrozenTrial) -> None:
        check_objectives(len(study.directions))
        with self._lock:
            if self._study_name not in (None, study.study_name):
                raise InvalidInputError(f"this sampler belongs to study {self._study_name!r}; make one for each study")
            if self._hosted and self._fixed != _fixed(study.sampler):
                raise InvalidInputError(
                    f"this sampler began with {brief(self._fixed) if self._fixed else 'no parameter'} fixed. Others "
                    "make another problem: give each PartialFixedSampler a new ZonatSampler"
                )
            self._study_name, self._fixed = study.study_name, _fixed(study.sampler)
            if preset := {*trial.params, *trial.system_attrs.get("fixed_params", ())}:
                self._preset[trial.number] = preset
            if self._hosted:
                for stale in trial.system_attrs.get("retry_history", ()):  # Optuna tells no sampler that these ended
                    self._hosted.give_back(stale)
            elif complete := study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]):
                latest = complete[-1]
                if latest.system_attrs.get("constraints") or not self._constraints_func:  # else their number is unknown
                    self._open(study, optuna.search_space.intersection_search_space(complete), latest)
            if not self._hosted:
                self._begun.add(trial.number)

    def _open(self, study: optuna.Study, space: Mapping[str, BaseDistribution], example: FrozenTrial) -> None:
        if not (tuned := {name: each for name, each in space.items() if not (each.single() or name in self._fixed)}):
            return
        if unknown := [name for name in self._start if name not in space]:
            raise InvalidInputError(f"start: {brief(unknown[0])} is not one of the parameters, {brief(list(space))}")
        dimensions = {name: _dimension(distribution, self._start.get(name)) for name, distribution in tuned.items()}
        settings = dataclasses.replace(self._settings, name=self._settings.name or study.study_name)
        self._objectives = _objectives(study)
        earlier = [t for t in study.get_trials(deepcopy=False, states=INFORMATIVE) if t.number not in self._begun]
        taken, self._outputs = {*tuned, *RESERVED_NAMES, *self._objectives}, {}
        for name in sorted(_constraints(example)):
            self._outputs[name] = free_name(name.replace("`", "'"), {*taken, *self._outputs.values()})
        constraints = [f"{quoted(output)} <= 0" for output in self._outputs.values()]
        hosted = HostedStudy(dimensions, self._budget, self._objectives, settings, constraints)
        hosted.refuse_earlier_results()
        status = hosted.study.status()
        self._space, self._hosted = tuned, hosted
        if not (status.evaluations or status.imported):  # else they were brought in when it was first opened
            self._add(
                (t, t.values if t.state == TrialState.COMPLETE else None, 0)
                for t in earlier
                if t.state == TrialState.PRUNED or _constraints(t).keys() >= self._outputs.keys()
            )
        self._add(self._early)
        for _ in self._early:
            self._hosted.charge()

    def _add(self, runs: Iterable[tuple[FrozenTrial, Values, int]], why: str = "") -> None:
        alike = ((t, values, seed) for t, values, seed in runs if not _changed(t, self._fixed))
        self._opened().add(((t.params, self._reported(t, values), seed) for t, values, seed in alike), why)

    def _reported(self, trial: FrozenTrial, values: Values) -> Reported:
        if values is None:
            return None
        found, objectives = _constraints(trial), dict(zip(self._objectives, values, strict=True))
        return objectives | {output: found[name] for name, output in self._outputs.items() if name in found}

    def _constrained(self, study: optuna.Study, trial: FrozenTrial) -> FrozenTrial:
        """A trial that completes, with its constraints stored where Optuna's `best_trial` looks for them."""
        if self._constraints_func:
            _process_constraints_after_trial(self._constraints_func, study, trial, TrialState.COMPLETE)
            return study._storage.get_trial(trial._trial_id)
        return trial

    def _refuse_new_constraints(self, trial: FrozenTrial) -> None:
        if new := [name for name in _constraints(trial) if name not in self._outputs]:
            raise InvalidInputError(
                f"Optuna's trial {trial.number} has the constraint {brief(new[0])}, which the trial that zonat began "
                "from had not. Set every constraint in every trial, and go on with a new ZonatSampler"
            )

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return dict(self._space)

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space or self._preset.get(trial.number, set()) >= search_space.keys():
            return {}
        return dict(self._opened().demand(trial.number).values)

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        if self._hosted and trial.number in self._hosted.out and param_name not in self._warned:
            self._warned.add(param_name)
            optuna.logging.get_logger("optuna.zonat").warning(
                "zonat does not tune %r, as it or its range is not in every trial: it is drawn at random", param_name
            )
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Values) -> None:
        try:
            trial = self._constrained(study, trial) if state == TrialState.COMPLETE else trial
            with self._lock:
                self._end(study, trial, state, values)
        finally:
            if self._hosted:  # it is still out only if it was interrupted or refused
                self._hosted.give_back(trial.number)

    def _end(self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Values) -> None:
        # A pruned trial's last report is not the objective's value.
        values = values if values and state == TrialState.COMPLETE else None
        error = _error() if state == TrialState.FAIL else None
        ending = "was pruned" if state == TrialState.PRUNED else "failed"
        why = explained(error) if error else f"Optuna's trial {trial.number} {ending}"
        seed, hosted = self._unplanned.pop(trial.number, 0), self._hosted
        preset = self._preset.pop(trial.number, set())
        if isinstance(error, KeyboardInterrupt):
            return
        if not hosted:
            self._early.append((trial, values, seed))
            if values:
                self._open(study, trial.distributions, trial)
            return
        if values:
            self._refuse_new_constraints(trial)
        point = hosted.out.get(trial.number)
        changed = _changed(trial, point.values | self._fixed) if point else set()
        if point and not changed:
            hosted.tell(trial.number, self._reported(trial, values), why)
            return
        if out_of_range := sorted(changed - preset):
            hosted.tell(trial.number, None, f"Optuna's trial {trial.number} had another range for {out_of_range}")
        else:
            hosted.give_back(trial.number)
            hosted.charge()
        self._add([(trial, values, point.seed if point else seed)], why)
