"""What the tests of the frameworks share."""

import contextlib
import socket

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


def steal_port(howdah, name, victim):
    """Writes the example as robbed.py, where another program has taken a port in attempt 0."""
    howdah.write(
        "robbed.py",
        f"""
        import json, os, runpy, socket, subprocess
        if os.environ["HOWDAH_ATTEMPT"] == "0" and os.environ["HOWDAH_PROCESS"] == "{victim}-0":
            port = json.loads(os.environ["HOWDAH_CLUSTER"])["{victim}"][0].split(":")[1]
            with socket.create_server(("", int(port))) as taken:
                subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 600"], pass_fds=[taken.fileno()])
        runpy.run_path({str(EXAMPLES / name)!r})
        """,
    )


@contextlib.contextmanager
def dead_proxy():
    """The variables of a web proxy that refuses every connection."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield {"http_proxy": f"http://127.0.0.1:{closed.getsockname()[1]}"} | dict.fromkeys(
            ["https_proxy", "grpc_proxy", "no_proxy", "no_grpc_proxy"]
        )
