"""A rabit tracker or a ps-lite scheduler, for workers that the caller starts by itself."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any

from howdah import _program
from howdah._errors import Error, UsageError


def _print_lines(stream: IO[str]) -> None:
    for line in stream:
        print(line, end="", flush=True)


def _check(tracker: subprocess.Popen[str]) -> None:
    assert tracker.stderr
    said = tracker.stderr.read().strip().removeprefix("howdah: ")
    if status := tracker.wait():
        raise (UsageError if status == 2 else Error)(said or f"the tracker ended with {status}")


@contextlib.contextmanager
def _scheduler(command: str, variables: dict[str, Any]) -> Iterator[subprocess.Popen[bytes]]:
    env = os.environ | {name: str(value) for name, value in variables.items()}
    env["DMLC_ROLE"] = "scheduler"
    with subprocess.Popen(["bash", "-c", command], env=env, start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def submit(
    nworker: int,
    nserver: int,
    fun_submit: Callable[[int, int, dict[str, Any]], object],
    hostIP: str | None = "auto",
    pscmd: str | None = None,
) -> None:
    """Calls fun_submit(nworker, nserver, variables), and waits until the workers are done.

    Without servers they meet at a tracker here. With servers, pscmd is run here as the scheduler.
    """
    if nserver and not pscmd:
        raise UsageError("servers need a scheduler\nhint: give the workers' command as pscmd")
    with subprocess.Popen(
        [_program.path(), "tracker", "--", hostIP or "auto", str(nworker), str(nserver)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as tracker:
        assert tracker.stdout
        if not (first := tracker.stdout.readline()):
            _check(tracker)
        address, port = json.loads(first)
        prefix = "DMLC_PS_ROOT" if nserver else "DMLC_TRACKER"
        variables = {"DMLC_NUM_WORKER": nworker, "DMLC_NUM_SERVER": nserver}
        variables |= {f"{prefix}_URI": address, f"{prefix}_PORT": port}
        printer = threading.Thread(target=_print_lines, args=[tracker.stdout], daemon=True)
        printer.start()
        try:
            if nserver:
                with _scheduler(str(pscmd), variables) as scheduler:
                    fun_submit(nworker, nserver, variables)
                    if status := scheduler.wait():
                        raise Error(f"the scheduler ended with status {status}: {pscmd}")
            else:
                fun_submit(nworker, nserver, variables)
                _check(tracker)
        finally:
            tracker.terminate()  # a fork of the caller may hold its input open
            printer.join()
