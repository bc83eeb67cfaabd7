"""Lets fsspec, and so pandas and PyTorch, open hdfs:// URLs where pyarrow has no libhdfs.

sitecustomize.py loads this when a program first imports one of them. The task's Python need not
have the howdah package: the program carries the modules of its filesystem, and hands them over
when the first such URL is used.
"""

import functools
import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

_PACKAGE = "_howdah_filesystem"
_OURS = f"{_PACKAGE}._hdfs.HadoopFileSystem"
_PYARROWS = "fsspec.implementations.arrow.HadoopFileSystem"


def _has_libhdfs() -> bool:
    """Looks where pyarrow does."""
    env = os.environ
    folders = [
        env.get("ARROW_LIBHDFS_DIR"),
        env.get("HADOOP_HOME") and f"{env['HADOOP_HOME']}/lib/native",
        *env.get("LD_LIBRARY_PATH", "").split(":"),
        *(".", f"{sys.prefix}/lib", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
        f"/usr/lib/{os.uname().machine}-linux-gnu",
    ]
    is_there = any(folder and os.path.exists(f"{folder}/libhdfs.so") for folder in folders)
    return is_there and importlib.util.find_spec("pyarrow") is not None


@functools.lru_cache(maxsize=None)  # noqa: UP033 (a task may have any Python)
def _sources() -> "dict[str, str]":
    import json
    import subprocess

    command = [os.environ["HOWDAH_PROGRAM"], "fs", "serve"]
    request = b'{"op": "python_modules", "url": "", "other": ""}\n'
    # The server ends with its input, so that stays open until it has answered.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin and server.stdout
        server.stdin.write(request)
        server.stdin.flush()
        return dict(json.loads(server.stdout.readline())["result"])


class _CarriedModules:
    """Finds and loads the package and its modules."""

    def find_spec(self, name: str, path: object, target: object = None) -> Any:
        package, _, module = name.partition(".")
        if package != _PACKAGE or (module and module not in _sources()):
            return None
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader, is_package=not module)

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        name = module.__name__.partition(".")[2]
        if name:
            module.__file__ = f"<howdah>/{name}.py"
            exec(compile(_sources()[name], module.__file__, "exec"), vars(module))


def offer_hdfs(registry: Any) -> None:
    """A class that a package or the program registers later takes the place of this one."""
    known = getattr(registry, "known_implementations", {})
    if known.get("hdfs", {}).get("class") == _PYARROWS and not _has_libhdfs():
        known["hdfs"] = {"class": _OURS}
        sys.meta_path.append(_CarriedModules())


def read_parquet_through_fsspec(parquet: Any) -> None:
    """pandas gives a Parquet file's URL to pyarrow, unless there are options for fsspec."""
    plain = getattr(parquet, "_get_path_or_handle", None)
    if not plain:
        return

    @functools.wraps(plain)
    def get_path_or_handle(path: Any, fs: Any, *args: Any, **options: Any) -> Any:
        is_hdfs = isinstance(path, str) and path.startswith("hdfs://")
        if is_hdfs and fs is None and not args and not _has_libhdfs():
            options["storage_options"] = options.get("storage_options") or {}
        return plain(path, fs, *args, **options)

    parquet._get_path_or_handle = get_path_or_handle


def change_for(name: str) -> Any:
    """The function to call on the module of that name once it is imported, or None."""
    if sys.version_info < (3, 9):  # noqa: UP036 (a task may have any Python)
        return None
    changes = {"fsspec.registry": offer_hdfs, "pandas.io.parquet": read_parquet_through_fsspec}
    return changes.get(name)
