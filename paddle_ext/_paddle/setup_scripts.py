"""Lets a ``setup.py`` build from the arguments that ``cpp_extension.load`` takes."""

from __future__ import annotations

import functools
from typing import Any

from paddle.utils.cpp_extension import cpp_extension

_SETUP_NAME_OF = {
    "extra_include_paths": "include_dirs",
    "extra_cxx_cflags": "extra_compile_args",
    "extra_ldflags": "extra_link_args",
}


@functools.cache
def let_extensions_take_arguments_of_load() -> None:
    """No one dict suits both: ``load`` refuses the other's names, which ignores ``load``'s."""
    normalize = cpp_extension.normalize_extension_kwargs

    @functools.wraps(normalize)
    def normalize_either(options: dict[str, Any], *arguments: Any, **others: Any) -> Any:
        for load_name in options.keys() & _SETUP_NAME_OF:
            name, ours = _SETUP_NAME_OF[load_name], options.pop(load_name)
            theirs = options.get(name) or []
            if isinstance(theirs, dict):  # flags for each compiler
                options[name] = {**theirs, "cxx": [*ours, *theirs.get("cxx", [])]}
            else:
                options[name] = [*ours, *theirs]
        return normalize(options, *arguments, **others)

    cpp_extension.normalize_extension_kwargs = normalize_either
