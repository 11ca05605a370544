"""Lets ``Executor.run`` fetch a result by a name of the user's choice."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import paddle

from .modes import in_legacy_graph, in_to_static
from .out_variables import write_into
from .tensors import Tensor

# Finds the value of a name among a PIR program's ops, or returns None.
Finder = Callable[[list[Any], str], Any]


def make_fetchable(result: Tensor, name: str, find: Finder) -> Tensor:
    """Returns what now holds the result. A name that is taken stays with its first owner."""
    if in_to_static():
        return result
    if not in_legacy_graph():
        _fetch_by_name_in_pir(find)
        return result
    if any(block.has_var(name) for block in result.block.program.blocks):
        return result
    named = result.block.create_var(name=name, shape=result.shape, dtype=result.dtype)
    return write_into(named, result, is_input=False)


@functools.cache
def _fetch_by_name_in_pir(find: Finder) -> None:
    """PIR knows only the names of fetch ops, and adding one would add a result to every run."""
    run = paddle.static.Executor._run_pir_impl

    @functools.wraps(run)
    def run_with_names(self: Any, program: Any, feed: Any, fetch_list: Any, **options: Any) -> Any:
        def resolved(item: Any) -> Any:
            if not isinstance(item, str):
                return item
            searched = paddle.static.default_main_program() if program is None else program
            value = find(searched.global_block().ops, item)
            return item if value is None else value

        fetch_list = [resolved(item) for item in self._check_fetch_list(fetch_list)]
        return run(self, program, feed, fetch_list, **options)

    paddle.static.Executor._run_pir_impl = run_with_names
