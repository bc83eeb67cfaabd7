"""A `howdah board` that lives no longer than its caller."""

from __future__ import annotations

import importlib.util
import json
import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence

from howdah import _program
from howdah._context import _append, context
from howdah._errors import Error, from_program


def is_installed() -> bool:
    """A folder of events that is named tensorboard does not count."""
    return bool(getattr(importlib.util.find_spec("tensorboard"), "origin", None))


def address_in_run() -> str:
    """In a task of any kind: this node's address on its route to the others. Nothing is sent."""
    host, _, port = next(iter(context().cluster.values()))[0].rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as asker:
        asker.connect((host.strip("[]"), int(port)))
        return str(asker.getsockname()[0])


class Board:
    """Serves a folder, which need not exist yet, until the thread that made this has ended.

    `options` are the command's, with _ for -, and `flags` are TensorBoard's own.
    """

    def __init__(
        self,
        folder: str,
        flags: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
        **options: object,
    ) -> None:
        options["python"] = options.get("python") or sys.executable
        words = [f"--{key.replace('_', '-')}={value}" for key, value in options.items() if value]
        words += [f"--flag={flag}" for flag in flags]
        place = folder if "://" in folder else os.path.abspath(folder)
        ours, theirs = os.pipe()
        self._news = open(ours, "rb")  # noqa: SIM115 (stop closes it)
        with open(theirs, "wb", 0):
            self.process = subprocess.Popen(
                [_program.path(), "board", "--wait", *words, "--", place],
                stdin=subprocess.DEVNULL,
                env={**os.environ, **(variables or {}), "HOWDAH_CALLER_FD": str(theirs)},
                pass_fds=[theirs],
                start_new_session=True,  # Ctrl-C is for the caller
            )
        try:
            self.url = self._listen()
            if not self.url:
                raise Error(f"`howdah board` ended with status {self.process.wait()}")
        except BaseException:
            self.stop()
            raise

    def _listen(self) -> str:
        """Returns the URL when that comes, or "" at the end."""
        for news in map(json.loads, self._news):
            if "error" in news:
                raise from_program(news["error"])
            if "url" in news:
                return str(news["url"])
            print(f"howdah: {news['warning']}", file=sys.stderr)
        return ""

    def announce(self) -> None:
        """In a task: has the run print the URL, and keep it in an endpoint file. Printing it here
        would put the token in a log that the cluster may show to others."""
        _append({"tensorboard": self.url})

    def wait(self) -> None:
        """Until it is stopped or fails. An interrupt stops it."""
        try:
            self._listen()
        finally:
            self.stop()

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()
        self._news.close()
