"""What a sweep costs for each trial: locally beside a shell loop, and on YARN beside an
application for each trial.

./dev bench sweep [local] [yarn]
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from measure import HOWDAH, cluster, medians, print_machine, print_table, seconds, verdict

TRIALS = 200
LOCAL_ROUNDS, YARN_SWEEPS, YARN_APPLICATIONS = 15, 3, 9
COMMANDS = {
    "does nothing": ["/bin/true", "{x}"],
    "prints and reports": [
        "/bin/sh",
        "-c",
        'echo trial $0; echo "{\\"metrics\\": {\\"loss\\": $0}}" >>$HOWDAH_REPORT',
        "{x}",
    ],
}
SWEEP = [HOWDAH, "sweep", "--json", "--vary", f"x=1..{TRIALS}"]


def timed(command: Sequence[str], env: Mapping[str, str], folder: Path) -> float:
    """Checks that a sweep ran all of its trials."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        options = {"env": env, "cwd": folder, "stdout": out, "stderr": errors, "check": True}
        taken = seconds(lambda: subprocess.run(command, **options))  # type: ignore[call-overload]
        out.seek(0)
        if command[1] == "sweep" and json.load(out)["sweep"]["succeeded"] != TRIALS:
            raise RuntimeError(f"not all trials succeeded: {command}")
    return taken


def compare_with_loop(name: str, words: list[str], folder: Path) -> list[str]:
    env = os.environ | {"HOWDAH_STORE": f"{folder}/store", "HOWDAH_REPORT": f"{folder}/report"}
    loop = ["bash", "-c", f'for x in {{1..{TRIALS}}}; do "$@" $x; done', "bash", *words[:-1]]
    times = medians(
        {
            "loop": lambda: timed(loop, env, folder),
            "sweep": lambda: timed([*SWEEP, *words], env, folder),
        },
        LOCAL_ROUNDS,
    )
    ratio = times["sweep"] / times["loop"]
    each = [f"{times[key] / TRIALS * 1000:.2f} ms" for key in ("sweep", "loop")]
    return [name, *each, f"{ratio:.1f}x", verdict(ratio <= 3)]


def local(folder: Path) -> None:
    rows = [compare_with_loop(name, words, folder) for name, words in COMMANDS.items()]
    print_table(["a trial that", "sweep", "shell loop", "ratio", "within 3x"], rows)


def yarn(folder: Path) -> None:
    flags = ["--on", "yarn", "--memory", "256m", "--pyenv", "none", "--code", "none"]
    rows = []
    with cluster("yarn", folder / "cluster", {"HOWDAH_DEV_PACE": "hadoop"}) as env:
        env.pop("HOWDAH_STORE", None)
        env |= {"HOWDAH_CACHE": f"{folder}/cache", "XDG_DATA_HOME": f"{folder}/data"}
        timed([HOWDAH, "run", *flags, "/bin/true"], env, folder)  # ships the program
        for name, words in COMMANDS.items():
            alone, sweep = [HOWDAH, "run", *flags, *words[:-1], "1"], [*SWEEP, *flags, *words]
            applications, sweeps = [], []
            for _ in range(YARN_SWEEPS):
                sweeps.append(timed(sweep, env, folder) / TRIALS)
                for _ in range(YARN_APPLICATIONS // YARN_SWEEPS):
                    applications.append(timed(alone, env, folder))
            ours, theirs = statistics.median(sweeps), statistics.median(applications)
            each = [f"{time * 1000:.0f} ms" for time in (ours, theirs)]
            rows.append([name, *each, f"{theirs / ours:.0f}x", verdict(theirs >= 20 * ours)])
    print_table(["a trial that", "sweep", "an application each", "ratio", "20x less"], rows)


def main() -> None:
    parts = {"local": local, "yarn": yarn}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="local or yarn; both by default")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"unknown part: {', '.join(unknown)}")
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
