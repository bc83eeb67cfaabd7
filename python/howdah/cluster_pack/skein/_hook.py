"""Runs a function in a task with its output copied to a file, and then hands the file to a hook."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import tempfile
from collections.abc import Callable
from typing import IO


def _copy_output(child: int, targets: dict[int, int], log: IO[bytes]) -> int:
    """Until the child has ended, even if something that it started still holds the pipes."""
    status = None
    while targets:
        ready = select.select(list(targets), [], [], 0.2 if status is None else 0)[0]
        if status is not None and not ready:
            break
        for pipe in ready:
            if not (data := os.read(pipe, 1 << 16)):
                del targets[pipe]
            log.write(data)
            while data:
                data = data[os.write(targets[pipe], data) :]
        if status is None and (ended := os.waitpid(child, os.WNOHANG))[0]:
            status = ended[1]
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1] if status is None else status)


def with_log_hook(hook: Callable[[str], object], work: Callable[[], object]) -> object:
    """The work is done in a child, so that the hook also runs after a crash or a SIGTERM."""
    pipes = {fd: os.pipe() for fd in (1, 2)}
    child = os.fork()
    for fd, (reader, writer) in pipes.items():
        if not child:
            os.dup2(writer, fd)
            os.close(reader)
        os.close(writer)
    if not child:
        return work()
    signal.signal(signal.SIGTERM, lambda *_: None)  # the child gets its own
    with tempfile.NamedTemporaryFile(suffix=".log", buffering=0) as log:
        status = _copy_output(child, {reader: fd for fd, (reader, _) in pipes.items()}, log)
        try:
            hook(log.name)
        except Exception as error:
            if not status:
                raise
            print(f"howdah: process_logs failed too: {error!r}", file=sys.stderr)
    if status < 0:
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)
