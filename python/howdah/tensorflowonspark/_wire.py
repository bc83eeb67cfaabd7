"""Connections among the driver, the feeders and the trainers. Executors get this by value.

Both ends prove that they know the cluster's key before anything is unpickled. A feeder sends a
trainer slices, as (wants_results, count, is_arrow) and then the bytes. The trainer answers each
with a pair: (TAKEN, None) once it has room, or (RESULTS, values), or (DONE, None) if it has stopped
reading.
"""

from __future__ import annotations

import socket
import threading
from collections.abc import Callable
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge

TAKEN, RESULTS, DONE = "taken", "results", "done"
Address = tuple[str, int]

_CONNECT_SECONDS = 30


def _wrap(link: socket.socket) -> Connection:
    link.settimeout(None)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return Connection(link.detach())


def connect(address: Address, key: bytes, timeout: float) -> Connection:
    link = _wrap(socket.create_connection(address, _CONNECT_SECONDS))
    if not link.poll(timeout):
        raise TimeoutError(f"{address[0]}:{address[1]} has not answered for {timeout} s")
    answer_challenge(link, key)
    deliver_challenge(link, key)
    return link


class Server:
    """Calls `handle` on a thread of its own for each connection from one who knows the key."""

    def __init__(self, host: str, key: bytes, handle: Callable[[Connection], None]) -> None:
        family, *_, where = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        self._door = socket.create_server(where, family=family, backlog=1024)
        self._door.settimeout(None)
        self._key, self._handle = key, handle
        self.address: Address = self._door.getsockname()[:2]
        threading.Thread(target=self._admit, daemon=True).start()

    def _admit(self) -> None:
        with self._door:
            while True:
                try:
                    link = _wrap(self._door.accept()[0])
                except ConnectionError:
                    continue
                except OSError:
                    return
                threading.Thread(target=self._serve, args=(link,), daemon=True).start()

    def _serve(self, link: Connection) -> None:
        with link:
            try:
                deliver_challenge(link, self._key)
                answer_challenge(link, self._key)
                self._handle(link)
            except (AuthenticationError, EOFError, OSError):
                return  # whoever it was has gone, or never belonged

    def close(self) -> None:
        self._door.shutdown(socket.SHUT_RDWR)
