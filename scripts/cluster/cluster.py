"""A cluster's folder and its daemons, which outlive the command that started them."""

import contextlib
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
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


def end(pid: int, born: str | None) -> None:
    """Kills a process, with its group if it leads one, and waits until it is gone."""
    while born and birth(pid) == born:
        for kill in (os.killpg, os.kill):
            with contextlib.suppress(ProcessLookupError):
                kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def remove_cgroup(top: Path) -> None:
    """Removes it and those below it, once the processes that were killed have left them."""
    deadline = time.monotonic() + START_SECONDS
    while top.exists():
        if time.monotonic() > deadline:
            raise ClusterError(f"{top} still has processes")
        for folder, _, _ in os.walk(top, topdown=False):
            with contextlib.suppress(OSError):
                Path(folder).rmdir()
        time.sleep(0.01)


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.file = folder / "state.json"
        state = json.loads(self.file.read_text()) if self.file.exists() else {}
        self.daemons: dict[str, tuple[int, str | None]] = state.get("daemons", {})
        # How each was started: its command, its variables, and a port that it opens when ready.
        self.recipes: dict[str, tuple[list[str], dict[str, str], int]] = state.get("recipes", {})
        # What a shell needs to use the cluster. Set last, so it also says that the start ended.
        self.env: dict[str, str] = state.get("env", {})
        self.ports: set[int] = set()

    def save(self) -> None:
        state = {"daemons": self.daemons, "recipes": self.recipes, "env": self.env}
        self.file.write_text(json.dumps(state, indent=2))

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

    def folder_for_anyone(self) -> Path:
        """One to give to another user, who cannot reach ours. It goes with the cluster."""
        path = Path(tempfile.mkdtemp(prefix="howdah-daemon-", dir="/tmp"))
        (self.folder / "outside").symlink_to(path)
        return path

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

    def start(
        self, name: str, command: Command, env: Mapping[str, str] | None = None, port: int = 0
    ) -> None:
        self.recipes[name] = (list(map(str, command)), dict(env or {}), port)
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

    def kill(self, name: str) -> None:
        """The cluster still counts as up. A NodeManager's containers go on running."""
        if name in self.daemons:
            end(*self.daemons.pop(name))
            self.save()

    def start_again(self, name: str) -> None:
        command, env, port = self.recipes[name]
        if name not in self.daemons or name in self.dead_daemons():
            self.start(name, command, env, port)
        self.wait_until(name, lambda: not port or listens(port))

    def containers(self) -> list[int]:
        """The processes that this cluster's NodeManagers started, which outlive them."""
        mark, found = b"\0LOCAL_DIRS=" + bytes(self.folder) + b"/", []
        for environ in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if mark in b"\0" + environ.read_bytes():
                    found.append(int(environ.parent.name))
        return found

    def destroy(self) -> None:
        """The data goes too, so the daemons need no time to save it."""
        for pid, born in self.daemons.values():
            end(pid, born)
        for pid in self.containers():
            end(pid, birth(pid))
        self.daemons, self.recipes, self.env = {}, {}, {}
        if (cgroups := self.folder / "cgroups").exists():
            for path in cgroups.read_text().splitlines():
                remove_cgroup(Path(path))
        if (outside := self.folder / "outside").is_dir():
            shutil.rmtree(outside.readlink())
        if self.folder.exists():
            # YARN and Howdah's cache leave folders that even their owner may not write.
            subprocess.run(["chmod", "-R", "u+rwX", self.folder], stderr=subprocess.DEVNULL)
            shutil.rmtree(self.folder)
