"""Howdah's filesystem in the shape of fsspec's own class for hdfs://, which needs libhdfs."""

from __future__ import annotations

import re
from typing import Any

from .filesystem import FileSystem, Path, _root_of, _spelled_out

# pyarrow takes a user's name before the host, and "default" for fs.defaultFS.
_PYARROWS_PARTS = re.compile(r"(?<=^hdfs://)(?:([^/@]*)@)?(?:default(?::0)?(?=/|$))?")


def _plain(path: Path) -> str:
    return _PYARROWS_PARTS.sub("", _spelled_out(path), count=1)


class _StripProtocol:
    """fsspec calls this on the class, to split a URL, and on a filesystem that it has made."""

    def __get__(self, filesystem: FileSystem | None, owner: object) -> Any:
        def strip(path: Any) -> Any:
            if isinstance(path, list):
                return [strip(one) for one in path]
            text = _plain(path)
            if filesystem is None:
                return "/" + text[len(_root_of(text)) :].strip("/")
            return FileSystem._strip_protocol(filesystem, text)

        return strip


class HadoopFileSystem(FileSystem):
    protocol = "hdfs"
    _strip_protocol = _StripProtocol()

    def __init__(self, host: str = "default", port: int = 0, **options: Any) -> None:
        super().__init__(_plain(f"hdfs://{host}:{port}" if port else f"hdfs://{host}"), **options)

    @staticmethod
    def _get_kwargs_from_urls(url: str) -> dict[str, str]:
        parts = _PYARROWS_PARTS.search(_spelled_out(url))
        found = {"host": _root_of(_plain(url)).removeprefix("hdfs://"), "user": parts and parts[1]}
        return {name: value for name, value in found.items() if value}

    def ls(self, path: Path, detail: bool = False, **kwargs: Any) -> list[Any]:
        """Paths, even if it was given a URL."""
        return super().ls(self._strip_protocol(path), detail, **kwargs)
