"""One test, on every engine. conftest.py offers the fixture.

def test_training(howdah, engine):
    howdah("run", *engine.flags("xgboost"), "-n", 2, "train.py")   # in scripts/envs/xgboost.*
    howdah("run", *engine.flags(), "--", "sh", "-c", "true")       # with no Python of its own

Flags that come later win, so a test may ask for more memory. On a cluster the store is remote and
tasks start elsewhere: read results from the output or from `howdah show`, and pass variables with
--env.
"""

import contextlib
import dataclasses

import pytest
from kubernetes_cluster import KUBERNETES_MARKS
from support import Howdah, tools


@dataclasses.dataclass
class Engine:
    name: str
    howdah: Howdah
    cluster: object = None  # the fixture of the same name, unless the engine is local

    def flags(self, environment=None):
        """Selects the engine, and puts a `./dev tools` environment first on the tasks' PATH."""
        if self.cluster and self.name != "slurm":  # whose nodes share our files and variables
            pyenv = tools(environment) if environment else "none"
            return ["--on", self.name, "--memory", "1g", "--pyenv", pyenv]
        if environment:
            self.howdah.env["PATH"] = f"{tools(environment) / 'bin'}:{self.howdah.env['PATH']}"
        return ["--on", self.name]


@pytest.fixture(params=["local", pytest.param("yarn", marks=pytest.mark.full)])
def engine(request, howdah, tmp_path):
    name = request.param
    cluster = None if name == "local" else request.getfixturevalue(name)
    if name == "kubernetes":
        cluster.share(tmp_path)
    if name == "ssh":
        howdah.env["HOWDAH_CONFIG"] = str(settings := tmp_path / "settings.yaml")
        settings.write_text(f"hostfile: {cluster.hostfile}\n")
    return Engine(name, howdah, cluster)


@pytest.fixture
def beside_the_nodes(engine):
    """For a test that connects to a node's address, which on ssh exists only on the bridge."""
    with engine.cluster.on_bridge() if engine.name == "ssh" else contextlib.nullcontext():
        yield


# The fixture has the engines that most tests need. With this mark, a test runs on all.
on_every_engine = pytest.mark.parametrize(
    "engine",
    [
        "local",
        *(pytest.param(name, marks=pytest.mark.full) for name in ["yarn", "slurm", "spark"]),
        pytest.param("kubernetes", marks=[pytest.mark.full, *KUBERNETES_MARKS]),
        pytest.param("ssh", marks=[pytest.mark.full, pytest.mark.root("ssh")]),
    ],
    indirect=True,
)
