"""Chooses which tests run, and gives them the program. Fixtures for one area live beside it."""

import os
import shutil
import signal

import pytest
import servers
import tiers
from engines import beside_the_nodes, engine  # noqa: F401 (fixtures for every area)
from hosts import Hosts
from kubernetes_cluster import kubernetes  # noqa: F401 (a fixture for every area)
from records import afar, store  # noqa: F401 (fixtures for every area)
from servers import hdfs, proxy, s3, yarn, yarn_kerberos  # noqa: F401 (fixtures for every area)
from slurms import slurm  # noqa: F401 (a fixture for every area)
from spark_cluster import spark  # noqa: F401 (a fixture for every area)
from ssh_cluster import ssh  # noqa: F401 (a fixture for every area)
from support import ROOT, Howdah

LEFT_OUT = pytest.StashKey[set]()


def pytest_configure(config):
    config.stash[LEFT_OUT] = set()
    if missing := tiers.missing_files():
        raise pytest.UsageError(f"tests/e2e/tiers.py names files that do not exist: {missing}")
    # A background job or nohup leaves these ignored, and children would inherit that.
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption("--wide", action="store_true", help="run all that CI does")
    parser.addoption("--full", action="store_true", help="run that, and the slowest tests too")
    parser.addoption("--sanitize", action="store_true", help="test the sanitizers' build")


def is_quick_run(config):
    return not config.getoption("wide") and not config.getoption("full")


@pytest.hookimpl(tryfirst=True)  # so that -m sees the marker
def pytest_collection_modifyitems(config, items):
    for item in filter(tiers.is_quick_by_its_file, items):
        item.add_marker("quick")
    left_out = config.stash[LEFT_OUT]
    # CI must run everything, so there a missing micromamba fails the tests that need it.
    have_micromamba = shutil.which("micromamba") or os.environ.get("CI")

    def wanted(item):
        if item.get_closest_marker("full") and not config.getoption("full"):
            return False
        if is_quick_run(config) and not item.get_closest_marker("quick"):
            return False
        if item.get_closest_marker("unsanitized") and config.getoption("sanitize"):
            return False
        if (marker := item.get_closest_marker("micromamba")) and not have_micromamba:
            left_out.add(("micromamba is not installed", marker.args[0]))
            return False
        if (marker := item.get_closest_marker("root")) and os.geteuid() != 0:
            left_out.add(("their clusters need root", marker.args[0]))
            return False
        return True

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = [item for item in items if wanted(item)]


def pytest_sessionfinish(session):
    servers.started_here.close()  # a worker is given too little time for this at its exit
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["left_out"] = sorted(session.config.stash[LEFT_OUT])


def pytest_testnodedown(node):
    left_out = getattr(node, "workeroutput", {}).get("left_out", [])
    node.config.stash[LEFT_OUT].update(map(tuple, left_out))


def pytest_terminal_summary(terminalreporter, config):
    say = terminalreporter.write_line
    left_out = sorted(config.stash[LEFT_OUT])
    for reason in dict(left_out):
        names = [name for why, name in left_out if why == reason]
        say(f"Left out, since {reason}: {', '.join(names)}")
    skipped = terminalreporter.stats.get("skipped", [])
    for reason in sorted({report.longrepr[2] for report in skipped}):
        say(f"Left out: {reason.removeprefix('Skipped: ')}")
    if is_quick_run(config):
        say(
            "These were the quick tests. ./dev test --wide adds PyTorch, Slurm, Spark and Kerberos."
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skipped test is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def build_dir(pytestconfig):
    return ROOT / ("build-sanitize" if pytestconfig.getoption("sanitize") else "build")


@pytest.fixture
def howdah(build_dir, tmp_path):
    """The program, with a store, a cache and a working directory of the test's own."""
    program = Howdah(build_dir / "howdah", tmp_path)
    yield program
    program.finish()


@pytest.fixture
def on_hosts(howdah, build_dir, tmp_path):
    """Gives the manager of a cluster on loopback, to enter. `howdah` then runs `--on hosts`."""

    def manager(**options):
        howdah.program = build_dir / "tests/howdah-hosts"
        hosts = Hosts(howdah.program, tmp_path / "cluster", howdah.env, **options)
        howdah.env = hosts.env
        return hosts

    return manager
