"""hops' operations on files. A path is a URL, or starts in the project. See docs/hops.md."""

from __future__ import annotations

import errno
import importlib
import os
import posixpath
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from howdah._errors import UsageError
from howdah.hops._project import filesystem_of, project_path, resolve, without_server

_STICKY_BIT = 0o1000


def _existing(path: str, project: str | None = None) -> str:
    filesystem_of(url := resolve(path, project)).info(url)
    return url


def _removable(url: str) -> str:
    """Without Hadoop the project is the working directory, which an empty name must not cost."""
    if project_path().startswith(f"{url.rstrip('/')}/"):
        raise UsageError(f"{url} holds the whole project\nhint: name a folder in it")
    return url


def abs_path(hdfs_path: str) -> str:
    return _existing(hdfs_path)


def get_plain_path(abs_path: str) -> str:
    """Without the scheme and the server."""
    return re.sub(r"^\w+://[^/]*", "", abs_path)


def exists(hdfs_path: str, project: str | None = None) -> bool:
    return filesystem_of(url := resolve(hdfs_path, project)).exists(url)


def isdir(hdfs_path: str, project: str | None = None) -> bool:
    return filesystem_of(url := resolve(hdfs_path, project)).isdir(url)


def isfile(hdfs_path: str, project: str | None = None) -> bool:
    return filesystem_of(url := resolve(hdfs_path, project)).isfile(url)


def _below(url: str) -> dict[str, dict[str, Any]]:
    """All files and folders at and below a URL, by what follows it in theirs."""
    fs = filesystem_of(url)
    top = fs._strip_protocol(url)
    found = fs.find(top, withdirs=True, detail=True) | {top: fs.info(top)}
    return {name.removeprefix(top): found[name] for name in sorted(found)}


def ls(hdfs_path: str, recursive: bool = False, exclude_nn_addr: bool = False) -> list[str]:
    url = resolve(hdfs_path)
    names = [url + name for name in _below(url)] if recursive else filesystem_of(url).ls(url)
    return [without_server(one) if exclude_nn_addr else one for one in names]


def glob(hdfs_path: str, recursive: bool = False, project: str | None = None) -> list[str]:
    """With `recursive`, the last part of the pattern is sought in all folders below too."""
    folder, pattern = posixpath.split(resolve(hdfs_path, project))
    fs = filesystem_of(folder)
    return [fs.root + name for name in fs.glob(f"{folder}/{'**/' * recursive}{pattern}")]


def mkdir(hdfs_path: str, project: str | None = None) -> None:
    filesystem_of(url := resolve(hdfs_path, project)).mkdir(url)


def delete(hdfs_path: str, recursive: bool = False) -> None:
    filesystem_of(url := _removable(_existing(hdfs_path))).rm(url, recursive)


def rmr(hdfs_path: str, project: str | None = None) -> None:
    filesystem_of(url := _removable(_existing(hdfs_path, project))).rm(url, recursive=True)


def chmod(hdfs_path: str, mode: int | str, project: str | None = None) -> None:
    """hops' README writes 700 for 0o700. As a number, that would let everyone read the file."""
    if isinstance(mode, str) or (mode >= _STICKY_BIT and re.fullmatch("[0-7]{3}", str(mode))):
        mode = int(str(mode), 8)
    filesystem_of(url := resolve(hdfs_path, project)).chmod(url, mode)


def load(hdfs_path: str) -> bytes:
    return bytes(filesystem_of(url := resolve(hdfs_path)).cat_file(url))


def dump(data: bytes | str, hdfs_path: str) -> None:
    filesystem_of(url := resolve(hdfs_path)).pipe_file(url, data)  # type: ignore[arg-type]


def open_file(
    hdfs_path: str, project: str | None = None, flags: str = "r", buff_size: int = 0
) -> Any:
    """As in pydoop, `flags` are r, w or a, and the file is binary unless a t follows."""
    mode = flags[0] if "t" in flags else f"{flags[0]}b"
    return filesystem_of(url := resolve(hdfs_path, project)).open(url, mode)


def _inside(folder: str, source: str) -> str:
    return f"{folder}/{posixpath.basename(source)}"


def _check_target(source: str, target: str, overwrite: bool) -> None:
    if f"{target}/".startswith(f"{source}/") or source.startswith(f"{target}/"):
        raise UsageError(f"{source} and {target} overlap\nhint: choose another target")
    if not overwrite and filesystem_of(target).exists(target):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)


def _copy_tree(source: str, target: str) -> None:
    for name, entry in _below(source).items():
        if entry["type"] == "directory":
            filesystem_of(target).mkdir(target + name)
        elif "://" not in source:
            filesystem_of(target).put_file(source + name, target + name)
        elif "://" not in target:
            filesystem_of(source).get_file(source + name, target + name)
        else:
            filesystem_of(source).cp_file(source + name, target + name)


def _copy(source: str, target: str, overwrite: bool) -> None:
    """What is overwritten goes only when its replacement is whole."""
    fs = filesystem_of(target)
    _check_target(source, target, overwrite)
    if not fs.exists(target) or (fs.isfile(target) and filesystem_of(source).isfile(source)):
        _copy_tree(source, target)
        return
    draft = f"{_removable(target)}.{os.urandom(4).hex()}.draft"
    _copy_tree(source, draft)
    fs.rm(target, recursive=True)
    fs.mv(draft, target)


def cp(src_hdfs_path: str, dest_hdfs_path: str, overwrite: bool = False) -> None:
    """Into a folder that exists, except that with `overwrite` a folder replaces it."""
    source, target = _existing(src_hdfs_path), resolve(dest_hdfs_path)
    goes_inside = isdir(dest_hdfs_path) and not (overwrite and isdir(src_hdfs_path))
    _copy(source, _inside(target, source) if goes_inside else target, overwrite)


def copy_to_hdfs(
    local_path: str, relative_hdfs_path: str, overwrite: bool = False, project: str | None = None
) -> None:
    """Into that folder. Only without `overwrite` may a path that is not there name the copy."""
    source, target = os.path.abspath(local_path), resolve(relative_hdfs_path, project)
    fs = filesystem_of(target)
    goes_inside = fs.isdir(target) or (overwrite and not fs.exists(target))
    _copy(source, _inside(target, source) if goes_inside else target, overwrite)


def _sizes(url: str) -> dict[str, int]:
    return {name: one["size"] for name, one in _below(url).items() if one["type"] == "file"}


def copy_to_local(
    hdfs_path: str, local_path: str = "", overwrite: bool = False, project: str | None = None
) -> str:
    """Into that local folder, and returns the copy's path. Without `overwrite` nothing is removed,
    and nothing is fetched if all files are there with the right sizes."""
    source = _existing(hdfs_path, project)
    target = _inside(os.path.abspath(local_path), source)
    if overwrite and source != target:
        _copy(source, target, overwrite)
    elif not os.path.exists(target) or not _sizes(source).items() <= _sizes(target).items():
        _copy_tree(source, target)
    return target


def _convert_notebook(notebook: Path) -> str:
    try:
        from nbconvert import PythonExporter
    except ImportError as error:
        raise UsageError(
            f"importing {notebook.name} needs nbconvert\nhint: pip install nbconvert"
        ) from error
    module = notebook.with_suffix(".py")
    module.write_text(PythonExporter().from_filename(str(notebook))[0], "utf-8")
    return str(module)


def add_module(hdfs_path: str, project: str | None = None) -> str:
    """Makes a .py file or a notebook of the project importable, or reloads it. Returns the path
    of the local .py file."""
    name, ending = os.path.splitext(posixpath.basename(hdfs_path))
    if ending not in (".py", ".ipynb"):
        raise UsageError(f"{hdfs_path} is not a module\nhint: name a .py or an .ipynb file")
    path = copy_to_local(hdfs_path, "localized_deps", True, project)
    if ending == ".ipynb":
        path = _convert_notebook(Path(path))
    if (folder := os.path.dirname(path)) not in sys.path:
        sys.path.append(folder)
    shutil.rmtree(f"{folder}/__pycache__", ignore_errors=True)  # it misses an edit within a second
    importlib.invalidate_caches()
    if name in sys.modules:
        importlib.reload(sys.modules[name])
    return path


def move(src: str, dest: str) -> None:
    """Into a folder that exists. It replaces nothing."""
    source, target = _removable(_existing(src)), resolve(dest)
    target = _inside(target, source) if isdir(dest) else target
    _check_target(source, target, overwrite=False)
    filesystem_of(source).mv(source, target)


rename = move
