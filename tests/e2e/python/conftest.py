"""The package, in this process or in an environment with a framework."""

import os
import sys

import pytest
from howdah import _server
from support import ROOT, tools


@pytest.fixture
def adopt(howdah, monkeypatch):
    """Gives this process the fixture's variables and directory. Call it again if they change."""
    howdah.env |= {"HOWDAH_PROGRAM": str(howdah.program), "PYTHONPATH": str(ROOT / "python")}
    before = dict(os.environ)

    def again():
        os.environ.clear()
        os.environ.update({k: str(v) for k, v in howdah.env.items()})
        os.environ["PYTEST_CURRENT_TEST"] = before["PYTEST_CURRENT_TEST"]

    monkeypatch.chdir(howdah.cwd)
    monkeypatch.setattr(sys, "path", [str(howdah.cwd), *sys.path])
    again()
    yield again
    _server.close_idle()
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def on(engine, adopt):
    """The options that select the engine. On a cluster, the tests' own environment is shipped."""
    adopt()
    options = {"on": engine.name} | ({"memory": "512m"} if engine.cluster else {})
    if engine.name == "ssh":
        options["hostfile"] = engine.cluster.hostfile
    if engine.name == "kubernetes":
        options["image"] = engine.cluster.variables["HOWDAH_TEST_IMAGE"]
    return options


@pytest.fixture
def python(howdah, adopt):
    """Runs a script with the package, as `howdah` runs the program: python("torch", text)."""

    def run(environment, text, *args, start=False, **options):
        howdah.write("driver.py", text)
        program, howdah.program = howdah.program, sys.executable
        if environment:
            howdah.program = tools(environment) / "bin/python"
        try:
            if start:
                return howdah.start("driver.py", *args, **options)
            return howdah("driver.py", *args, **{"timeout": 280} | options)
        finally:
            howdah.program = program

    return run
