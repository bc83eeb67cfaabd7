"""Asks `howdah fs serve` (src/cli/commands/fs/serve.c) for operations on files. Needs no fsspec."""

from __future__ import annotations

import atexit
import contextlib
import errno
import fcntl
import io
import json
import os
import subprocess
from collections.abc import Callable, Mapping
from typing import IO, Any
from urllib.parse import quote

from . import _program
from ._errors import UsageError, words_of

_F_SETPIPE_SZ = 1031
_MOST_IDLE = 16

# Takes the next so many bytes of a read from the stream.
Receiver = Callable[[io.BufferedReader, int], object]


class _Server:
    """One child process. It answers one request at a time, and ends when its input closes."""

    def __init__(self, variables: dict[str, str]) -> None:
        self.variables = variables
        self.process = subprocess.Popen(
            [_program.path(), "fs", "serve"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=variables,
        )
        assert self.process.stdin and isinstance(self.process.stdout, io.FileIO)
        self.requests: IO[bytes] = self.process.stdin
        self.answers: io.BufferedReader[Any] = io.BufferedReader(self.process.stdout)
        _all.add(self)
        with contextlib.suppress(OSError):  # only a matter of speed
            fcntl.fcntl(self.answers, _F_SETPIPE_SZ, 1 << 20)

    def ask(self, request: bytes, receive: Receiver | None) -> dict[str, Any]:
        while request:
            request = request[self.requests.write(request) :]
        while (line := self.answers.readline())[:1].isdigit() and receive:
            receive(self.answers, int(line))
        if not line.endswith(b"\n"):
            raise OSError(errno.EIO, f"`howdah fs serve` ended with status {self.process.wait()}")
        return dict(json.loads(line))

    def disconnect(self) -> None:
        _all.discard(self)
        self.requests.close()
        self.answers.raw.close()  # not through the buffer, whose lock a lost thread may hold

    def close(self) -> None:
        self.disconnect()
        self.process.wait()


_all: set[_Server] = set()
_idle: list[_Server] = []


@atexit.register
def close_idle() -> None:
    with contextlib.suppress(IndexError):
        while True:
            _idle.pop().close()


def _forget_all() -> None:
    """A forked child starts servers of its own, and must not keep its parent's alive."""
    _idle.clear()
    for server in list(_all):
        server.process.returncode = 0  # not ours to wait for
        server.disconnect()


os.register_at_fork(after_in_child=_forget_all)


def _take(variables: dict[str, str]) -> _Server:
    """A server holds the credentials and settings of its start, so it serves only the same."""
    for server in reversed(_idle[:]):
        if server.variables == variables:
            with contextlib.suppress(ValueError):  # another thread was faster
                _idle.remove(server)
                if server.process.poll() is None:
                    return server
                server.close()
    return _Server(variables)


def _exception(error: dict[str, Any]) -> Exception:
    if error["cause"]:
        return OSError(error["cause"], words_of(error))
    return (UsageError if error["status"] == 2 else OSError)(words_of(error))


def _encode(url: str) -> str:
    return quote(os.fsencode(url if "://" in url or not url else os.path.abspath(url)))


def request(
    op: str,
    url: str = "",
    other: str = "",
    *,
    variables: Mapping[str, str] | None = None,
    receive: Receiver | None = None,
    **fields: object,
) -> Any:
    """May be called from any thread, and after a fork."""
    if "\0" in url + other:
        raise ValueError("embedded null byte")
    line = json.dumps({"op": op, "url": _encode(url), "other": _encode(other), **fields})
    server = _take({**os.environ, **(variables or {})})
    try:
        answer = server.ask(line.encode() + b"\n", receive)
    except BaseException:
        server.close()  # which cancels the operation, and waits until it has cleared up
        raise
    _idle.append(server)
    if len(_idle) > _MOST_IDLE:
        _idle.pop(0).close()
    if "error" in answer:
        raise _exception(answer["error"])
    return answer["result"]


def load(url: str, **options: Any) -> bytes:
    content = io.BytesIO()
    request("read", url, receive=lambda stream, size: content.write(stream.read(size)), **options)
    return content.getvalue()


def path_of(file: IO[Any]) -> str:
    """A path by which a child process can open a file that has no name."""
    return f"/proc/{os.getpid()}/fd/{file.fileno()}"
