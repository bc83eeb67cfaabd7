"""Starting four tasks over ssh, beside a loop of `ssh HOST true`; and after one package changed.

./dev bench ssh [--rounds N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import HOWDAH, cluster, medians, print_machine, print_table, seconds, verdict

HOSTS = ["node1", "node2", "node3", "head"]
OURS, LOOP, TOGETHER = "howdah", "a loop of ssh", "all ssh at once"
PACKAGE_BYTES = 1 << 20


class Stage:
    def __init__(self, env: dict[str, str], folder: Path) -> None:
        places = ("HOWDAH_STORE", "HOWDAH_CACHE", "XDG_STATE_HOME")
        self.env = env | {name: str(folder / name.lower()) for name in places}
        self.project, self.venv = folder / "project", folder / "venv"
        self.project.mkdir()

    def first_lines(self, pyenv: str | Path = "none") -> float:
        """Seconds until every task's first line has been printed."""
        words: list[str | Path] = [HOWDAH, "run", "--on", "ssh", "--hosts", ",".join(HOSTS)]
        words += ["-n", str(len(HOSTS)), "--interface", "lo", "--pyenv", pyenv, "echo", "up"]
        start = time.perf_counter()
        with subprocess.Popen(
            words, env=self.env, cwd=self.project, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as run:
            lines = [run.stdout.readline() for _ in HOSTS if run.stdout]
            took = time.perf_counter() - start
            errors = run.communicate()[1]
        if run.returncode or not all(line.endswith(b"up\n") for line in lines):
            raise SystemExit(f"the run failed: {errors.decode()}")
        return took

    def shell(self, script: str) -> float:
        return seconds(lambda: subprocess.run(["sh", "-ec", script], env=self.env, check=True))

    def layer_bytes(self) -> int:
        return sum(one.stat().st_size for one in Path(self.env["HOWDAH_STORE"]).glob("layers/*"))

    def change_a_package(self) -> tuple[float, int]:
        """The seconds to the first lines, and the bytes of the layers that each host lacked."""
        (site,) = self.venv.glob("lib/*/site-packages")
        (site / "changing").mkdir(exist_ok=True)
        (site / "changing/weights.bin").write_bytes(os.urandom(PACKAGE_BYTES))
        before = self.layer_bytes()
        return self.first_lines(self.venv), self.layer_bytes() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    rounds = parser.parse_args().rounds
    with (
        tempfile.TemporaryDirectory(prefix="howdah-bench-") as folder,
        cluster("ssh", Path(folder, "clusters"), {}) as env,
    ):
        stage = Stage(env, Path(folder))
        print_machine()
        cold = stage.first_lines()
        each = f"for host in {' '.join(HOSTS)}; do ssh -n $host true"
        trials: dict[str, Callable[[], float]] = {
            OURS: stage.first_lines,
            LOOP: lambda: stage.shell(f"{each}; done"),
            TOGETHER: lambda: stage.shell(f"{each} & done; wait"),
        }
        times = medians(trials, rounds)
        subprocess.run([sys.executable, "-m", "venv", stage.venv], check=True)
        changes = {"a new environment": stage.change_a_package()}
        changes["one package of 1 MiB changed"] = stage.change_a_package()
    rows = [[name, f"{s * 1000:.0f} ms", f"{times[OURS] / s:.2f}x"] for name, s in times.items()]
    print_table(["four hosts, warm", "time", "howdah's time"], rows)
    print(f"Within 2x of the loop: {verdict(times[OURS] <= 2 * times[LOOP])}\n")
    rows = [[name, f"{s:.2f} s", f"{size / 2**20:.1f} MiB"] for name, (s, size) in changes.items()]
    first = ["hosts that lack Howdah", f"{cold:.2f} s", ""]
    print_table(["", "to the first lines", "layers sent to each host"], [first, *rows])


if __name__ == "__main__":
    main()
