"""A cluster's folder and its daemons, which outlive the command that started them."""

import contextlib
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ["HOWDAH_DEV_CACHE"])
START_SECONDS = 180

Command = Sequence[str | Path]


class ClusterError(Exception):
    pass


def birth(pid: int) -> str | None:
    """When a live process started, which tells it from a later one with the same id."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields[19]


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.file = folder / "state.json"
        state = json.loads(self.file.read_text()) if self.file.exists() else {}
        self.daemons: dict[str, tuple[int, str | None]] = state.get("daemons", {})
        # What a shell needs to use the cluster. Set last, so it also says that the start ended.
        self.env: dict[str, str] = state.get("env", {})
        self.ports: set[int] = set()

    def save(self) -> None:
        self.file.write_text(json.dumps({"daemons": self.daemons, "env": self.env}, indent=2))

    def dead_daemons(self) -> list[str]:
        return [name for name, (pid, born) in self.daemons.items() if birth(pid) != born]

    def is_up(self) -> bool:
        return bool(self.env) and not self.dead_daemons()

    def free_port(self) -> int:
        """Below the range that the kernel gives to clients, so that none takes it meanwhile."""
        while True:
            port = random.randrange(20000, 32000)
            with socket.socket() as probe, contextlib.suppress(OSError):
                probe.bind(("127.0.0.1", port))
                if port not in self.ports:
                    self.ports.add(port)
                    return port

    def spawn(self, name: str, command: Command, env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        with (self.folder / f"{name}.log").open("ab") as log:
            return subprocess.Popen(
                command,
                # Not the caller's variables, which may describe another cluster.
                env={"PATH": f"{os.environ['PATH']}:/usr/sbin", "LC_ALL": "C.UTF-8", **env},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def failure(self, name: str, what: str) -> ClusterError:
        lines = (self.folder / f"{name}.log").read_text(errors="replace").splitlines()
        return ClusterError("\n".join([f"{name} {what}. Its log ends:", *lines[-30:]]))

    def run(self, name: str, command: Command, env: Mapping[str, str] | None = None) -> None:
        """Runs one step of the set-up to its end."""
        if self.spawn(name, command, env or {}).wait(START_SECONDS) != 0:
            raise self.failure(name, "failed")

    def start(self, name: str, command: Command, env: Mapping[str, str] | None = None) -> None:
        pid = self.spawn(name, command, env or {}).pid
        self.daemons[name] = (pid, birth(pid) or "already ended")
        self.save()

    def wait_until(self, name: str, ready: Callable[[], bool]) -> None:
        """The condition may raise OSError while the daemon does not answer yet."""
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            if dead := self.dead_daemons():
                raise self.failure(dead[0], "ended")
            with contextlib.suppress(OSError):
                if ready():
                    return
            time.sleep(0.1)
        raise self.failure(name, f"was not ready after {START_SECONDS} s")

    def destroy(self) -> None:
        """The data goes too, so the daemons need no time to save it."""
        for pid, born in self.daemons.values():
            with contextlib.suppress(ProcessLookupError):
                if birth(pid) == born:
                    os.killpg(pid, signal.SIGKILL)
        while len(self.dead_daemons()) < len(self.daemons):
            time.sleep(0.02)
        self.daemons, self.env = {}, {}
        if self.folder.exists():
            shutil.rmtree(self.folder)
