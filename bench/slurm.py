"""Running four tasks on Slurm, beside a bare sbatch with srun, and submitit.

./dev bench slurm [--rounds N]
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import HOWDAH, cluster, print_machine, print_table, tools, verdict, wait_for

COUNT = 4
PATIENCE_SECONDS = 120
OURS, BARE, SUBMITIT = "howdah", "sbatch and srun", "submitit"
# It is given the same command as the others, and asked for its results far more often than its own
# wait would, once a second.
SUBMITIT_CLIENT = """
import sys, time, submitit
folder, count, *command = sys.argv[1:]
executor = submitit.SlurmExecutor(folder)
executor.update_parameters(nodes=1, ntasks_per_node=int(count), time=5)
job = executor.submit(submitit.helpers.CommandFunction(command, verbose=False))
while not all(job.task(i).paths.result_pickle.exists() for i in range(int(count))):
    time.sleep(0.005)
"""


class Stage:
    """The cluster, and the one task that every launcher runs: it notes the time."""

    def __init__(self, env: dict[str, str], folder: Path) -> None:
        self.env = env | {"HOWDAH_STORE": str(folder / "store"), "TMPDIR": str(folder)}
        self.folder, self.marks, self.done = folder, folder / "marks", folder / "done"
        self.task = folder / "task"
        self.task.write_text(f"#!/bin/sh\ndate +%s.%N >>{self.marks}\n")
        self.task.chmod(0o755)
        self.python = tools("submitit") / "bin/python"

    def call(self, *words: str | Path) -> str:
        done = subprocess.run(
            words,
            env=self.env,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        if done.returncode:
            raise SystemExit(f"{words[0]} failed: {done.stderr}")
        return done.stdout

    def ours(self) -> None:
        self.call(HOWDAH, "run", "--on", "slurm", "-n", str(COUNT), self.task)

    def bare(self) -> None:
        """Not with `sbatch --wait`, which looks only every few seconds."""
        self.done.unlink(missing_ok=True)
        self.call("sbatch", "-n", str(COUNT), "--wrap", f"srun {self.task} && : >{self.done}")
        wait_for(self.done.exists, 0.005, PATIENCE_SECONDS)

    def submitit(self) -> None:
        self.call(self.python, "-c", SUBMITIT_CLIENT, self.folder / "logs", str(COUNT), self.task)

    def time(self, launch: Callable[[], None], phase: float) -> tuple[float, float]:
        """Seconds until the last task has started, and until the caller knows that all ended."""
        self.marks.write_text("")
        time.sleep((phase - time.time()) % 1)
        start = time.time()
        launch()
        end = time.time()
        # Also after the last launch: a job that outlives its cluster never ends.
        wait_for(lambda: not self.call("squeue", "--noheader"), 0.1, PATIENCE_SECONDS)
        marks = list(map(float, self.marks.read_text().split()))
        if len(marks) != COUNT:
            raise SystemExit(f"{len(marks)} tasks ran, not {COUNT}")
        return max(marks) - start, end - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    rounds = parser.parse_args().rounds
    with (
        tempfile.TemporaryDirectory(prefix="howdah-bench-") as folder,
        cluster("slurm", Path(folder, "clusters"), {}) as env,
    ):
        stage = Stage(env, Path(folder))
        launchers = {OURS: stage.ours, BARE: stage.bare, SUBMITIT: stage.submitit}
        print_machine()
        for launch in launchers.values():
            stage.time(launch, 0)
        # The controller starts jobs once a second, so each launcher meets every part of a second.
        samples = [
            {name: stage.time(launch, turn / rounds) for name, launch in launchers.items()}
            for turn in range(rounds)
        ]
    means = {
        name: [statistics.mean(sample[name][column] for sample in samples) for column in (0, 1)]
        for name in launchers
    }
    header = ["all started", "all ended"]
    print_table(["", *header], [[name, *(f"{s:.2f} s" for s in means[name])] for name in means])
    rows = []
    for peer, target, limit in [(BARE, "at most 1.2x", 1.2), (SUBMITIT, "under 1x", 1.0)]:
        ratios = [ours / theirs for ours, theirs in zip(means[OURS], means[peer], strict=True)]
        rows.append([peer, target, *(f"{r:.2f}x, {verdict(r <= limit)}" for r in ratios)])
    print_table(["time against", "target", *header], rows)


if __name__ == "__main__":
    main()
