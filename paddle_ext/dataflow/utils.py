"""Helpers around a FlowGraph."""

from __future__ import annotations

import json
import os
from pathlib import Path

from ._describe import deploy
from ._errors import DfException
from ._run.graph import FlowGraph

__all__ = ["generate_deploy_template"]


def generate_deploy_template(graph: FlowGraph, file_path: str | os.PathLike[str]) -> None:
    """Writes a deploy file that puts every node on the first device, replacing any file there."""
    text = json.dumps(deploy.template(graph._topology.names.values()), indent=4, ensure_ascii=False)
    try:
        Path(file_path).write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise DfException(
            f"generate_deploy_template: cannot write {file_path}: {error}."
        ) from error
