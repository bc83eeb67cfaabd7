"""Start-up beside TorchDistributor, and feeding beside TensorFlowOnSpark, on a real Spark."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from measure import HOWDAH, ROOT, cluster, print_machine, print_table, tools, verdict

START_TARGET, FEED_TARGET = 2, 10


def in_session(part: str, environment: str, env: dict[str, str], folder: Path) -> dict[str, float]:
    """Runs a part of spark_session.py, with this environment as the driver's and executors'."""
    work = folder / part
    (work / "project").mkdir(parents=True)
    prefix = tools(environment)
    variables = env | {
        "PYSPARK_PYTHON": str(prefix / "bin/python"),
        "PYTHONPATH": str(ROOT / "python"),
        "HOWDAH_PROGRAM": HOWDAH,
        "HOWDAH_STORE": str(folder / "store"),
        "HOWDAH_CACHE": str(folder / "cache"),
    }
    command = [f"{env['SPARK_HOME']}/bin/spark-submit", str(ROOT / "bench/spark_session.py")]
    done = subprocess.run(
        [*command, part, str(work)], env=variables, cwd=work / "project", capture_output=True
    )
    if done.returncode:
        raise SystemExit((done.stderr[-2000:] + done.stdout[-6000:]).decode(errors="replace"))
    return dict(json.loads((work / "figures.json").read_text()))


def start_up(env: dict[str, str], folder: Path) -> None:
    seconds = in_session("start", "torch", env, folder)
    peer = seconds.pop("TorchDistributor")
    rows = [["TorchDistributor", f"{peer:.2f} s", "", ""]]
    for name, ours in seconds.items():
        ratio = peer / ours
        rows.append([name, f"{ours:.2f} s", f"{ratio:.1f}x", verdict(ratio >= START_TARGET)])
    print_table(["start-up", "to the first line", "faster", f"target {START_TARGET}x"], rows)


def feeding(env: dict[str, str], folder: Path) -> None:
    rates = in_session("feed", "tensorflowonspark", env, folder)
    rows = []
    for source in ("RDD", "DataFrame"):
        peer, ours = rates[f"peer {source}"], rates[f"howdah {source}"]
        met = verdict(ours >= FEED_TARGET * peer)
        rows.append([source, f"{peer:,.0f}", f"{ours:,.0f}", f"{ours / peer:.0f}x", met])
    header = ["rows a second", "TensorFlowOnSpark", "Howdah", "faster", f"target {FEED_TARGET}x"]
    print_table(header, rows)


def main() -> None:
    parts = {"start": start_up, "feed": feeding}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    print_machine()
    with tempfile.TemporaryDirectory(prefix="howdah-bench-") as name:
        folder = Path(name)
        with cluster("spark", folder / "clusters", {}) as env:
            for part in [only] if only else parts:
                parts[part](env, folder)
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)


if __name__ == "__main__":
    main()
