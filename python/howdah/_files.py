"""Open files on a remote filesystem."""

from __future__ import annotations

import io
import os
import tempfile
from collections.abc import Mapping
from types import TracebackType
from typing import Any

from . import _server

_BUFFER = 64 << 10
_LEAST_WINDOW = 256 << 10
_MOST_WINDOW = 32 << 20


class _RawReader(io.RawIOBase):
    """Reads ahead by as much as has been read in sequence, so a scan takes few requests and a
    look at a footer or a column wastes little."""

    def __init__(self, url: str, entry: dict[str, Any], variables: Mapping[str, str]) -> None:
        self.name = url
        self.mode = "rb"
        self.size: int = entry["size"]
        self._options = {"size": self.size, "version": entry["version"], "variables": variables}
        self._position = 0
        self._room = bytearray()  # kept, since fresh pages cost more than the copy into them
        self._window = memoryview(self._room)
        self._window_start = 0
        self._streak_start = self._streak_end = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise ValueError(f"negative position in {self.name}: {position}")
        self._position = position
        return position

    def _fetch(self, into: memoryview, window_size: int) -> None:
        """Fills `into`, and then the window with the bytes that follow."""
        self._window = self._window[:0]
        if window_size > len(self._room):
            self._room = bytearray(window_size)
        window = memoryview(self._room)[:window_size]
        filled = 0

        def receive(stream: io.BufferedReader, size: int) -> None:
            nonlocal filled
            end = filled + size
            filled += stream.readinto(into[filled:end])
            if end > len(into):
                filled += stream.readinto(window[filled - len(into) : end - len(into)])

        where = {"offset": self._position, "length": len(into) + window_size}
        _server.request("read", self.name, receive=receive, **where, **self._options)  # type: ignore[arg-type]
        if filled < len(into) + window_size:
            raise OSError(f"{self.name} has become shorter since it was opened")
        self._window, self._window_start = window, self._position + len(into)
        self._streak_end = self._position + filled

    def readinto(self, buffer: Any) -> int:
        left = max(self.size - self._position, 0)
        into = memoryview(buffer).cast("B")[:left]
        if into and not 0 <= self._position - self._window_start < len(self._window):
            if not 0 <= self._position - self._streak_end <= _LEAST_WINDOW:
                self._streak_start = self._position
            ahead = min(max(self._position - self._streak_start, _LEAST_WINDOW), _MOST_WINDOW)
            if len(into) >= ahead:
                # The buffer above us asks for the odd end of a large read in a call of its own.
                self._fetch(into, min(_BUFFER, left - len(into)))
                self._position += len(into)
                return len(into)
            self._fetch(into[:0], min(ahead, left))
        part = self._window[self._position - self._window_start :][: len(into)]
        into[: len(part)] = part
        self._position += len(part)
        return len(part)

    def readall(self) -> bytes:
        start, self._position = self._position, max(self._position, self.size)
        if start >= self.size:
            return b""
        return _server.load(self.name, offset=start, length=self.size - start, **self._options)


class Reader(io.BufferedReader):
    """One version of a file. If that is replaced, the next request fails with ESTALE."""

    def __init__(self, url: str, entry: dict[str, Any], variables: Mapping[str, str]) -> None:
        super().__init__(_RawReader(url, entry, variables), _BUFFER)
        self.size: int = entry["size"]


class Writer(io.BufferedWriter):
    """Collects the content in a temporary file, so that a failed upload can be sent again. The
    file appears whole on close, and not at all if an exception ends its `with` block."""

    def __init__(self, url: str, variables: Mapping[str, str], autocommit: bool = True) -> None:
        self._url = url
        self._variables = variables
        self._owner = os.getpid()
        self._autocommit = autocommit
        self._spool = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by discard)
        super().__init__(io.FileIO(self._spool.fileno(), "w", closefd=False), 1 << 20)

    def write(self, data: Any) -> int:
        """Also takes text, as cluster-pack's files did."""
        return super().write(data.encode() if isinstance(data, str) else data)

    def discard(self) -> None:
        self.raw.close()
        self._spool.close()

    def commit(self) -> None:
        try:
            super().close()
            if not self._spool.closed:
                source = _server.path_of(self._spool)
                _server.request("put", self._url, source, variables=self._variables)
        finally:
            self.discard()

    def close(self) -> None:
        if self.closed or not hasattr(self, "_spool"):
            return
        if os.getpid() != self._owner:
            self.discard()
        elif self._autocommit:
            self.commit()
        else:
            super().close()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error:
            self.discard()
        self.close()


class TextWriter(io.TextIOWrapper):
    """Keeps a Writer's promise about exceptions."""

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error and isinstance(self.buffer, Writer):
            self.buffer.discard()
        self.close()
