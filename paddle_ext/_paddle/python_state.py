"""The Python objects that a call can reach and change, apart from its tensors' numbers."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import sys
import sysconfig
import types
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import paddle

from .tensors import EagerTensor, Tensor

_DEPTH = 5  # steps from a layer or an argument: enough for a hook's closure's dict of lists
_MOST_ITEMS = 1 << 14  # a longer container is data, such as a vocabulary
_CONTAINERS = (dict, list, set, collections.deque, np.ndarray)
_ABSENT = object()


def variables_of(function: Any) -> dict[str, Any]:
    """The variables from outside that it names. ``inspect``'s own raises if one is not yet set."""
    code, scope = function.__code__, function.__globals__
    found = {name: scope[name] for name in code.co_names if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            found[name] = cell.cell_contents
    return found


@functools.cache
def _is_users(module_name: str) -> bool:
    """The state of Paddle's objects and Python's, such as a queue, is not ours to put back."""
    if module_name.partition(".")[0] in ("paddle", "paddle_ext", "builtins"):
        return False
    file = getattr(sys.modules.get(module_name), "__file__", None) or ""
    return "-packages" in file or not file.startswith(sysconfig.get_path("stdlib"))


def _attributes_or_itself(item: Any) -> Any:
    is_holder = isinstance(item, (paddle.nn.Layer, types.SimpleNamespace))
    if is_holder or (_is_users(type(item).__module__) and not isinstance(item, type)):
        return item if isinstance(item, _CONTAINERS) else getattr(item, "__dict__", item)
    return item


def _parts_of(item: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(item, dict):
        return list(item.items())
    if isinstance(item, (list, tuple, collections.deque)):
        return enumerate(list(item))
    if inspect.ismethod(item):
        return [("__self__", item.__self__), ("__func__", item.__func__)]
    if isinstance(item, functools.partial):
        return [("func", item.func), *enumerate(item.args), *item.keywords.items()]
    if inspect.isfunction(item) and _is_users(item.__module__ or ""):
        return variables_of(item).items()
    return ()


def _walk(roots: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each object once, by its shortest path. One with attributes appears as their dict."""
    level, seen = list(roots.items()), {}
    for _ in range(_DEPTH):
        level, items = [], level
        for path, item in items:
            item = _attributes_or_itself(item)
            size = item.size if isinstance(item, np.ndarray) else 0
            size = len(item) if isinstance(item, (dict, list, tuple, set)) else size
            if id(item) not in seen and size <= _MOST_ITEMS:
                seen[id(item)] = item
                yield path, item
                level += [(f"{path}.{key}", part) for key, part in _parts_of(item)]


def _contents(container: Any) -> dict[Any, Any]:
    if isinstance(container, np.ndarray):
        return {"": container.copy()}
    return dict.fromkeys(container) if isinstance(container, set) else dict(_parts_of(container))


def _is_same(before: Any, now: Any, ignored: Collection[int]) -> bool:
    if before is now or id(now) in ignored:
        return True
    if isinstance(now, (dict, list, tuple)):
        old, new = dict(_parts_of(before)), dict(_parts_of(now))
        is_alike = type(before) is type(now) and len(old) == len(new)
        return (is_alike or (bool(new) and not old)) and all(
            _is_same(old.get(key, _ABSENT), part, ignored) for key, part in new.items()
        )
    if isinstance(now, (int, float, str, np.generic, np.ndarray)):
        return type(before) is type(now) and np.array_equal(before, now)
    return False


class PythonState:
    """Of what is reached from some objects, which are given with their names."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        found = list(_walk(roots))
        self.tensors = {path: x for path, x in found if isinstance(x, EagerTensor)}
        self._saved = [(p, x, _contents(x)) for p, x in found if isinstance(x, _CONTAINERS)]

    def changes(self, inputs: Iterable[Tensor]) -> list[str]:
        """Their paths. To keep one of a call's ``inputs``, as detectors do, is not a change."""
        found, ignored = [], set(map(id, inputs))
        for path, container, before in self._saved:
            now = _contents(container)
            for key in {**before, **now}:
                old, new = before.get(key, _ABSENT), now.get(key, _ABSENT)
                # A graph can write a buffer, though with no way back for a gradient.
                is_written = path.endswith("._buffers") and _is_statistic(old, new)
                if key != "_built" and not is_written and not _is_same(old, new, ignored):
                    found.append(f"{path}.{key}".replace("._buffers", "").rstrip("."))
        return found

    def restore(self) -> None:
        """What has not changed is not touched, since another thread may be reading it."""
        for _, container, before in self._saved:
            now = _contents(container)
            if isinstance(container, np.ndarray):
                if container.tobytes() != before[""].tobytes():
                    container[...] = before[""]
            elif list(now) != list(before) or any(now[key] is not before[key] for key in now):
                container.clear()
                if isinstance(container, (dict, set)):
                    container.update(before)
                else:
                    container.extend(before.values())


def _is_statistic(old: Any, new: Any) -> bool:
    are_tensors = isinstance(old, EagerTensor) and isinstance(new, EagerTensor)
    return are_tensors and new.stop_gradient and old.shape == new.shape
