"""Finds an exported model and its side files, and writes a folder all at once or not at all."""

from __future__ import annotations

import contextlib
import filecmp
import hashlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .._ir.lowering import OP_PREFIX

OP = "optimize_saved"
_GRAPH_SUFFIXES = (".json", ".pdmodel")
_MODEL_SUFFIXES = (*_GRAPH_SUFFIXES, ".pdiparams")
_SETTINGS_SUFFIXES = (".yml", ".yaml", ".json", ".txt")
# Lists the files that we wrote into a target, with their checksums. All others are the user's.
MANIFEST = ".paddle_ext_manifest"


def _is_graph(path: Path) -> bool:
    if path.suffix not in _GRAPH_SUFFIXES or not path.is_file():
        return False
    if path.suffix == ".pdmodel" or path.with_suffix(".pdiparams").exists():
        return True
    with path.open("rb") as file:
        return b'"base_code"' in file.read(64)


def find_graph(source: Path) -> Path:
    """``source`` is a folder with one model, a prefix, or a file. A .json wins over a .pdmodel."""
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


def is_optimised(graph: Path) -> bool:
    return OP_PREFIX.encode() in graph.read_bytes()


def side_files(source: Path, graph: Path, target: Path) -> list[Path]:
    """What to copy: the rest of a source folder, or only a prefix's own files and settings."""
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


def check_target(target: Path, graph: Path) -> None:
    """Only an empty folder or an earlier result may be replaced."""
    if graph.parent.resolve().is_relative_to(target):
        raise ValueError(f"{OP}: target must not be, or hold, the source's folder, got {target}.")
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    earlier = target / graph.name
    if not earlier.is_file() or not (is_optimised(earlier) or _unedited([earlier], target)):
        raise FileExistsError(
            f"{OP}: {target} holds files that would be lost; give a new folder as the target."
        )


@contextlib.contextmanager
def new_folder(target: Path, graph: Path, copies: list[Path]) -> Iterator[Path]:
    """Yields a folder that holds the copies, and becomes ``target`` unless the caller fails.

    The caller writes a model named like ``graph`` there.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    # A shell would be left in a folder that is gone, and a mount point cannot be renamed.
    stays = target == Path.cwd() or target.is_mount()
    with tempfile.TemporaryDirectory(
        prefix=f".{target.name}.", dir=target if stays else target.parent
    ) as scratch:
        folder, earlier = Path(scratch, "new"), Path(scratch, "earlier")
        folder.mkdir()
        _copy(copies, folder)
        yield folder
        _write_manifest(folder)
        _copy_modes(folder, graph)
        if target.exists():
            held = [path for path in sorted(target.rglob("*")) if not path.is_relative_to(scratch)]
            _keep_users_files(held, target, graph, folder)
        if stays:
            earlier.mkdir()
            away = [
                (path, earlier / path.name) for path in target.iterdir() if path != Path(scratch)
            ]
            _rename_all([*away, *((path, target / path.name) for path in folder.iterdir())])
        else:
            _rename_all([(target, earlier)] * target.exists() + [(folder, target)])


def _rename_all(moves: Sequence[tuple[Path, Path]]) -> None:
    with contextlib.ExitStack() as undoing:
        for old, new in moves:
            undoing.callback(_undo_rename, old, new)
            old.rename(new)
        undoing.pop_all()


def _undo_rename(old: Path, new: Path) -> None:
    if os.path.lexists(new) and not os.path.lexists(old):
        new.rename(old)


def _copy(paths: Iterable[Path], folder: Path) -> None:
    for path in paths:
        if path.is_dir():
            (folder / path.name).mkdir()
            _copy(path.iterdir(), folder / path.name)
        else:
            shutil.copyfile(path, folder / path.name, follow_symlinks=path.exists())


def _entry(path: Path, folder: Path) -> bytes:
    """Its line of the manifest. Only a plain file has one."""
    if path.is_symlink() or not path.is_file():
        return b""
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return os.fsencode(f"{digest}  {path.relative_to(folder)}\n")


def _write_manifest(folder: Path) -> None:
    (folder / MANIFEST).unlink(missing_ok=True)  # the source may be an earlier result
    lines = [_entry(path, folder) for path in sorted(folder.rglob("*"))]
    (folder / MANIFEST).write_bytes(b"".join(lines))


def _unedited(paths: Sequence[Path], folder: Path) -> set[Path]:
    """Those that still have the name and the content that we gave them."""
    manifest = folder / MANIFEST
    lines = set(manifest.read_bytes().splitlines(keepends=True) if manifest.is_file() else ())
    return {path for path in paths if _entry(path, folder) in lines}


def _copy_modes(folder: Path, graph: Path) -> None:
    """So that a private model stays private."""
    for path in (path for path in folder.rglob("*") if not path.is_symlink()):
        origin = graph.parent / path.relative_to(folder)
        mode = (origin if origin.exists() else graph).stat().st_mode & 0o777
        path.chmod(mode | 0o700 if path.is_dir() else mode)
    folder.chmod(folder.stat().st_mode & graph.parent.stat().st_mode | 0o700)


def _keep_users_files(held: Sequence[Path], earlier: Path, graph: Path, folder: Path) -> None:
    """Copies into ``folder`` what the user added to an earlier result, or edited there."""
    shutil.copymode(earlier, folder)
    model = {graph.with_suffix(end).name for end in (graph.suffix, ".pdiparams", ".pdiparams.info")}
    ours, differing = _unedited(held, earlier), []
    for path in held:
        name, is_folder = path.relative_to(earlier), path.is_dir() and not path.is_symlink()
        if str(name) in (*model, MANIFEST) or path in ours:
            continue
        kept = folder / name
        if kept.is_file() and path.is_file() and not filecmp.cmp(kept, path, shallow=False):
            differing.append(str(name))
        if kept.is_file() or kept.is_symlink():
            kept.unlink()
        elif kept.is_dir() and not is_folder:
            shutil.rmtree(kept)
        if is_folder:
            kept.mkdir(path.stat().st_mode | 0o700, exist_ok=True)
        else:
            shutil.copy2(path, kept, follow_symlinks=False)
    if differing:
        warnings.warn(
            f"{OP}: kept the target's own {', '.join(differing)}, and not the source's; delete "
            "those that you have not edited, and optimise again.",
            stacklevel=2,
        )
