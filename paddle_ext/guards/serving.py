"""``check_ernie_inputs``: the guard's checks, for a server that holds a config but no Layer."""

from __future__ import annotations

import json
import os
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._native import checks
from . import inputs as encoder_inputs
from . import labels
from .arguments import Arguments
from .families import FAMILIES, Encoder, Family, parse_class_name

_OP = "check_ernie_inputs"


def check_ernie_inputs(config: Any, **inputs: Any) -> None:
    """Raises or warns as a model under :func:`guard_ernie` would. It needs no PaddleNLP.

    Args:
        config: A PaddleNLP config, a dict, or the path of a ``config.json`` or of its folder. A
            file is read on every call.
        **inputs: NumPy arrays or tensors, named as the model's ``forward`` names them. Labels
            are checked for the head in the config's ``architectures``.
    """
    settings = _flattened(_read(config))
    family, role = _identify(settings)
    check_labels, label_names = labels.HEADS.get(role, (None, ()))
    given = Arguments(_OP, inputs, may_be_arrays=True)
    known = [*family.inputs, *label_names]
    if unknown := [name for name in inputs if name in given and name not in known]:
        raise TypeError(
            f"{_OP}: the inputs of {family.prefix}{role} must be among {known}, got {unknown}; "
            "rename them or leave them out."
        )
    encoder = Encoder(_OP, family, settings)
    tokens, _ = encoder_inputs.check(encoder, given)
    if check_labels and any(name in given for name in label_names):
        check_labels(encoder, given, tokens.shape)


def _read(config: Any) -> Mapping[str, Any]:
    if isinstance(config, (str, os.PathLike)):
        path = Path(config, "config.json") if os.path.isdir(config) else Path(config)
        try:
            settings = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise ValueError(f"{_OP}: config must be a JSON file, got {path}: {error}.") from error
    else:
        settings = config.to_dict() if hasattr(config, "to_dict") else config
    if not isinstance(settings, Mapping):
        raise TypeError(
            f"{_OP}: config must be a PaddleNLP config, a dict, or the path of a JSON object, got "
            f"{type(settings).__name__}."
        )
    return settings


def _listed(config: Mapping[str, Any], name: str) -> list[Any]:
    items = config.get(name) or []
    if not isinstance(items, (list, tuple)):
        raise TypeError(f"{_OP}: config's {name} must be a list, got {items!r}.")
    return list(items)


def _nested(config: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """In the model_config.json of early PaddleNLP, a head's config holds its encoder's."""
    return [item for item in _listed(config, "init_args") if isinstance(item, Mapping)]


def _flattened(config: Mapping[str, Any]) -> Mapping[str, Any]:
    names = config.get("id2label")
    counted = {"num_labels": len(names)} if names and isinstance(names, Mapping) else {}
    defaults = {"num_labels": config.get("num_classes", 2)}
    return ChainMap(counted, *map(dict, [config, *_nested(config)]), defaults)


def _identify(config: Mapping[str, Any]) -> tuple[Family, str]:
    """The family and the role, as :func:`parse_class_name` gives them."""
    classes = _listed(config, "architectures")
    classes += [part.get("init_class") for part in (config, *_nested(config))]
    named = next(filter(None, (parse_class_name(str(name)) for name in classes)), None)
    if model_type := config.get("model_type"):
        family = FAMILIES[checks.choice(_OP, "config's model_type", model_type, FAMILIES)]
        return family, named[1] if named else "Model"
    if named is None and any(classes):
        raise ValueError(
            f"{_OP}: config must have a model_type, one of {list(FAMILIES)}, got only the class "
            f"{next(filter(None, classes))!r}."
        )
    return named or (FAMILIES["ernie"], "Model")
