"""Finds an exported model and its side files, and writes a folder all at once or not at all."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .lowering import OP_PREFIX

OP = "optimize_saved"
_GRAPH_SUFFIXES = (".json", ".pdmodel")
_MODEL_SUFFIXES = (*_GRAPH_SUFFIXES, ".pdiparams")
_SETTINGS_SUFFIXES = (".yml", ".yaml", ".json", ".txt")


def _is_graph(path: Path) -> bool:
    if path.suffix not in _GRAPH_SUFFIXES or not path.is_file():
        return False
    if path.suffix == ".pdmodel" or path.with_suffix(".pdiparams").exists():
        return True
    with path.open("rb") as file:
        return b'"base_code"' in file.read(64)


def find_graph(source: Path) -> Path:
    """Of a folder with one model, a prefix, or the graph's own file. PIR's form comes first."""
    if source.is_dir():
        candidates = sorted(source.iterdir())
    else:
        candidates = [source, *(Path(f"{source}{suffix}") for suffix in _GRAPH_SUFFIXES)]
    graphs = [path for path in candidates if _is_graph(path)]
    if not graphs:
        raise FileNotFoundError(
            f"{OP}: source must be the folder or the prefix of an exported model, but {source} "
            "has no .json or .pdmodel graph; export one with paddle.jit.save."
        )
    if len(prefixes := sorted({path.stem for path in graphs})) > 1:
        raise ValueError(f"{OP}: {source} holds the models {prefixes}; give the prefix of one.")
    return graphs[0]


def side_files(source: Path, graph: Path, target: Path) -> list[Path]:
    """All else in a folder. A prefix may lie among anything, so only its files and settings."""
    own = {graph.with_suffix(suffix) for suffix in _MODEL_SUFFIXES}
    paths = [
        path
        for path in sorted(graph.parent.iterdir())
        if path not in own and not target.is_relative_to(path.resolve())
    ]
    if source.is_dir():
        return paths
    return [
        path
        for path in paths
        if path.is_file()
        and not _is_graph(path)
        and (path.name.startswith(f"{graph.stem}.") or path.suffix in _SETTINGS_SUFFIXES)
    ]


def check_target(target: Path, graph: Path, names: set[str]) -> None:
    """Only an empty folder or an earlier result may be replaced."""
    if graph.parent.resolve().is_relative_to(target):
        raise ValueError(f"{OP}: target must not be, or hold, the source's folder, got {target}.")
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    earlier = target / graph.name
    is_ours = earlier.is_file() and OP_PREFIX.encode() in earlier.read_bytes()
    if not is_ours or not {path.name for path in target.iterdir()} <= names:
        raise FileExistsError(
            f"{OP}: {target} holds files that would be lost; give a new folder as the target."
        )


@contextlib.contextmanager
def new_folder(target: Path, copies: list[Path]) -> Iterator[Path]:
    """Yields a folder that holds the copies, and becomes ``target`` unless the caller fails."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
        folder, earlier = Path(scratch, "new"), Path(scratch, "earlier")
        folder.mkdir()
        for path in copies:
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, folder / path.name)
        yield folder
        try:
            if target.exists():
                target.rename(earlier)
            folder.rename(target)
        finally:
            if earlier.exists() and not target.exists():
                earlier.rename(target)
