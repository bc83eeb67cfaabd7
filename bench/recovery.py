"""What a fault costs a real PyTorch job, and what a trial costs a sweep.

./dev bench recovery [restart] [sweep] [goodput] [yarn] [--kills N] [--trials N] [--seconds N]
"""

import argparse
import contextlib
import os
import random
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psutil
from measure import HOWDAH, cluster, print_machine, print_table, tools, verdict

SCRIPTS = Path(__file__).with_suffix("")
# What the bare fork server imports for each job.
JOBS = {
    "ddp": ["torch", "torch._dynamo"],
    "trainer": ["torch._dynamo", "transformers.trainer", "transformers.models.gpt2.modeling_gpt2"],
}
KILL_EVERY_S = 15
# The targets: how many times as long as Howdah each of these is to take.
LEAST_RATIOS = {
    "torchrun": 20,
    "a bare fork server": 1 / 3,
    "Howdah without": 5,
    "a shell loop": 10,
}
MOST_SLOWDOWN = 1.03  # of the run that is killed again and again
# Some of Ray's servers listen on every address, so it gets a network that has only loopback.
OWN_NETWORK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
STEPS_A_SECOND = 75  # of ddp.py, roughly


class Job:
    """A launcher that is running two ranks."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], folder: Path) -> None:
        self._output = Path(tempfile.mkdtemp(dir=folder), "output")
        env = {**env, "HOWDAH_CHECKPOINT_DIR": str(self._output.parent)}
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                command, env=env, cwd=folder / "project", stdout=output, stderr=output
            )

    def output(self) -> str:
        return self._output.read_text()

    def first_steps(self, attempt: int) -> list[tuple[int, float]]:
        """The pid of each rank of that attempt, and when its first step was done."""
        deadline = time.monotonic() + 300
        while (
            len(found := re.findall(r"first step (\d+) (\S+)\n", self.output())) < 2 * attempt + 2
        ):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"attempt {attempt} took no step:\n{self.output()[-3000:]}")
            time.sleep(0.2)
        return [(int(pid), float(at)) for pid, at in found[2 * attempt : 2 * attempt + 2]]


@contextlib.contextmanager
def running(command: Sequence[str], env: Mapping[str, str], folder: Path) -> Iterator[Job]:
    job = Job(command, env, folder)
    try:
        yield job
    finally:
        if job.process.poll() is None:
            family = psutil.Process(job.process.pid).children(recursive=True)
            job.process.terminate()
            job.process.wait()
            for one in family:
                with contextlib.suppress(psutil.Error):
                    one.kill()


def times_to_next_step(
    job: Job, kills: int, first_pause_s: float, loses_slot: bool = False
) -> list[float]:
    """From each SIGKILL of a rank, or of its agent, until both ranks have finished a step again."""
    times = []
    for attempt in range(kills):
        victim = job.first_steps(attempt)[attempt % 2][0]
        victim = psutil.Process(victim).ppid() if loses_slot else victim
        time.sleep(3 if attempt and not loses_slot else first_pause_s)
        killed = time.time()
        os.kill(victim, signal.SIGKILL)
        times.append(max(at for _, at in job.first_steps(attempt + 1)) - killed)
    return times


def print_times(title: str, times: Mapping[str, Sequence[float]]) -> None:
    """Each launcher's median, its ratio to the first launcher's, and any target for that."""
    ours, rows = statistics.median(next(iter(times.values()))), []
    for launcher, samples in times.items():
        ratio = statistics.median(samples) / ours
        least = LEAST_RATIOS.get(launcher)
        rows.append(
            [launcher, f"{statistics.median(samples):.3f} s", f"{ratio:.2f}x"]
            + [f"at least {least:.3g}x: {verdict(ratio >= least)}" if least else ""]
            + [" ".join(f"{one:.3f}" for one in samples)]
        )
    print_table([title, "median", "against Howdah", "target", "each, in order"], rows)


def restart(options: argparse.Namespace, env: dict[str, str], folder: Path) -> None:
    for name in options.jobs.split(","):
        script, howdah = f"{name}.py", [HOWDAH, "run", "-n", "2", "--restarts", "100"]
        # With the store of its rendezvous, restarted ranks may find old addresses and hang.
        torchrun = ["env", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1"]
        torchrun += ["python", "-m", "torch.distributed.run", "--nproc-per-node=2"]
        torchrun += ["--max-restarts=100", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
        launchers = {
            "Howdah": [*howdah, script],
            "Howdah with --no-preload": [*howdah, "--no-preload", script],
            "torchrun": [*torchrun, "--local-addr=127.0.0.1", script],
            "a bare fork server": ["python", "fork_server.py", script, *JOBS[name]],
            "Ray Train": [*OWN_NETWORK, f"{tools('ray')}/bin/python", "ray_train.py", script],
        }
        times = {}
        for launcher, command in launchers.items():
            with running(command, env, folder) as job:
                pause_s = KILL_EVERY_S if launcher == "Howdah" else 3
                times[launcher] = times_to_next_step(job, options.kills, pause_s)
            print(launcher, *(f"{one:.3f}" for one in times[launcher]), file=sys.stderr)
        print_times(name, times)


def yarn(options: argparse.Namespace, env: dict[str, str], folder: Path) -> None:
    howdah = [HOWDAH, "run", "--on", "yarn", "-n", "2", "--restarts", "100", "--memory", "1g"]
    howdah += ["--pyenv", str(tools("torch")), "--code", "."]
    cases = {
        "a lost container": {"Howdah with a spare": ["--spares", "1"], "Howdah without": []},
        "a killed rank": {"Howdah": [], "Howdah with --no-preload": ["--no-preload"]},
    }
    with cluster("yarn", folder / "cluster", {"HOWDAH_DEV_PACE": "hadoop"}) as yarn_env:
        yarn_env["HOWDAH_CACHE"] = env["HOWDAH_CACHE"]
        for case, launchers in cases.items():
            times, loses_slot = {}, case == "a lost container"
            for launcher, flags in launchers.items():
                with running([*howdah, *flags, "ddp.py"], yarn_env, folder) as job:
                    pause_s = 3 if "--no-preload" in flags else KILL_EVERY_S
                    times[launcher] = times_to_next_step(job, options.kills, pause_s, loses_slot)
            print_times(case, times)


def sweep(options: argparse.Namespace, env: dict[str, str], folder: Path) -> None:
    loop = f"for x in {{1..{options.trials}}}; do python trial.py $x; done"
    launchers = {
        "Howdah": [HOWDAH, "sweep", "--vary", f"x=1..{options.trials}", "trial.py", "{x}"],
        "a shell loop": ["bash", "-c", loop],
    }
    times, outputs = {}, {}
    for launcher, command in launchers.items():
        began = time.perf_counter()
        with running(command, env, folder) as job:
            job.process.wait()
        times[launcher], outputs[launcher] = [time.perf_counter() - began], job.output()
    outputs["Howdah"] = subprocess.check_output(
        [HOWDAH, "logs", "last"], env=env, text=True, stderr=subprocess.STDOUT
    )
    ours, theirs = (sorted(re.findall(r"loss \d+ \S+", text)) for text in outputs.values())
    if ours != theirs or len(ours) != options.trials:
        raise RuntimeError(f"the sweep's results differ from the loop's:\n{ours}\n{theirs}")
    print_times(f"{options.trials} trials", times)


def goodput(options: argparse.Namespace, env: dict[str, str], folder: Path) -> None:
    command = [HOWDAH, "run", "-n", "2", "--restarts", "1000", "ddp.py"]
    command += ["--steps", str(options.seconds * STEPS_A_SECOND)]
    rng, rows, times, weights = random.Random(0), [], [], set()
    for is_disturbed in (False, True):
        began, kills = time.perf_counter(), 0
        with running(command, env, folder) as job:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    job.process.wait(KILL_EVERY_S if is_disturbed else None)
                if job.process.returncode is not None or "weights" in job.output():
                    break
                os.kill(rng.choice(job.first_steps(kills))[0], signal.SIGKILL)
                kills += 1
            job.process.wait()
        times.append(time.perf_counter() - began)
        weights.add(re.findall(r"weights (\w+)", job.output())[0])
        rows.append([str(kills), f"{times[-1]:.1f} s", f"{times[-1] / times[0]:.3f}x"])
    if len(weights) != 1:
        raise RuntimeError("the disturbed run ended with other weights")
    print_table(["kills", "time to the same weights", "ratio"], rows)
    print(
        f"The target is at most {MOST_SLOWDOWN}x: {verdict(times[1] <= MOST_SLOWDOWN * times[0])}"
    )


def main() -> None:
    parts = {"restart": restart, "sweep": sweep, "goodput": goodput, "yarn": yarn}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="restart and sweep by default")
    parser.add_argument("--jobs", default=",".join(JOBS), help="for restart")
    parser.add_argument("--kills", type=int, default=5, help="for restart and yarn")
    parser.add_argument("--trials", type=int, default=50, help="for sweep")
    parser.add_argument("--seconds", type=int, default=300, help="for goodput")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown part: {', '.join(unknown)}")
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(SCRIPTS, f"{folder}/project")
        env = os.environ | {
            "PATH": f"{tools('trainers')}/bin:{os.environ['PATH']}",
            "HOWDAH_STORE": f"{folder}/store",
            "HOWDAH_CACHE": f"{folder}/cache",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
            "RAY_TMPDIR": folder,
        }
        for name in options.parts or ["restart", "sweep"]:
            parts[name](options, env, Path(folder))


if __name__ == "__main__":
    main()
