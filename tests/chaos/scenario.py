"""One run and its fault, drawn from a seed. It is the first process of namespaces of its own, so
any other process that is left in them is an orphan."""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

import checks
import psutil
from faults import FAULTS
from forwarder import Forwarder
from hosts import Hosts
from network import LAYOUTS, Network, run
from savers import STYLES

# Longer than any of Howdah's limits that a fault here can run into.
PATIENCE = 240


class Plan:
    """Consecutive seeds go through all the faults in turn."""

    def __init__(self, seed):
        draw = random.Random(seed)
        self.seed, self.name = seed, list(FAULTS)[seed % len(FAULTS)]
        self.fault = FAULTS[self.name]
        self.layout = LAYOUTS[seed % len(LAYOUTS)]
        self.size = draw.randint(2, 4)
        self.victim = draw.randrange(self.size)
        self.restarts = draw.randint(0, 1)
        self.on_s3 = draw.random() < 0.4 or self.fault.needs_s3
        self.seconds = draw.uniform(0.2, 8)
        self.delay = draw.uniform(0, 0.5)
        # One that has a cause must meet a running task, or the right cause would be in doubt.
        anytime = not self.fault.cause and self.name not in ("full-node", "overlap-coordinator")
        self.when = draw.choice(["start", "middle", "end"]) if anytime else "middle"
        # A script that cannot write fails by itself.
        self.style = None if "full" in self.name else draw.choice([*STYLES, None])
        if self.fault.resizes:  # the savers check for a shard of each rank of a fixed gang
            self.style = None
        self.place = draw.choice(["out", "$HOWDAH_CHECKPOINT_DIR"]) if self.on_s3 else "out"
        self.steps_before = draw.randint(3, 8) if self.style else 3
        self.delay *= 2 if self.style else 1

    def __str__(self):
        store = "S3" if self.on_s3 else "disk"
        return (
            f"seed {self.seed}: {self.name} at the {self.when}; victim {self.victim} of "
            f"{self.size}, {self.layout}, store on {store}, --restarts {self.restarts}, "
            f"saving {self.style} in {self.place}"
        )


class Run(Plan):
    def __init__(self, seed, program, folder):
        super().__init__(seed)
        self.program, self.folder = program, folder
        self.node, self.orders = f"node{self.victim}", folder / "orders"
        self.orders.mkdir()
        nodes = ["head", "spare", *(f"node{i}" for i in range(self.size + 1))]
        self.network = Network(self.layout, nodes, folder)
        env = os.environ | {"HOWDAH_CACHE": str(folder / "cache")}
        self.node_disk = self.small_disk(folder / "cluster" / self.node)
        self.head_disk = self.small_disk(folder / ("cluster/head" if self.on_s3 else "store"))
        if self.on_s3:
            family = socket.AF_INET6 if ":" in self.network.switch else socket.AF_INET
            self.store_link = Forwarder(
                (family, (self.network.switch, 9000)), (socket.AF_UNIX, env["CHAOS_S3"])
            )
            env["AWS_ENDPOINT_URL"] = f"http://{self.network.switch_in_url}:9000"
            env["HOWDAH_STORE"] = f"{env['HOWDAH_TEST_S3']}/{folder.parent.name}/{seed}"
        else:
            env["HOWDAH_STORE"] = str(self.head_disk)
        self.hosts = Hosts(
            program, folder / "cluster", env, self.network.switch_in_url, self.network.enter
        )
        self.handed_over, self.frozen = {}, []

    @staticmethod
    def small_disk(path):
        path.mkdir(parents=True)
        run("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", path)
        return path

    @staticmethod
    def may_be_gone():
        return contextlib.suppress(psutil.NoSuchProcess)

    def wait_for(self, condition, what, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, f"a hang: waited {seconds} s for {what}"
            time.sleep(0.2)
        return value

    def events(self, name):
        """Those that the coordinator has written so far."""
        journals = [path for path in self.head_disk.glob("**/events.jsonl") if path.is_file()]
        lines = [line for path in journals for line in path.read_text().split("\n")[:-1]]
        return [json.loads(line) for line in lines if line.startswith(f'{{"event":"{name}"')]

    def find(self, role):
        """The process that has the role, on the victim's node if every node has one; or None."""
        if role == "client":
            return psutil.Process(self.client.pid)
        on_head = role in ("coordinator", "uploader", "commit")
        place = f"{self.victim}-1"
        if self.fault.is_free:  # a spare may have been quicker than the victim's own slot
            place = [one["place"] for one in self.events("joined") if one["slot"] == self.victim][0]
        first = self.hosts.coordinators[:1] if on_head else [self.hosts.slots.get(place)]
        short = {"coordinator": "coord", "supervisor": "super", "uploader": "upload"}
        name = "python" if role == "task" else f"howdah-{short.get(role, role)}"
        for container in filter(None, first):
            top = psutil.Process(container.process.pid)
            for process in [top, *top.children(recursive=True)]:
                if process.name().startswith(name):
                    return process
        return None

    def signal(self, role, how):
        """At the run's end the process may be gone, and then nothing is done."""
        deadline = time.monotonic() + PATIENCE
        while True:
            with self.may_be_gone():  # any of the container's processes, while it is looked at
                if process := self.find(role):
                    getattr(process, how)()
                    return process
                assert self.when in ("start", "end"), f"there is no {role} to harm"
            if self.when == "end":
                return None
            assert time.monotonic() < deadline, f"there is no {role} to harm"
            time.sleep(0.02)

    def printed(self, attempt, index):
        ledger = self.orders / f"printed-{attempt}-{index}"
        return ledger.stat().st_size if ledger.exists() else 0

    def command(self, *words, **options):
        return subprocess.Popen([self.program, *map(str, words)], env=self.hosts.env, **options)

    def submit(self):
        size = f"{self.size - 1}:{self.size}" if self.fault.resizes else self.size
        flags = ["-n", size, "--restarts", self.restarts, "--grace", "2s", *self.fault.flags]
        flags += ["--env", f"CHAOS_SIZE={self.size}"]
        task = [Path(__file__).with_name("task.py"), self.orders]
        if self.style:  # with a file to put in it, each task has a working directory of its own
            flags += ["--file", task[0]]
            task += [self.style, self.place]
        with open(self.folder / "shown", "w") as shown:
            self.client = self.command(
                *["run", "--on", "hosts", *flags, *self.network.flags, "--python", sys.executable],
                *task,
                stdout=shown,
                cwd=self.orders,
            )

    def note_what_is_handed_over(self):
        """The lines that the coordinator has, in its spool or in the store."""
        for log in self.head_disk.glob("**/logs/0/worker-*.stdout"):
            self.handed_over[int(log.stem.split("-")[1])] = log.read_text().count("\n")

    def play(self):
        self.submit()
        self.wait_for(lambda: self.hosts.coordinators, "the submission")
        if self.when != "start":
            self.wait_for(
                lambda: self.printed(0, self.size - 1) >= self.steps_before, "the first steps"
            )
        if self.when == "end":
            (self.orders / "finish").touch()
        time.sleep(self.delay / (5 if self.when == "start" else 1))
        with contextlib.suppress(FileNotFoundError):
            self.note_what_is_handed_over()
        if self.fault.cause == "lost":
            (self.orders / "lost").touch()
        self.fault.inject(self)
        if self.fault.cause and not self.fault.is_free:
            self.wait_for(lambda: self.hosts.is_over or self.printed(1, 0), "the fault to be found")
        (self.orders / "finish").touch()
        self.wait_for(lambda: self.hosts.is_over, "the run's end")
        for process in self.frozen:
            process.resume()
        self.client.send_signal(psutil.signal.SIGCONT)
        self.wait_for(lambda: self.client.poll() is not None, "the client's exit")


def main(seed, program, folder):
    trial = Run(int(seed), program, Path(folder))
    with trial.hosts:
        try:
            trial.play()
            checks.check(trial)
        except AssertionError as failure:
            subprocess.run(["ps", "axf", "-o", "pid,stat,wchan,args"])
            for events in trial.head_disk.glob("**/events.jsonl"):
                print(events.read_text() if events.is_file() else "")
            sys.exit(f"FAILED: {failure}")


if __name__ == "__main__":
    main(*sys.argv[1:])
