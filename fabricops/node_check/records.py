"""What the model uses of `dataclasses`, under which name the checker carries this module.

The real one imports `inspect` and compiles six methods for each class, which is a quarter of the checker's time.
What this one lacks is a TypeError or an ImportError, which every test of the checker meets.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class field:
    def __init__(self, *, default_factory: Callable[[], Any]) -> None:
        self.default_factory = default_factory


def _values(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record._field_names}


def _init(record: Any, *arguments: Any, **named: Any) -> None:
    kind = type(record)
    values = dict(zip(kind._field_names, arguments), **named)
    if len(values) < len(arguments) + len(named) or not values.keys() <= set(kind._field_names):
        raise TypeError(f"{kind.__name__} takes {', '.join(kind._field_names)}, each once")
    for name in kind._field_names:
        if name not in values:
            default = getattr(kind, name)
            values[name] = default.default_factory() if isinstance(default, field) else default
    vars(record).update(values)
    if hasattr(kind, "__post_init__"):
        record.__post_init__()


def _refuse(record: Any, name: str, *value: Any) -> None:
    raise AttributeError(f"cannot change the field {name!r}")


def _repr(record: Any) -> str:
    return f"{type(record).__name__}({', '.join(f'{name}={value!r}' for name, value in _values(record).items())})"


def dataclass(*, frozen: bool) -> Callable[[Any], Any]:
    def make(kind: Any) -> Any:
        kind._field_names = tuple(dict.fromkeys([*getattr(kind, "_field_names", ()), *kind.__annotations__]))
        kind.__init__, kind.__repr__ = _init, _repr
        kind.__eq__ = lambda one, other: type(one) is type(other) and _values(one) == _values(other)
        kind.__hash__ = lambda record: hash(tuple(_values(record).values()))
        if frozen:
            kind.__setattr__ = kind.__delattr__ = _refuse
        return kind

    return make


def replace(record: Any, **changes: Any) -> Any:
    return type(record)(**{**_values(record), **changes})
