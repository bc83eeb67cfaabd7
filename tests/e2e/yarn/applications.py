"""What the tests of runs on YARN share."""

import contextlib

import psutil
from support import wait_for

SMALL = ["--on", "yarn", "--framework", "none", "--memory", "256m", "--pyenv", "none"]


def sh(script, *flags):
    """The words after `run`. The mark lets howdah.processes() find the tasks."""
    return [*SMALL, "--env", "TEST_MARK", *flags, "--", "sh", "-c", script]


def until(gate):
    """Shell that waits for a file: the nodes share this machine's."""
    return f"until [ -e {gate} ]; do sleep 0.1; done"


def running(howdah, attempt=0):
    """The summary, once every task of that attempt has started."""

    def started():
        run = howdah.show()
        assert run["status"] in ("pending", "running"), run["cause"]
        states = {task["status"] for task in run["tasks"]}
        return run["attempts"] == attempt + 1 and states == {"running"} and run

    return wait_for(started, 120)


def places(run):
    return [task["place"] for task in run["tasks"]]


def roles(run, name=""):
    """Howdah's own processes of the run, by their titles."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            title = " ".join(process.cmdline()).split()
            if title[1:] == [run["id"]] and title[0].startswith(f"howdah-{name}"):
                found.append(process)
    return found


def in_container(run, name, place):
    (process,) = (p for p in roles(run, name) if p.environ()["CONTAINER_ID"] == place)
    return process


def ended(yarn, run):
    """YARN's report, once it is final."""

    def final():
        report = yarn.report(run["application"])
        return report["state"] not in yarn.UNFINISHED and report

    return wait_for(final, 90)
