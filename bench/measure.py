"""What the benchmarks share: the program, the peers' environments, servers, timing and tables."""

import contextlib
import os
import platform
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOWDAH = os.environ.get("HOWDAH_PROGRAM") or str(ROOT / "build" / "howdah")


def tools(name: str) -> Path:
    """The prefix of the environment that scripts/envs/NAME.* describes, installed if need be."""
    return Path(subprocess.check_output([ROOT / "dev", "tools", name], text=True).strip())


@contextlib.contextmanager
def cluster(name: str, folder: Path, options: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """All the variables for a client of a new `./dev cluster`, which is started with `options`."""
    own = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "HADOOP_"))}
    env = own | {"HOWDAH_DEV_CLUSTERS": str(folder), **options}
    env |= {"no_proxy": "*", "AWS_CONFIG_FILE": os.devnull}
    env["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull
    dev = [str(ROOT / "dev"), "cluster"]
    try:
        subprocess.run([*dev, "up", name], env=env, check=True)
        exports = subprocess.check_output([*dev, "env", name], env=env, text=True)
        yield env | dict(shlex.split(line)[1].split("=", 1) for line in exports.splitlines())
    finally:
        subprocess.run([*dev, "down"], env=env, check=True)


def wait_for(condition: Callable[[], object], pause: float, patience: float) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(pause)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(trials: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Takes the trials in turn, so that a change in the machine's load falls on all alike."""
    samples: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(rounds):
        for name, trial in trials.items():
            samples[name].append(trial())
    return {name: statistics.median(values) for name, values in samples.items()}


def print_machine() -> None:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.split(": ")[1] for line in lines if line.startswith("model name")]
    model = models[0] if models else platform.machine()
    cores = len(os.sched_getaffinity(0))
    print(f"{cores} cores of {model}, load average {os.getloadavg()[0]:.1f}\n")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")
    print(flush=True)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
