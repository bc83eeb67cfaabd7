"""The rows that have reached a trainer, and the results that it owes for them."""

from __future__ import annotations

import collections
import pickle
import threading
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from typing import Any

from howdah._errors import UsageError
from howdah.tensorflowonspark import _wire

# Beyond this, feeders wait.
_MOST_BYTES = 16 << 20


class _Slice:
    def __init__(self, wants_results: bool, count: int, is_arrow: bool, data: bytes) -> None:
        self.count, self.is_arrow, self.data = count, is_arrow, data
        self.results: list[Any] | None = [] if wants_results else None
        self.rows: Any = None
        self.taken = 0

    def take(self, most: int) -> Any:
        """Decodes on the trainer's own thread, where a failure is the trainer's."""
        if self.rows is None and self.is_arrow:
            import pyarrow

            self.rows = pyarrow.ipc.open_stream(self.data).read_next_batch()
        elif self.rows is None:
            self.rows = pickle.loads(self.data)
        rows = self.rows[self.taken : self.taken + most]
        self.taken += len(rows)
        return rows


class Inbox:
    def __init__(self, on_close: Callable[[], None]) -> None:
        self._changed = threading.Condition()
        self._waiting: collections.deque[_Slice] = collections.deque()
        self._owed: collections.deque[_Slice] = collections.deque()
        self._bytes = 0
        self._has_ended = self._is_closed = False
        self._on_close = on_close

    def receive(self, link: Connection) -> None:
        """Serves one feeder."""
        while True:
            wants_results, count, is_arrow = link.recv()
            link.send(self._admit(_Slice(wants_results, count, is_arrow, link.recv_bytes())))

    def _admit(self, piece: _Slice) -> tuple[str, Any]:
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._bytes < _MOST_BYTES)
            if self._is_closed:
                return _wire.DONE, None
            self._waiting.append(piece)
            self._bytes += len(piece.data)
            self._changed.notify_all()
            if (results := piece.results) is None:
                return _wire.TAKEN, None
            self._changed.wait_for(lambda: self._is_closed or len(results) == piece.count)
            return (_wire.RESULTS, results) if len(results) == piece.count else (_wire.DONE, None)

    def take(self, wanted: int) -> tuple[list[Any], bool]:
        """Lists of rows, or Arrow batches; and whether the feed ended before there were enough."""
        parts: list[Any] = []
        is_inference = False
        with self._changed:
            while wanted:
                if not self._waiting and is_inference:
                    break  # its feeder sends no more until it has these rows' results
                self._changed.wait_for(lambda: self._waiting or self._has_ended)
                if not self._waiting:
                    return parts, True
                piece = self._waiting[0]
                is_inference = is_inference or piece.results is not None
                if piece.results is not None and not piece.taken:
                    self._owed.append(piece)
                parts.append(piece.take(wanted))
                wanted -= len(parts[-1])
                if piece.taken == piece.count:
                    self._bytes -= len(self._waiting.popleft().data)
                    self._changed.notify_all()
        return parts, False

    def give(self, results: Iterable[Any]) -> None:
        values = list(results)
        with self._changed:
            due = sum(piece.taken - len(piece.results or ()) for piece in self._owed)
            if len(values) > due and not self._is_closed:
                raise UsageError(
                    f"batch_results got {len(values)} results, and {due} rows are waiting for one\n"
                    "hint: give one result for each row of TFCluster.inference, in order"
                )
            while values and self._owed:
                piece = self._owed[0]
                assert piece.results is not None
                room = piece.count - len(piece.results)
                piece.results += values[:room]
                del values[:room]
                if len(piece.results) == piece.count:
                    self._owed.popleft()
                    self._changed.notify_all()

    def end(self) -> None:
        """No more will come."""
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def close(self) -> None:
        """No more is wanted."""
        self._on_close()
        with self._changed:
            self._has_ended = self._is_closed = True
            self._waiting.clear()
            self._changed.notify_all()
