"""A study's definition and status to wire messages and back."""

import math
from typing import Any

from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Bool, Choice, Int, Parameter
from zonat_client.records import Status, Steering, StudyState
from zonat_client.spec import StudySpec
from zonat_client.wire import values
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb

GOALS = values.Numbering("goal", pb.Goal, "GOAL_", ("minimize", "maximize"), default="minimize")
STATES = values.Numbering("state", pb.StudyState, "STUDY_STATE_", set(StudyState) - {StudyState.PAUSED})
STEERINGS = values.Numbering("action", pb.Steering, "STEERING_", Steering)
TYPES = {"real": "float", "integer": "int", "boolean": "bool", "choice": "choice"}
NUMBER_FIELDS = ("low", "high", "start", "step", "every")
LISTED_BOUNDS = {"lows": "low", "highs": "high"}
COUNTS = ("succeeded", "failed", "running", "reissued", "imported", "compare_runs")


def newer_fields(spec: StudySpec) -> list[str]:
    """Those of revision 2 that the study uses."""
    used = {
        "this goal": spec.goal not in GOALS.number,
        "constraints": spec.constraints,
        "scenarios": spec.scenarios,
        "confirm": spec.confirm is not None,
        "start_from": spec.start_from,
        "every": any(getattr(p, "every", None) is not None for p in spec.parameters.values()),
        "a bound on only some elements": any(
            _partly_open(getattr(p, bound, None)) for p in spec.parameters.values() for bound in ("low", "high")
        ),
        "when": any(p.when for p in spec.parameters.values()),
    }
    return [field for field, given in used.items() if given]


def _partly_open(entry: Any) -> bool:
    return isinstance(entry, tuple) and len(set(map(math.isinf, entry))) == 2


def _to_parameter(name: str, parameter: Parameter) -> pb.Parameter:
    message = _to_kind(parameter)
    message.name = name
    for other, allowed in (parameter.when or {}).items():
        message.when.add(parameter=other, values=map(values.to_scalar, allowed))
    return message


def _to_kind(parameter: Parameter) -> pb.Parameter:
    if isinstance(parameter, Choice):
        start = None if parameter.start is None else values.to_scalar(parameter.start)
        choice = pb.ChoiceParameter(choices=map(values.to_scalar, parameter.choices), start=start)
        return pb.Parameter(choice=choice)
    if isinstance(parameter, Bool):
        switch = pb.BoolParameter(size=parameter.size)
        values.put_value(switch.start, parameter.start)
        return pb.Parameter(boolean=switch)
    number = pb.NumberParameter(log=parameter.log, size=parameter.size)
    for field in NUMBER_FIELDS:
        if _partly_open(entry := getattr(parameter, field)):
            getattr(number, f"{field}s").extend(entry)
        elif entry is not None and math.isfinite(entry[0] if isinstance(entry, tuple) else entry):
            values.put_value(getattr(number, field), entry)
    if isinstance(parameter, Int):
        return pb.Parameter(integer=number)
    return pb.Parameter(real=number)


def _from_parameter(message: pb.Parameter) -> dict[str, Any]:
    kind = message.WhichOneof("kind")
    if kind is None:
        raise InvalidInputError(f"parameter {brief(message.name)}: needs one of {', '.join(TYPES)}")
    fields: dict[str, Any] = {"type": TYPES[kind]}
    for field, value in getattr(message, kind).ListFields():
        if kind == "choice":
            many = field.name == "choices"
            fields[field.name] = list(map(values.from_scalar, value)) if many else values.from_scalar(value)
        elif bound := LISTED_BOUNDS.get(field.name):
            if fields.get(bound) is not None:
                raise InvalidInputError(f"parameter {brief(message.name)}: give {bound} or {field.name}, not both")
            fields[bound] = value[:]
        else:
            fields[field.name] = values.get_value(value) if field.name in NUMBER_FIELDS else value
    if message.when:
        fields["when"] = {each.parameter: list(map(values.from_scalar, each.values)) for each in message.when}
        if len(fields["when"]) < len(message.when):
            raise InvalidInputError(f"parameter {brief(message.name)}: when names a parameter twice")
    return fields


def to_spec(spec: StudySpec) -> pb.StudySpec:
    message = pb.StudySpec(
        name=spec.name,
        parameters=[_to_parameter(*item) for item in spec.parameters.items()],
        budget=spec.budget,
        goal=GOALS.number["maximize" if spec.problem.maximize else "minimize"],
        goal_text="" if spec.goal in GOALS.number else spec.goals[0],
        other_goals=spec.goals[1:],
        constraints=spec.constraints,
        scenarios=map(values.to_scalar, spec.scenarios),
        confirm=spec.confirm,
        start_from=spec.start_from or "",
        method=spec.method,
        seed=spec.seed,
        objective=spec.objective,
    )
    values.put_struct(message.options, spec.options)
    return message


def from_spec(message: pb.StudySpec) -> StudySpec:
    parameters = {}
    for parameter in message.parameters:
        if parameter.name in parameters:
            raise InvalidInputError(f"parameters: {brief(parameter.name)} is given twice")
        parameters[parameter.name] = _from_parameter(parameter)
    spec = StudySpec(
        name=message.name,
        parameters=parameters,
        budget=message.budget,
        goal=[message.goal_text or GOALS.name(message.goal), *message.other_goals],
        constraints=list(message.constraints),
        scenarios=list(map(values.from_scalar, message.scenarios)),
        confirm=values.given(message, "confirm"),
        start_from=message.start_from or None,
        method=message.method or "auto",
        options=values.get_struct(message.options),
        seed=values.given(message, "seed"),
        objective=dict(message.objective),
    )
    if message.goal and spec.problem.maximize != (GOALS.name(message.goal) == "maximize"):
        raise InvalidInputError(f"goal: {GOALS.name(message.goal)} contradicts the goal_text {brief(spec.goals[0])}")
    return spec


def to_study(status: Status) -> pb.Study:
    counts = {count: getattr(status, count) for count in COUNTS}
    message = pb.Study(spec=to_spec(status.spec), uid=status.uid, reason=status.reason, note=status.note, **counts)
    message.paused = status.state == StudyState.PAUSED
    message.state = STATES.number[StudyState.SEARCHING if message.paused else status.state]
    values.put_time(message.create_time, status.created_at)
    values.put_time(message.deadline, status.until)
    values.put_time(message.active_time, status.active_at)
    return message


def from_study(message: pb.Study) -> Status:
    return Status(
        spec=from_spec(message.spec),
        uid=message.uid,
        state=StudyState.PAUSED if message.paused else STATES.name(message.state),
        created_at=values.get_time(message.create_time),
        until=values.given_time(message, "deadline"),
        active_at=values.given_time(message, "active_time"),
        reason=message.reason,
        note=message.note,
        **{count: getattr(message, count) for count in COUNTS},
    )
