"""Finds the `howdah` program, and runs its commands."""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import selectors
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import IO, Any, Literal, NamedTuple, TextIO

from ._errors import Error, from_program

Sink = Callable[[bytes], object]
Capture = Literal["stdout", "both", None]


class Outcome(NamedTuple):
    output: bytes  # if it was captured
    told: dict[str, Any]  # see src/client/caller.h


def path() -> str:
    """In a task, the agent's own program; otherwise the one that came with this package."""
    bundled = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "howdah")
    found = os.environ.get("HOWDAH_PROGRAM") or shutil.which(bundled) or shutil.which("howdah")
    if not found:
        raise Error(
            "the howdah program was not found\n"
            "hint: install the package with pip, or set HOWDAH_PROGRAM to the program's path"
        )
    return found


def _relay(stream: TextIO | None, own: TextIO | None) -> Sink | None:
    """Carries output to a stream that has replaced the process's own, as a notebook's has."""
    if stream is None or stream is own:
        if stream:
            stream.flush()
        return None
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(data: bytes) -> None:
        stream.write(decoder.decode(data))
        stream.flush()

    return write


def _pump(selector: selectors.BaseSelector, last: IO[bytes]) -> None:
    """Ends with the program's own pipe, since a process that it started may hold the others."""
    while events := selector.select(None if last in selector.get_map() else 0):
        for key, _ in events:
            if data := os.read(key.fd, 1 << 16):
                key.data(data)
            else:
                selector.unregister(key.fileobj)


def _follow(process: subprocess.Popen[bytes], sinks: Mapping[IO[bytes], Sink]) -> None:
    """Passes an interrupt on, and lets the program clear up before that is raised here."""
    interruption: BaseException | None = None
    with selectors.PollSelector() as selector:
        for pipe, sink in sinks.items():
            selector.register(pipe, selectors.EVENT_READ, sink)
        while process.returncode is None:
            try:
                _pump(selector, next(iter(sinks)))
                process.wait()
            except BaseException as error:
                if not interruption or isinstance(error, KeyboardInterrupt):
                    process.send_signal(signal.SIGINT)
                interruption = interruption or error
    if interruption:
        raise interruption


def call(
    *words: str,
    stdin: bytes = b"",
    capture: Capture = None,
    variables: Mapping[str, str] | None = None,
) -> Outcome:
    """Runs a command to its end. Unless it is captured, its output goes where print's does."""
    output, told = bytearray(), bytearray()
    to_stdout = output.extend if capture else _relay(sys.stdout, sys.__stdout__)
    merged = subprocess.STDOUT if capture == "both" else None
    to_stderr = None if merged else _relay(sys.stderr, sys.__stderr__)
    ours, theirs = os.pipe()
    with open(ours, "rb", 0) as news:
        with open(theirs, "wb", 0):
            process = subprocess.Popen(
                [path(), *words],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if to_stdout else None,
                stderr=subprocess.PIPE if to_stderr else merged,
                env={**os.environ, **(variables or {}), "HOWDAH_CALLER_FD": str(theirs)},
                pass_fds=[theirs],
                # Ctrl-C must reach it once: through us, or directly if Python tells another thread.
                start_new_session=threading.current_thread() is threading.main_thread(),
            )
        with process:
            assert process.stdin
            with contextlib.suppress(BrokenPipeError), process.stdin:  # it then says why
                while stdin:
                    stdin = stdin[process.stdin.write(stdin) :]
            sinks: dict[IO[bytes], Sink] = {news: told.extend}
            for pipe, sink in ((process.stdout, to_stdout), (process.stderr, to_stderr)):
                if pipe and sink:
                    sinks[pipe] = sink
            _follow(process, sinks)
    said = {key: value for line in told.splitlines() for key, value in json.loads(line).items()}
    if "error" in said:
        raise from_program(said["error"])
    # A command that follows a run exits with the run's status.
    if process.returncode and "run" not in said and words[0] != "attach":
        text = output.decode(errors="replace")
        raise Error(f"`howdah {words[0]}` ended with status {process.returncode}\n{text}".strip())
    return Outcome(bytes(output), said)
