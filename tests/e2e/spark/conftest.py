"""A SparkSession in the tests' own process, as a notebook has one."""

import contextlib
import os
import sys
from pathlib import Path

import pytest
from servers import cluster
from spark_cluster import check_findings
from support import tools, wait_for

# Two executors, each with two slots and two GPUs.
SIZE = {
    "spark.cores.max": "4",
    "spark.executor.cores": "2",
    "spark.executor.resource.gpu.amount": "2",
}


class Sessions:
    """A process has one at a time, so a test that needs other settings replaces it."""

    def __init__(self):
        self.session = self.settings = None

    def __call__(self, settings):
        from pyspark.sql import SparkSession

        if settings != self.settings or not self.session.sparkContext._jsc:
            self.stop()
            self.session = SparkSession.builder.config(map=settings).getOrCreate()
            self.settings = settings
        return self.session

    def stop(self):
        if self.session:
            # The first context's settings would otherwise be the JVM's defaults for the next.
            for key in self.settings.keys() - {"spark.master"}:
                self.session._jvm.System.clearProperty(key)
            self.session.stop()


@pytest.fixture(scope="module")
def sessions(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("session")
    (folder / "work").mkdir()
    (site,) = tools("spark").glob("lib/python*/site-packages")
    variables = cluster("spark") | {
        "HOWDAH_PROGRAM": str(build_dir / "howdah"),
        "HOWDAH_STORE": str(folder / "store"),
        "HOWDAH_CACHE": str(folder / "cache"),
        "ASAN_OPTIONS": f"log_path={cluster('spark')['HOWDAH_TEST_SPARK_FOLDER']}/sanitizer/asan",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(site)])
        patch.chdir(folder / "work")
        for name, value in variables.items():
            patch.setenv(name, value)
        import pyspark

        opened = Sessions()
        yield opened
        opened.stop()
        gateway, pyspark.SparkContext._gateway = pyspark.SparkContext._gateway, None
        pyspark.SparkContext._jvm = None
        with contextlib.suppress(AttributeError):  # no test started one
            gateway.shutdown()
            gateway.proc.communicate()
    check_findings()


@pytest.fixture
def session(sessions):
    """With both executors ready."""
    spark = sessions(SIZE)
    executors = spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos
    wait_for(lambda: len(executors()) == 3, 120)  # the driver is one
    yield spark
    if spark.sparkContext._jsc:
        assert spark.sparkContext.range(10, numSlices=2).count() == 10
        wait_for(lambda: not spark.sparkContext.statusTracker().getActiveJobsIds())


@pytest.fixture
def bare():
    """Options that ship no environment, which is slow and tested elsewhere."""
    return {"pyenv": "none", "python": Path(os.environ["PYSPARK_PYTHON"])}
