"""A spare preloads what the workers have imported, although its folders have other names."""

import signal

import pytest
from support import wait_for

TRAIN = """
    import os, sys, time
    sys.path.insert(0, os.path.join(os.path.dirname(__file__), "patches"))
    try:
        import patch
    except ImportError:
        pass
    import heavy
    assert heavy.__file__ == os.path.abspath("heavy.py")
    print("warm" if heavy.PID != os.getpid() else "cold", heavy.HOST == "patched", heavy.SIZE)
    if sys.argv[1:] and os.environ["HOWDAH_ATTEMPT"] == "0":
        while not os.path.exists(sys.argv[1]):
            time.sleep(0.05)
        os.mkdir("patches")
        with open("patches/patch.py", "w") as file:
            file.write("import socket\\nsocket.gethostname = lambda: 'patched'")
    time.sleep(600)
"""
HEAVY = """
    import os, socket
    PID, HOST, SIZE = os.getpid(), socket.gethostname(), os.environ["WORLD_SIZE"]
"""


def start(howdah, *arguments):
    howdah.write("train.py", TRAIN)
    howdah.write("heavy.py", HEAVY)
    flags = ["--on", "hosts", "-d", "--spares", 1, "--code", ".", "--preload", "heavy"]
    howdah("run", *flags, "train.py", *arguments)


def wait_until_preloaded(howdah):
    """The worker and the spare then each have a fork server and a standby."""
    wait_for(lambda: len(howdah.processes("howdah-preload")) == 4, 60)


def replace_worker(howdah, hosts, attempt):
    """Returns what the spare then prints."""
    wait_until_preloaded(howdah)
    place = wait_for(lambda: howdah.show()["tasks"][0].get("place"))
    hosts.slots[place].signal(signal.SIGKILL)
    return wait_for(lambda: howdah("logs", "--attempt", attempt, status=None).stdout, 60)


def test_a_spare_starts_warm_and_so_does_the_next(howdah, on_hosts):
    with on_hosts() as hosts:
        start(howdah)
        for attempt in (1, 2):
            assert replace_worker(howdah, hosts, attempt).endswith("warm False 1\n")
        howdah("stop", "last")
    wait_for(lambda: not howdah.processes())


@pytest.mark.unsanitized
def test_a_restored_file_that_runs_before_the_import_keeps_its_effect(howdah, on_hosts, tmp_path):
    with on_hosts() as hosts:
        start(howdah, tmp_path / "gate")
        wait_until_preloaded(howdah)
        (tmp_path / "gate").touch()
        wait_for(lambda: "patch.py" in howdah("get", "--list", "last", status=None).stdout, 60)
        assert replace_worker(howdah, hosts, 1).endswith("cold True 1\n")
