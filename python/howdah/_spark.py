"""Lends the caller's SparkContext to a run."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import sys
from collections.abc import Iterator, Mapping
from typing import Any

VARIABLE = "HOWDAH_SPARK_SESSION"  # see src/engine/spark/spark.h


def _is_our_user(link: socket.socket) -> bool:
    _, user, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())


def _attend(sc: Any, door: socket.socket, gives_slots_back: bool) -> None:
    from howdah import _spark_driver

    with contextlib.suppress(OSError):  # the door was shut, since the job was refused
        while not _is_our_user(link := door.accept()[0]):
            link.close()
        _spark_driver.serve(sc, link, gives_slots_back)


@contextlib.contextmanager
def lend(sc: Any, *, gives_slots_back: bool = False) -> Iterator[dict[str, str]]:
    """The variables for a client that is started meanwhile. A thread serves its run to the end.

    With gives_slots_back, Spark's tasks end once they have started the agents.
    """
    import pyspark

    name = f"howdah-spark-{os.urandom(12).hex()}"
    with socket.socket(socket.AF_UNIX) as door:
        door.settimeout(None)
        door.bind(f"\0{name}")
        door.listen()
        # This kind of thread keeps the caller's scheduler pool.
        pyspark.InheritableThread(_attend, args=(sc, door, gives_slots_back), daemon=True).start()
        try:
            yield {VARIABLE: name}
        finally:
            door.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def offer_session(variables: Mapping[str, str]) -> Iterator[Mapping[str, str]]:
    """Adds those that lend the active context, if there is one and none is lent yet."""
    context = getattr(sys.modules.get("pyspark"), "SparkContext", None)
    if VARIABLE in variables or not (sc := getattr(context, "_active_spark_context", None)):
        yield variables
        return
    with lend(sc) as more:
        yield {**variables, **more}
