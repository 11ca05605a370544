"""The deploy file, which places each node on one device or several."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from .._errors import DfException, field, read_json
from .._work import Place
from .nodes import FlowNode

MAX_REPLICAS = 256
_PART = re.compile(r"\s*(-1|[0-9]{1,6})\s*(?:~\s*([0-9]{1,6})\s*)?")  # device -1 is the host


def template(names: Collection[str]) -> dict[str, Any]:
    return {
        "batch_deploy_info": [
            {"flow_node_list": [name], "logic_device_list": "0:0:0:0"} for name in names
        ]
    }


def read(path: Path, names: Mapping[FlowNode, str]) -> dict[FlowNode, list[Place]]:
    """The replicas of each node that the file lists, by our name for it or by CANN's."""
    nodes = {node._cann_name: node for node in names} | {name: node for node, name in names.items()}
    placed: dict[FlowNode, list[Place]] = {}
    for entry in field(path, read_json(path), "batch_deploy_info", list):
        places = _places(path, field(path, entry, "logic_device_list", str))
        for name in field(path, entry, "flow_node_list", list):
            if not isinstance(name, str) or name not in nodes:
                raise DfException(
                    f"{path} places {name!r}, but the graph's nodes are {list(names.values())}, "
                    f"which CANN calls {[node._alias or node._cann_name for node in names]}."
                )
            if nodes[name] in placed:
                raise DfException(
                    f"{path} places {name!r} twice; list all its devices in one entry."
                )
            placed[nodes[name]] = places
    return placed


def _places(path: Path, text: str) -> list[Place]:
    devices: list[tuple[int, ...]] = []
    for device in text.split(","):
        parts = [_PART.fullmatch(part) for part in device.split(":")]
        ranges = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
        if not len(parts) == len(ranges) == 4 or not all(ranges) or -1 in ranges[1]:
            raise DfException(
                f"{path}: a device must be cluster:server:device:die, each a number or a rising "
                f'range a~b, got "{device}".'
            )
        if len(devices) + math.prod(map(len, ranges)) > MAX_REPLICAS:
            raise DfException(
                f'{path}: a node may have at most {MAX_REPLICAS} devices, got "{text:.200}".'
            )
        devices += itertools.product(*ranges)
    return [
        Place(server, device, instance, len(devices))
        for instance, (_, server, device, _) in enumerate(devices)
    ]
