"""Starting and memory on YARN, beside skein and Hadoop's DistributedShell.

./dev bench yarn [--rounds N]
"""

import argparse
import contextlib
import json
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
from measure import HOWDAH, ROOT, cluster, print_machine, print_table, tools, verdict, wait_for

COUNT = 4
PATIENCE_SECONDS = 120
OURS, SKEIN, SHELL, FLOOR = "howdah", "skein", "DistributedShell", "floor"
CLUSTER = {
    "HOWDAH_DEV_PACE": "hadoop",
    "HOWDAH_DEV_SETTINGS": json.dumps({"yarn.node-labels.enabled": False}),
}
Samples = dict[tuple[str, str], list[float]]  # by launcher, and by what was measured


class Stage:
    """The cluster, and the one task that every launcher runs: it notes the time, and sleeps."""

    def __init__(self, env: dict[str, str], folder: Path) -> None:
        self.env, self.folder = env, folder
        self.nodes = Path(env["HOWDAH_TEST_CLUSTER"])
        self.marks, self.task, self.log = (folder / name for name in ("marks", "task", "log"))
        self.samples: Samples = defaultdict(list)
        self.random = random.Random(1)
        self.write_script(self.task, f"date +%s.%N >>{self.marks}\nexec sleep 600")
        # skein asks Hadoop's own script for the jars, and Maven has no such script.
        jars = (self.nodes / "hadoop-home/share/hadoop/common/lib").resolve()
        (self.shell_jar,) = jars.glob("*distributedshell*")
        classpath = ":".join(map(str, [env["HADOOP_CONF_DIR"], *sorted(jars.iterdir())]))
        self.write_script(folder / "yarn", f"echo {shlex.quote(classpath)}")
        env |= {"PATH": f"{folder}:{env['PATH']}", "SKEIN_CONFIG": str(folder / "skein")}
        env["JAVA_HOME"] = "/usr/lib/jvm/default-java"

    @staticmethod
    def write_script(path: Path, text: str) -> None:
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)

    def rest(self, path: str, body: object = None) -> Any:
        request = urllib.request.Request(
            f"{self.env['HOWDAH_TEST_YARN']}/ws/v1/cluster/{path}",
            None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json"},
            method="GET" if body is None else "PUT",
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    def in_containers(self) -> Iterator[tuple[psutil.Process, str]]:
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                env = process.environ()
                if env.get("LOCAL_DIRS", "").startswith(str(self.nodes)):
                    yield process, env.get("CONTAINER_ID", "")

    def weigh_master(self, name: str) -> None:
        """All in the first container, but for the shells that YARN starts it with."""
        own = [p for p, container in self.in_containers() if container.endswith("_000001")]
        sizes = [p.memory_info() for p in own if p.name() != "bash"]
        self.samples[name, "resident"].append(sum(s.rss for s in sizes) / 2**20)
        self.samples[name, "anonymous"].append(sum(s.rss - s.shared for s in sizes) / 2**20)

    def clear(self) -> None:
        apps = (self.rest("apps?states=ACCEPTED,RUNNING")["apps"] or {}).get("app", [])
        for app in apps:
            self.rest(f"apps/{app['id']}/state?user.name={app['user']}", {"state": "KILLED"})
        wait_for(lambda: not any(self.in_containers()), 0.05, PATIENCE_SECONDS)

    @contextlib.contextmanager
    def running(
        self, command: Sequence[object], env: Mapping[str, str] | None = None, talks: bool = False
    ) -> Iterator[subprocess.Popen[bytes]]:
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                env=self.env | dict(env or {}),
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if talks else log,
                stderr=log,
            )
        with process:
            try:
                yield process
            finally:
                with contextlib.suppress(psutil.Error):
                    for child in psutil.Process(process.pid).children(recursive=True):
                        child.kill()
                process.kill()

    def time_gang(self, start: Callable[[], object]) -> float:
        """From the call to the first line of the last task."""
        self.marks.write_text("")
        began = time.time()
        start()
        try:
            wait_for(lambda: self.marks.read_text().count("\n") >= COUNT, 0.05, PATIENCE_SECONDS)
        except TimeoutError:
            sys.exit(f"the gang did not start:\n{self.log.read_text()[-3000:]}")
        return float(self.marks.read_text().splitlines()[COUNT - 1]) - began

    def trial(self, name: str, kind: str, start: Callable[[contextlib.ExitStack], object]) -> None:
        # Otherwise each start would meet the nodes' heartbeats where the last one's end left them.
        time.sleep(self.random.random())
        with contextlib.ExitStack() as stack:
            self.samples[name, kind].append(self.time_gang(lambda: start(stack)))
            self.weigh_master(name)
            self.clear()
        print(f"{name}, {kind}: {self.samples[name, kind][-1]:.2f} s", file=sys.stderr)

    def launch(self, name: str, kind: str, command: Sequence[object], **env: str) -> None:
        self.trial(name, kind, lambda stack: stack.enter_context(self.running(command, env)))

    def howdah(self, kind: str) -> None:
        if kind != "warm":
            # YARN knows what it has cached by its URL, so the store is a new one too.
            name = f"cold-{time.time_ns()}"
            self.env["HOWDAH_STORE"] = f"hdfs:///{name}"
            self.env["HOWDAH_CACHE"] = str(self.folder / name)
        flags = f"--on yarn -n {COUNT} --memory 256m --pyenv none --code none"
        self.launch(OURS, kind, [HOWDAH, "run", *flags.split(), "--", self.task])

    def shell(self) -> None:
        client = "org.apache.hadoop.yarn.applications.distributedshell.Client"
        flags = f"-num_containers {COUNT} -container_memory 256 -master_memory 512".split()
        command = [self.env["HOWDAH_TEST_HADOOP"], client, "-jar", self.shell_jar, *flags]
        self.launch(SHELL, "cold", [*command, "-shell_command", self.task])
        self.samples[SHELL, "warm"] = self.samples[SHELL, "cold"]  # it keeps nothing between runs


def measure(stage: Stage, rounds: int) -> Samples:
    skein = [tools("skein") / "bin/python", ROOT / "bench/yarn_peer.py"]
    source = ROOT / "bench/yarn_floor.java"
    ideal = [stage.env["HOWDAH_TEST_HADOOP"], source, COUNT, stage.task, stage.folder]
    with stage.running(ideal) as floor, stage.running([*skein, "driver"], talks=True) as driver:
        assert floor.stdin and driver.stdout
        address, orders = driver.stdout.readline().decode().strip(), floor.stdin.fileno()

        def floor_trial(kind: str = "warm") -> None:
            stage.trial(FLOOR, kind, lambda _: os.write(orders, b"\n"))

        # The daemons load and compile their code as it is first used.
        floor_trial("warming up")
        stage.launch(SKEIN, "warming up", [*skein, COUNT, stage.task, address])
        stage.howdah("warming up")
        for _ in range(rounds):
            stage.howdah("cold")
            floor_trial()
            stage.launch(SKEIN, "cold", [*skein, COUNT, stage.task])
            stage.howdah("warm")
            stage.launch(SKEIN, "warm", [*skein, COUNT, stage.task, address])
            floor_trial()
            stage.shell()
    return stage.samples


def report(samples: Samples) -> None:
    mean = {key: statistics.mean(values) for key, values in samples.items()}
    floor, peers = mean[FLOOR, "warm"], (SKEIN, SHELL)

    def shown(name: str, kind: str) -> str:
        values = samples[name, kind]
        return f"{mean[name, kind]:.2f} s ({min(values):.1f} to {max(values):.1f})"

    rows = [
        [name, shown(name, "cold"), shown(name, "warm")]
        + [f"{mean[name, kind]:.1f} MiB" for kind in ("resident", "anonymous")]
        for name in (OURS, *peers)
    ]
    rows.append(["YARN's floor", "", shown(FLOOR, "warm"), "", ""])
    print_table(["", "start, cold", "start, warm", "resident", "anonymous"], rows)
    targets = []
    for kind in ("cold", "warm"):
        ours, best = mean[OURS, kind] - floor, min(mean[peer, kind] for peer in peers) - floor
        measured = f"{ours / best:.2f}x ({ours:.2f} s against {best:.2f} s)"
        title = f"time above the floor, {kind}, against the faster peer"
        targets.append([title, "at most 0.33x", measured, verdict(ours <= best / 3)])
    for peer in peers:
        share = mean[OURS, "resident"] / mean[peer, "resident"]
        title = f"resident memory, against {peer}"
        targets.append([title, "under 0.1x", f"{share:.3f}x", verdict(share < 0.1)])
    print_table(["", "target", "measured", ""], targets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    install = "source scripts/setup.sh; need_packages default-jdk-headless"
    subprocess.run(["bash", "-c", install], cwd=ROOT, check=True)
    tools("skein")
    print_machine()
    with tempfile.TemporaryDirectory(prefix="howdah-bench-") as name:
        folder = Path(name)
        with cluster("yarn", folder / "clusters", CLUSTER) as env:
            report(measure(Stage(env, folder), rounds))


if __name__ == "__main__":
    main()
