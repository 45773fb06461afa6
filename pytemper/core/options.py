"""Options are frozen dataclasses that check themselves. Job files and outputs know them by kind."""

import dataclasses
from typing import Any, ClassVar, Generic, TypeVar

T = TypeVar("T")
# In a field's metadata: a function of its value, whose result outputs record in place of it.
SUMMARY = "summary"


class Registry(dict[str, type[T]], Generic[T]):
    """Classes by their `kind`. A class joins as it is defined, if it names a kind of its own."""

    def enrol(self, new: type[T]) -> None:
        if kind := vars(new).get("kind"):
            if _is_ours(self.get(kind)) and not _is_ours(new):
                raise ValueError(f"{new.__name__} needs a kind of its own: {kind!r} is built in")
            self[kind] = new


def _is_ours(value: type | None) -> bool:
    return value is not None and value.__module__.startswith("pytemper.")


class Options:
    """A frozen dataclass whose fields are numbers, text, tuples, arrays or functions."""

    kind: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, "dataclasses.Field[Any]"]]


def check_dataclass(options: Options) -> None:
    if not (dataclasses.is_dataclass(options) and hasattr(options, "kind")):
        raise ValueError(f"{type(options).__name__} must be a frozen dataclass, with a kind")


def option(default: Any, *, formerly: Any) -> Any:
    """A field that outputs from before it existed lack. They are read as having had `formerly`.

    A plain field that an output lacks is read as having had its default.
    """
    return dataclasses.field(default=default, metadata={"formerly": formerly})


def recorded_value(options: Any, field: "dataclasses.Field[Any]") -> Any:
    """What an output records of this option."""
    value, summary = getattr(options, field.name), field.metadata.get(SUMMARY)
    return summary(value) if summary and value is not None else value


def former_value(field: "dataclasses.Field[Any]") -> Any:
    """What an output means that does not record this option."""
    return field.metadata.get("formerly", field.default)
