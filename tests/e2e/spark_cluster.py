"""Real Spark for any test, through ./dev cluster. conftest.py offers the fixture.

def test_a_job(howdah, spark):
    howdah("run", "--on", "spark", ...)    # the store is a path, which the executors share
    spark.application(howdah.show()["application"])
"""

import contextlib
import json
import urllib.request
from pathlib import Path

import psutil
import pytest
from servers import cluster
from support import assert_no_findings


class Spark:
    """Two workers, each with 8 cores and the GPUs 0 to 3, which are only names."""

    def __init__(self, howdah):
        self.variables = cluster("spark")
        howdah.env |= self.variables

    def application(self, name):
        """The master's report: among its keys are state, cores and name."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self.variables['HOWDAH_TEST_SPARK']}/json/", timeout=60) as reply:
            state = json.load(reply)
        return next(a for a in state["activeapps"] + state["completedapps"] if a["id"] == name)


def check_findings():
    """The sanitizers', from the executors."""
    folder = Path(cluster("spark")["HOWDAH_TEST_SPARK_FOLDER"])
    reports = {path: path.read_text() for path in folder.glob("sanitizer/*")}
    for path in reports:
        path.unlink()
    assert_no_findings(reports.values())


def roles_of(run):
    """Howdah's live processes for this run, wherever they were started."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.name().startswith("howdah-") and run in " ".join(process.cmdline()):
                found.append(process)
    return found


def executor_of(pid):
    """The JVM that a task's process descends from."""
    return next(parent for parent in psutil.Process(pid).parents() if parent.name() == "java")


@pytest.fixture
def spark(howdah):
    yield Spark(howdah)
    check_findings()
