"""Plain values to wire messages and back."""

from collections.abc import Mapping
from typing import Any

from google.protobuf.struct_pb2 import Struct, Value
from google.protobuf.timestamp_pb2 import Timestamp

from zonat_client.errors import InvalidInputError
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb


def given(message: Any, field: str, default: Any = None) -> Any:
    return getattr(message, field) if message.HasField(field) else default


def put_value(message: Value, value: Any) -> None:
    # Struct.update does this too, several times more slowly, and every trial passes through here.
    if isinstance(value, bool):
        message.bool_value = value
    elif isinstance(value, float | int):
        message.number_value = value
    elif isinstance(value, str):
        message.string_value = value
    elif value is not None:
        for element in value:
            put_value(message.list_value.values.add(), element)


def get_value(message: Value) -> Any:
    kind = message.WhichOneof("kind")
    if kind == "list_value":
        return [get_value(element) for element in message.list_value.values]
    if kind == "struct_value":
        return get_struct(message.struct_value)
    return None if kind in (None, "null_value") else getattr(message, str(kind))


def put_struct(message: Struct, values: Mapping[str, Any]) -> None:
    fields = message.fields
    for name, value in values.items():
        if type(value) is float:
            fields[name].number_value = value
        else:
            put_value(fields[name], value)


def get_struct(message: Struct) -> dict[str, Any]:
    fields = message.fields
    return {name: (field := fields[name]).number_value or get_value(field) for name in fields}


def to_scalar(value: bool | int | float | str) -> pb.Scalar:
    if isinstance(value, bool):
        return pb.Scalar(flag=value)
    if isinstance(value, int):
        return pb.Scalar(integer=value)
    return pb.Scalar(text=value) if isinstance(value, str) else pb.Scalar(number=value)


def from_scalar(message: pb.Scalar) -> Any:
    kind = message.WhichOneof("kind")
    return getattr(message, kind) if kind else None


def put_time(message: Timestamp, seconds: float | None) -> None:
    if seconds is not None:
        message.seconds, message.nanos = int(seconds), int(seconds % 1 * 1e9)


def get_time(message: Timestamp) -> float:
    return message.seconds + message.nanos / 1e9


def given_time(message: Any, field: str) -> float | None:
    return get_time(getattr(message, field)) if message.HasField(field) else None


class Numbering:
    """Pairs each of our names with the wire's enum value that is spelt the same way."""

    def __init__(self, field: str, wire_enum: Any, prefix: str, names: Any, default: Any = None) -> None:
        self._field = field
        self.number: dict[Any, Any] = {name: wire_enum.Value(prefix + name.upper().replace("-", "_")) for name in names}
        self._names = {number: name for name, number in self.number.items()} | ({0: default} if default else {})

    def name(self, number: int) -> Any:
        if number not in self._names:
            raise InvalidInputError(f"{self._field}: {number} is not a known value")
        return self._names[number]
