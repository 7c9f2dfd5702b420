"""Opening a study that exists, so that two problems are never mixed."""

import shlex
import uuid
from collections import Counter
from collections.abc import Hashable, Mapping

from zonat_client.errors import ConflictError, brief
from zonat_client.parameters import Parameter
from zonat_client.spec import StudySpec
from zonat_client.terms import Constraint, Part, Product, Risk, Share, Sum
from zonat_server.optimizers.registry import chosen_options, resolve
from zonat_server.study import inheriting, steering
from zonat_server.study.correcting import is_a_correction
from zonat_server.study.learner import Learner
from zonat_server.study.ledger import Ledger

SHOWN = 10


def _written(parameter: Parameter) -> str:
    fields = {"type": parameter.type} | parameter.model_dump(exclude_defaults=True)
    return f"{{ {', '.join(f'{key} = {brief(value)}' for key, value in fields.items())} }}"


def _meaning(term: Constraint | Sum | Part, sign: int = 1) -> Hashable:
    """The same whatever the order of its parts, and the rounding that follows from that."""
    match term:
        case Constraint(relation="=="):
            return frozenset({_meaning(term.excess), _meaning(term.excess, -1)})
        case Constraint():
            return term.relation, _meaning(term.excess)
        case Sum():
            weights = (*((_meaning(part), weight) for part, weight in term.parts), (None, term.constant))
            return frozenset((part, float(f"{sign * weight:.14g}")) for part, weight in weights)
        case Product():
            return frozenset(Counter((_meaning(factor), exponent) for factor, exponent in term.factors).items())
        case Share():
            return frozenset(map(_meaning, term.conditions))
        case Risk():
            return term.measure, term.level, _meaning(term.inner)
    return term


def _term_differences(old: StudySpec, new: StudySpec) -> list[str]:
    was, now = ({_meaning(each): each.text for each in (*s.problem.rules, *s.problem.limits)} for s in (old, new))
    same_goal = len({tuple((goal.maximize, _meaning(goal.term)) for goal in s.problem.goals) for s in (old, new)}) == 1
    return [
        *([] if same_goal else [f"goal was {brief(old.goal)}, now {brief(new.goal)}"]),
        *(f"constraint {brief(text)} was removed" for meaning, text in was.items() if meaning not in now),
        *(f"constraint {brief(text)} was added" for meaning, text in now.items() if meaning not in was),
    ]


def _other_differences(stored: Learner, offered: Learner) -> list[str]:
    old, new = stored.spec, offered.spec
    differences = [f"parameter {name} was removed" for name in old.parameters if name not in new.parameters]
    for name, parameter in new.parameters.items():
        if name not in old.parameters:
            differences.append(f"parameter {name} was added")
        elif not stored.space.same_as(name, offered.space):
            differences.append(f"parameter {name} was {_written(old.parameters[name])}, now {_written(parameter)}")
    as_chosen = old.options == chosen_options(new.method, new.options, offered.space.domain)
    for field, was, now in (
        ("scenarios", list(old.scenarios), list(new.scenarios)),
        ("method", resolve(old.method), resolve(new.method)),
        ("options", old.options, old.options if as_chosen else new.options),
        ("start_from", old.start_from, new.start_from or old.start_from),
        ("seed", old.seed, old.seed if new.seed is None else new.seed),
    ):
        if was != now:
            differences.append(f"{field} was {brief(was)}, now {brief(now)}")
    return differences


def _objective_differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [
        f"{part[:200]} {'was added' if part not in old else 'was removed' if part not in new else 'has changed'}"
        for part in sorted({*old, *new})
        if old.get(part) != new.get(part)
    ]


def _listed(differences: list[str]) -> str:
    more = [f"and {len(differences) - SHOWN} more"] if len(differences) > SHOWN else []
    return "".join(f"\n  {line}" for line in differences[:SHOWN] + more)


def _building_on(name: str) -> str:
    return f"--from {shlex.quote(name)} (in Python, start_from={name!r})"


def resume(ledger: Ledger, stored: Learner, offered: Learner, same_objective: bool) -> bool:
    """Returns whether the offered goal and constraints are a correction, which the caller then makes."""
    study, spec = ledger.study, offered.spec
    corrected = is_a_correction(ledger.tables, study, stored.spec, spec)
    terms = [] if corrected else _term_differences(stored.spec, spec)
    if differences := terms + _other_differences(stored, offered):
        raise ConflictError(
            f"study {study.name!r} exists as another problem:{_listed(differences)}\n"
            f"Give it a new name. To build on these results, add {_building_on(study.name)}."
        )
    if spec.confirm not in (None, stored.spec.confirm):
        was = "the default" if stored.spec.confirm is None else stored.spec.confirm
        raise ConflictError(
            f"study {study.name!r} was created with confirm = {was}, which cannot change to {spec.confirm}; "
            "compare adds runs of the answer"
        )
    objective = ledger.tables.objective(study.id)
    if spec.objective and spec.objective != objective:
        if objective and not same_objective:
            if study.succeeded:
                raise ConflictError(
                    f"study {study.name!r} holds results of another objective:"
                    f"{_listed(_objective_differences(objective, spec.objective))}\n"
                    "If its values are unchanged, pass --same-objective (in Python, same_objective=True). Otherwise "
                    f"give it a new name; to begin at this study's answer, add {_building_on(study.name)}."
                )
            ledger.forget_objective()
            if stored.spec.start_from:
                inheriting.disown(ledger, inheriting.CHANGED)
            study.uid = uuid.uuid4().hex  # shuts out workers that still run the old one
        ledger.tables.set_objective(study.id, spec.objective)
    study.stopped = ""
    # A definition that has been here before must not undo what the user has done since.
    if ledger.tables.offer_budget(study.id, spec.budget) and spec.budget > study.granted:
        steering.grant(ledger, stored, spec.budget)
    return corrected
