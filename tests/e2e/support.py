"""Runs the program as a user would, and finds what it leaves behind."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]


@functools.cache
def tools(name):
    """The prefix of the environment that scripts/envs/NAME.* describes, installed if need be."""
    # A test's timeout is held meanwhile, since an installation may compile for minutes.
    timer = signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        return Path(subprocess.check_output([ROOT / "dev", "tools", name], text=True).strip())
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)


def wait_for(condition, seconds=30):
    """Returns the condition's first true value. The deadline only turns a hang into a failure."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, f"still false after {seconds} s: {condition}"
        time.sleep(min(0.01 + waited / 8, 2))  # a condition may cost as much as what it waits for
    return value


def assert_no_findings(reports):
    # A process that is killed during its leak check leaves a file with no finding.
    findings = [text for text in reports if "SUMMARY" in text or "runtime error" in text]
    assert not findings, "\n".join(findings)


class Howdah:
    def __init__(self, program, folder):
        self.program = program
        self.store = folder / "store"
        self.cache = folder / "cache"
        self.cwd = folder / "work"
        self.reports = folder / "sanitizer"
        self.cwd.mkdir()
        self.reports.mkdir()
        self.mark = uuid.uuid4().hex
        self.started = []
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.endswith("_NUM_THREADS")
            and not name.startswith(
                ("AWS_", "HADOOP_", "NO_COLOR", "HOWDAH_PROFILE", "HOWDAH_NOTIFY")
            )
        }
        self.env = inherited | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOWDAH_STORE": str(self.store),
            "HOWDAH_CACHE": str(self.cache),
            "HOWDAH_CONFIG": os.devnull,
            "XDG_STATE_HOME": str(folder / "state"),
            # Background processes have no stderr, so findings go to files that finish() reads.
            "ASAN_OPTIONS": f"log_path={self.reports}/asan",
            "UBSAN_OPTIONS": f"log_path={self.reports}/ubsan:print_stacktrace=1",
            "TEST_MARK": self.mark,
        }

    def start(self, *args, env=None, **options):
        """Starts the program. A value of None in env unsets that variable."""
        merged = {k: str(v) for k, v in (self.env | (env or {})).items() if v is not None}
        defaults = {
            "cwd": self.cwd,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
        }
        words = [arg if isinstance(arg, bytes) else str(arg) for arg in args]
        process = subprocess.Popen([self.program, *words], env=merged, **(defaults | options))
        self.started.append(process)
        return process

    def __call__(self, *args, status=0, input=None, timeout=120, **options):
        """Runs the program to its end and checks its status, unless that is None."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.start(*args, **options)
        stdout, stderr = process.communicate(input, timeout)
        assert status in (None, process.returncode), f"status {process.returncode}: {stderr}"
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def json(self, *args, **options):
        at = 1 if args[0] == "run" else len(args)  # what follows a program is the program's
        return json.loads(self(*args[:at], "--json", *args[at:], **options).stdout)

    def show(self, run="last"):
        return self.json("show", run)

    def write(self, name, text):
        """Writes a file in the working directory, without the text's indentation."""
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def processes(self, name=None, other_than=None):
        """The live processes that this test started, however they were re-parented."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                is_ours = process.environ().get("TEST_MARK") == self.mark
                if is_ours and name in (None, process.name()) and process.name() != other_than:
                    found.append(process)
        return found

    def finish(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        for process in self.started:
            process.kill()
            process.wait()
        assert_no_findings(path.read_text() for path in self.reports.iterdir())
