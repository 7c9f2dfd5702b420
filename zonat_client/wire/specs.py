"""A study's definition and status to wire messages and back."""

from typing import Any

from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Bool, Choice, Int, Parameter
from zonat_client.records import Status, StudyState
from zonat_client.spec import StudySpec
from zonat_client.wire import values
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb

GOALS = values.Numbering("goal", pb.Goal, "GOAL_", ("minimize", "maximize"), default="minimize")
STATES = values.Numbering("state", pb.StudyState, "STUDY_STATE_", StudyState)
TYPES = {"real": "float", "integer": "int", "boolean": "bool", "choice": "choice"}
NUMBER_FIELDS = ("low", "high", "start", "step")
COUNTS = ("succeeded", "failed", "running", "reissued", "imported")


def _to_parameter(name: str, parameter: Parameter) -> pb.Parameter:
    if isinstance(parameter, Choice):
        start = None if parameter.start is None else values.to_scalar(parameter.start)
        choice = pb.ChoiceParameter(choices=map(values.to_scalar, parameter.choices), start=start)
        return pb.Parameter(name=name, choice=choice)
    if isinstance(parameter, Bool):
        switch = pb.BoolParameter(size=parameter.size)
        values.put_value(switch.start, parameter.start)
        return pb.Parameter(name=name, boolean=switch)
    number = pb.NumberParameter(log=parameter.log, size=parameter.size)
    for field in NUMBER_FIELDS:
        values.put_value(getattr(number, field), getattr(parameter, field))
    if isinstance(parameter, Int):
        return pb.Parameter(name=name, integer=number)
    return pb.Parameter(name=name, real=number)


def _from_parameter(message: pb.Parameter) -> dict[str, Any]:
    kind = message.WhichOneof("kind")
    if kind is None:
        raise InvalidInputError(f"parameter {brief(message.name)}: needs one of {', '.join(TYPES)}")
    fields: dict[str, Any] = {"type": TYPES[kind]}
    for field, value in getattr(message, kind).ListFields():
        if kind == "choice":
            many = field.name == "choices"
            fields[field.name] = list(map(values.from_scalar, value)) if many else values.from_scalar(value)
        else:
            fields[field.name] = values.get_value(value) if field.name in NUMBER_FIELDS else value
    return fields


def to_spec(spec: StudySpec) -> pb.StudySpec:
    message = pb.StudySpec(
        name=spec.name,
        parameters=[_to_parameter(*item) for item in spec.parameters.items()],
        budget=spec.budget,
        goal=GOALS.number[spec.goal],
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
    return StudySpec(
        name=message.name,
        parameters=parameters,
        budget=message.budget,
        goal=GOALS.name(message.goal),
        method=message.method or "auto",
        options=values.get_struct(message.options),
        seed=message.seed if message.HasField("seed") else None,
        objective=dict(message.objective),
    )


def to_study(status: Status) -> pb.Study:
    counts = {count: getattr(status, count) for count in COUNTS}
    state = STATES.number[status.state]
    message = pb.Study(spec=to_spec(status.spec), uid=status.uid, state=state, reason=status.reason, **counts)
    values.put_time(message.create_time, status.created_at)
    return message


def from_study(message: pb.Study) -> Status:
    return Status(
        spec=from_spec(message.spec),
        uid=message.uid,
        state=STATES.name(message.state),
        created_at=values.get_time(message.create_time),
        reason=message.reason,
        **{count: getattr(message, count) for count in COUNTS},
    )
