"""What the tests of the frameworks share."""

import pytest
from support import ROOT

EXAMPLES = ROOT / "examples"
LOOK = """
import json, os
with open(os.environ["HOWDAH_REPORT"], "a") as report:
    print(json.dumps({"result": dict(os.environ)}), file=report)
"""


def variables(howdah, *args, **options):
    """Each process's environment, by its name. No service is stopped before it has told."""
    wait = """
import glob, time
open(f"seen-{os.environ['HOWDAH_RUN_ID']}-{os.environ['HOWDAH_PROCESS']}", "w").close()
for role, endpoints in json.loads(os.environ["HOWDAH_CLUSTER"]).items():
    while len(glob.glob(f"seen-{os.environ['HOWDAH_RUN_ID']}-{role}-*")) < len(endpoints):
        time.sleep(0.02)
"""
    howdah.write("look.py", LOOK + wait)
    return howdah.json("run", *args, "look.py", **options)["results"]


def statuses(run):
    return {task["name"]: task["status"] for task in run["tasks"]}


def assert_trained_together(run, names, shards):
    """In each example, shard k alone teaches the model the number k + 1."""
    results = run["results"]
    assert sorted(results) == sorted(names)
    assert len({tuple(weights) for weights in results.values()}) == 1
    assert results[names[0]] == pytest.approx(range(1, shards + 1), abs=0.01)


def workers(count):
    return [f"worker-{index}" for index in range(count)]


# How worker-1 fails, the run's status, and the cause.
FAULTS = pytest.mark.parametrize(
    "fault, status, message",
    [
        ("os.kill(os.getpid(), 9)", 137, "worker-1 was killed by SIGKILL"),
        ("1 / 0", 1, "worker-1 raised ZeroDivisionError"),
    ],
    ids=["killed", "raises"],
)


def break_example(howdah, name, fault):
    """Writes the example as broken.py, where worker-1 fails at the tenth step of its loop."""
    before, after = (EXAMPLES / name).read_text().split("for _ in range(")
    body = after.partition("\n")[2]
    trap = f"    if _ == 10 and os.environ['HOWDAH_PROCESS'] == 'worker-1':\n        {fault}\n"
    howdah.write("broken.py", f"{before}for _ in range(10**6):\n{trap}{body}")
