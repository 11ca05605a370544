"""Takes apart the outputs that Paddle's own walk cannot rebuild, such as a ``ModelOutput``."""

from __future__ import annotations

import collections
import dataclasses
from typing import Any, NamedTuple

_PLAIN_DICTS = (dict, collections.OrderedDict, collections.defaultdict)


class Shell(NamedTuple):
    """A dataclass or a subclass of dict, as containers that Paddle knows."""

    kind: type
    keys: list[Any]
    items: list[Any]
    attributes: dict[str, Any]
    mirrored: list[str]  # attributes that are the items of the same names


def opened(x: Any) -> Any:
    is_dataclass = dataclasses.is_dataclass(x) and not isinstance(x, type)
    if not is_dataclass and (type(x) in _PLAIN_DICTS or not isinstance(x, dict)):
        return _with_parts(x, opened)
    items = dict(x) if isinstance(x, dict) else {}
    fields = [field.name for field in dataclasses.fields(x)] if is_dataclass else []
    fields += ["default_factory"] * isinstance(x, collections.defaultdict)
    names = [*getattr(x, "__dict__", ()), *fields]
    attributes = {name: getattr(x, name) for name in names if hasattr(x, name)}
    mirrored = [name for name in attributes if name in items and attributes[name] is items[name]]
    own = {name: opened(value) for name, value in attributes.items() if name not in mirrored}
    return Shell(type(x), list(items), list(map(opened, items.values())), own, mirrored)


def closed(x: Any) -> Any:
    """Undoes ``opened``. It avoids the class's own methods, which may check or copy their input."""
    if not isinstance(x, Shell):
        return _with_parts(x, closed)
    base: Any = next((b for b in _PLAIN_DICTS[::-1] if issubclass(x.kind, b)), object)
    made, items = base.__new__(x.kind), dict(zip(x.keys, map(closed, x.items)))
    for key, value in items.items():
        base.__setitem__(made, key, value)
    for name, value in {**closed(x.attributes), **{n: items[n] for n in x.mirrored}}.items():
        object.__setattr__(made, name, value)
    return made


def _with_parts(x: Any, function: Any) -> Any:
    if type(x) in _PLAIN_DICTS:
        twin = x.copy()
        twin.update({key: function(value) for key, value in x.items()})
        return twin
    if isinstance(x, tuple) and hasattr(x, "_fields"):
        return type(x)(*map(function, x))
    return type(x)(map(function, x)) if type(x) in (list, tuple) else x
