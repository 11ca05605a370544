"""The deploy file, which places each node on one device or several."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ._errors import DfException, field, read_json

MAX_REPLICAS = 256
_PART = re.compile(r"\s*([0-9]{1,6})\s*(?:~\s*([0-9]{1,6})\s*)?")


def template(names: Collection[str]) -> dict[str, Any]:
    return {
        "batch_deploy_info": [
            {"flow_node_list": [name], "logic_device_list": "0:0:0:0"} for name in names
        ]
    }


def read(path: Path, names: Collection[str]) -> dict[str, list[int]]:
    """For each node that the file lists, the server of each of its replicas."""
    servers: dict[str, list[int]] = {}
    for entry in field(path, read_json(path), "batch_deploy_info", list):
        places = _servers(path, field(path, entry, "logic_device_list", str))
        for name in field(path, entry, "flow_node_list", list):
            if not isinstance(name, str) or name not in names:
                raise DfException(
                    f"{path} places {name!r}, but the graph's nodes are {list(names)}."
                )
            if name in servers:
                raise DfException(
                    f"{path} places {name!r} twice; list all its devices in one entry."
                )
            servers[name] = places
    return servers


def _servers(path: Path, devices: str) -> list[int]:
    servers: list[int] = []
    for device in devices.split(","):
        parts = [_PART.fullmatch(part) for part in device.split(":")]
        ranges = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
        if not len(parts) == len(ranges) == 4 or not all(ranges):
            raise DfException(
                f"{path}: a device must be cluster:server:device:die, each a number or a rising "
                f'range a~b, got "{device}".'
            )
        replicas = math.prod(map(len, ranges))
        if len(servers) + replicas > MAX_REPLICAS:
            raise DfException(
                f'{path}: a node may have at most {MAX_REPLICAS} devices, got "{devices:.200}".'
            )
        servers += list(ranges[1]) * (replicas // len(ranges[1]))
    return servers
