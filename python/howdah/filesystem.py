"""Local disk, HDFS, S3 and the web as an fsspec filesystem, with no JVM.

The program carries this module and those that it needs, and tasks load them under another package's
name (src/agent/fsspec_hooks.py). So their imports are relative.
"""

from __future__ import annotations

import contextlib
import errno
import os
import posixpath
import re
import shutil
import stat
import tempfile
from datetime import datetime, timezone
from glob import has_magic
from typing import Any, Union
from urllib.parse import unquote_to_bytes

from fsspec import AbstractFileSystem
from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.utils import isfilelike

from . import _server
from ._errors import UsageError
from ._files import Reader, TextWriter, Writer

__all__ = ["FileSystem", "resolve_filesystem_and_path"]

Path = Union[str, "os.PathLike[str]"]

_SCHEME = "[A-Za-z][A-Za-z0-9+.-]*"
_ROOT = re.compile(f"{_SCHEME}://[^/]*")

# Options of s3fs and of pyarrow's HDFS, and the variables that say the same to the program.
_VARIABLES = {
    "key": "AWS_ACCESS_KEY_ID",
    "secret": "AWS_SECRET_ACCESS_KEY",
    "token": "AWS_SESSION_TOKEN",
    "profile": "AWS_PROFILE",
    "endpoint_url": "AWS_ENDPOINT_URL_S3",
    "region_name": "AWS_REGION",
    "user": "HADOOP_USER_NAME",
    "kerb_ticket": "KRB5CCNAME",
}


def _variables_of(options: dict[str, Any]) -> dict[str, str]:
    options = {**options.pop("client_kwargs", {}), **options}
    options.pop("use_ssl", None)  # as in botocore, an endpoint's own scheme decides
    if unknown := sorted(options.keys() - _VARIABLES.keys()):
        raise UsageError(
            f"unknown option of a filesystem: {', '.join(unknown)}\n"
            f"hint: the options are {', '.join(_VARIABLES)}"
        )
    given = {_VARIABLES[name]: str(value) for name, value in options.items() if value is not None}
    # The environment's keys would come before a profile, and its token belongs to no other keys.
    if "AWS_PROFILE" in given or "AWS_ACCESS_KEY_ID" in given:
        return {_VARIABLES[name]: "" for name in ("key", "secret", "token")} | given
    return given


def _spelled_out(path: Path) -> str:
    """Hadoop writes "hdfs:/path", and a file URL may name localhost."""
    text = re.sub(f"^({_SCHEME}):/(?!/)", r"\1:///", os.fspath(path))
    return re.sub("^file://localhost/", "file:///", text)


def _root_of(url: str) -> str:
    match = _ROOT.match(url)
    return match[0] if match else ""


def resolve_filesystem_and_path(uri: Path, **kwargs: Any) -> tuple[FileSystem, str]:
    """The filesystem that holds a URL or a local path, and the path within it."""
    text = _spelled_out(uri).removeprefix("file://")
    if not text:
        raise UsageError("the path is empty")
    root = _root_of(text)
    return FileSystem(root, **kwargs), text[len(root) :] or "/"


class FileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Everything under one root, such as "hdfs://" or "s3://bucket"; "" is this machine.

    Methods take a path or a whole URL. It may be pickled, and used from threads and after a fork.
    """

    root_marker = "/"
    cachable = False

    def __init__(self, root: str = "", **options: Any) -> None:
        super().__init__()
        self.root = root
        self.protocol = root.partition("://")[0] or "file"
        self._variables = _variables_of(options)

    @property
    def base_fs(self) -> FileSystem:
        """Itself. cluster-pack's filesystem wrapped another."""
        return self

    def close(self) -> None:
        """Ends the idle child processes. The next call starts another."""
        _server.close_idle()

    def __repr__(self) -> str:
        return f"howdah.filesystem.FileSystem({self.root!r})"

    def _strip_protocol(self, path: Any) -> Any:
        """A URL under another root stays whole, and so still leads where it says."""
        if isinstance(path, list):
            return [self._strip_protocol(one) for one in path]
        text = _spelled_out(path)
        if not self.root:
            text = text.removeprefix("file://")
        if (root := _root_of(text)) not in ("", self.root):
            return text.rstrip("/") if text.rstrip("/").startswith(root) else text
        if not self.root:
            return os.path.abspath(text)
        if text and not root and not text.startswith("/"):
            raise UsageError(
                f"{text} is relative, and {self.root} has no working directory\n"
                "hint: give a path that starts with a slash, or a whole URL"
            )
        return "/" + text[len(root) :].strip("/")

    def _parent(self, path: Path) -> str:
        return posixpath.dirname(str(self._strip_protocol(path)))

    def unstrip_protocol(self, name: Path) -> str:
        path: str = self._strip_protocol(name)
        return path if _root_of(path) else (self.root or "file://") + path

    def _url(self, path: Path) -> str:
        return self.unstrip_protocol(path).removeprefix("file://")

    def _ask(self, op: str, path: Path, other: str = "", **fields: Any) -> Any:
        return _server.request(op, self._url(path), other, variables=self._variables, **fields)

    @staticmethod
    def _describe(name: str, entry: dict[str, Any]) -> dict[str, Any]:
        return {
            "name": name,
            "type": "directory" if entry["is_dir"] else "file",
            "size": entry["size"],
            "mtime": entry["mtime_ms"] / 1000,
            "mode": entry["mode"] if entry["mode"] >= 0 else None,
            "islink": entry["is_link"],
        }

    def _stat(self, path: Path) -> dict[str, Any]:
        try:
            return dict(self._ask("stat", path))
        except NotADirectoryError as error:
            raise FileNotFoundError(errno.ENOENT, error.strerror) from None

    def info(self, path: Path, **kwargs: Any) -> dict[str, Any]:
        return self._describe(self._strip_protocol(path), self._stat(path))

    def _type(self, path: Path) -> str | None:
        """Unlike fsspec's own, this does not take a server's fault for a missing file."""
        try:
            return str(self.info(path)["type"])
        except FileNotFoundError:
            return None

    def exists(self, path: Path, **kwargs: Any) -> bool:
        return self._type(path) is not None

    def isdir(self, path: Path) -> bool:
        return self._type(path) == "directory"

    def isfile(self, path: Path) -> bool:
        return self._type(path) == "file"

    def modified(self, path: Path) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], timezone.utc)

    def ls(self, path: Path, detail: bool = False, **kwargs: Any) -> list[Any]:
        """Full paths; or URLs, if it was given one."""
        top = self._url(path) if _root_of(_spelled_out(path)) else self._strip_protocol(path)
        try:
            found = [
                self._describe(posixpath.join(top, os.fsdecode(unquote_to_bytes(e["name"]))), e)
                for e in self._ask("list", path)
            ]
        except NotADirectoryError:
            found = [self._describe(top, self._stat(path))]
        return found if detail else [entry["name"] for entry in found]

    def mkdir(self, path: Path, create_parents: bool = True, **kwargs: Any) -> None:
        """An existing directory is fine."""
        if not create_parents:
            self._stat(self._parent(path))
        self._ask("mkdir", path)

    def _refuse_existing(self, path: Path) -> None:
        if self.exists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), self._url(path))

    def makedirs(self, path: Path, exist_ok: bool = False) -> None:
        if not exist_ok:
            self._refuse_existing(path)
        self.mkdir(path)

    def rmdir(self, path: Path) -> None:
        if self._ask("list", path):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), self._url(path))
        self._ask("remove", path, recursive=True)

    def rm_file(self, path: Path) -> None:
        """Also removes an empty directory."""
        try:
            self._ask("remove", path)
        except IsADirectoryError:
            self.rmdir(path)

    def _is_pattern(self, path: Path) -> bool:
        """A name such as `run[1]` means the file that has it, if there is one."""
        return has_magic(os.fspath(path)) and not self.exists(path)

    def _expand(self, paths: Any) -> list[Any]:
        found: list[Any] = []
        for given in [paths] if isinstance(paths, (str, os.PathLike)) else paths:
            if not os.fspath(given):
                raise UsageError("the path is empty")
            found += self.expand_path(given) if self._is_pattern(given) else [given]
        return found

    def _is_real_directory(self, path: Path) -> bool:
        try:
            info = self.info(path)
        except FileNotFoundError:
            return False
        return info["type"] == "directory" and not info["islink"]

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        """Removes a link, and never what it leads to."""
        for one in reversed(self._expand(path)):
            if recursive and maxdepth is None:
                self._ask("remove", one, recursive=True)
                continue
            if recursive and maxdepth and self._is_real_directory(one):
                self.rm(self.ls(one), True, maxdepth - 1)
            self.rm_file(one)

    def _move_content(self, source: Path, target: Path) -> None:
        for child in self.ls(source):
            self._move(child, posixpath.join(target, posixpath.basename(child)))
        with contextlib.suppress(FileNotFoundError):  # on S3 it went with its last file
            self.rmdir(source)

    def _move(self, source: Path, target: Path) -> None:
        if not (self._is_real_directory(source) and self.isdir(target)):
            self._ask("rename", source, self._url(target))
        elif self._url(source) != self._url(target):
            self._move_content(source, target)

    def mv(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        **kwargs: Any,
    ) -> None:
        """Only renames. fsspec's own copies and removes, which loses a file that is moved onto
        itself, or a directory into itself."""
        if maxdepth is not None:
            raise UsageError("mv cannot move a part of a directory\nhint: leave out maxdepth")
        if isinstance(path2, list):
            if not isinstance(path1, list) or len(path1) != len(path2):
                raise UsageError("a list of targets needs as many sources")
            for source, target in zip(path1, path2):
                self._move(source, target)
            return
        sources = self._expand(path1)
        is_content = sources == [path1] and os.fspath(path1).endswith("/")
        goes_inside = sources != [path1] or os.fspath(path2).endswith("/") or self.isdir(path2)
        if is_content or not goes_inside:
            self._move(path1, path2)
        else:
            self.mkdir(path2)
            for source in sources:
                self._move(source, posixpath.join(path2, posixpath.basename(self._url(source))))

    def chmod(self, path: Path, mode: int) -> None:
        self._ask("chmod", path, mode=mode)

    def put_file(
        self,
        lpath: Path,
        rpath: Path,
        callback: Any = DEFAULT_CALLBACK,
        mode: str = "overwrite",
        **kwargs: Any,
    ) -> None:
        """Keeps the mode bits, where the filesystem has any."""
        status = os.stat(lpath)
        if stat.S_ISDIR(status.st_mode):
            self.mkdir(rpath)
            return
        if mode == "create":
            self._refuse_existing(rpath)
        callback.set_size(status.st_size)
        self._ask("put", rpath, os.path.abspath(lpath), mode=status.st_mode & 0o777)
        callback.relative_update(status.st_size)

    def put_content(self, folder: Path, target: Path) -> None:
        """Copies the files below a local folder. No name is taken for a pattern."""
        for parent, _, names in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                self.put_file(path, posixpath.join(target, os.path.relpath(path, folder)))

    def get_file(
        self,
        rpath: Path,
        lpath: Any = None,
        callback: Any = DEFAULT_CALLBACK,
        outfile: Any = None,
        **kwargs: Any,
    ) -> None:
        if outfile is not None or isfilelike(lpath):
            super().get_file(rpath, lpath, callback, outfile, **kwargs)
        elif (info := self.info(rpath))["type"] == "directory":
            os.makedirs(lpath, exist_ok=True)
        else:
            callback.set_size(info["size"])
            self._ask("get", rpath, os.path.abspath(lpath))
            callback.relative_update(info["size"])

    def cp_file(self, path1: Path, path2: Path, **kwargs: Any) -> None:
        if self.info(path1)["type"] == "directory":
            self.mkdir(path2)
            return
        with tempfile.TemporaryDirectory() as folder:
            self._ask("get", path1, f"{folder}/copy")
            self.put_file(f"{folder}/copy", path2)

    def pipe_file(self, path: Path, value: bytes, mode: str = "overwrite", **kwargs: Any) -> None:
        if mode == "create":
            self._refuse_existing(path)
        with self.open_whole(path) as file:
            file.write(value)

    def open_whole(self, path: Path) -> Writer:
        """Opens a file that appears whole when it is closed, or not at all; on local disk too."""
        return Writer(self._url(path), self._variables)

    def open(self, path: Path, mode: str = "rb", *args: Any, **kwargs: Any) -> Any:
        if "b" in mode or "r" in mode:
            return super().open(path, mode, *args, **kwargs)
        text = {key: kwargs.pop(key) for key in ("encoding", "errors", "newline") if key in kwargs}
        return TextWriter(super().open(path, mode.replace("t", "") + "b", *args, **kwargs), **text)

    def _open(self, path: str, mode: str = "rb", autocommit: bool = True, **kwargs: Any) -> Any:
        url = self._url(path)
        if not _root_of(url) and (autocommit or mode == "rb"):
            if "r" not in mode:
                os.makedirs(os.path.dirname(url), exist_ok=True)
            return open(url, mode)
        if mode == "rb":
            if (entry := self._stat(path))["is_dir"]:
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), url)
            if entry["size"] >= 0:
                return Reader(url, entry, self._variables)
            with tempfile.TemporaryDirectory() as folder:  # a web server need not tell the size
                self._ask("get", path, f"{folder}/copy")
                return open(f"{folder}/copy", "rb")
        if mode not in ("wb", "xb", "ab"):
            raise UsageError(f"cannot open {url} with mode {mode!r}\nhint: use r, w, x or a")
        if mode == "xb":
            self._refuse_existing(path)
        file = Writer(url, self._variables, autocommit)
        try:
            if mode == "ab" and self.exists(path):
                with self._open(path) as old:
                    shutil.copyfileobj(old, file, 32 << 20)
        except BaseException:
            file.discard()
            raise
        return file
