"""Warm starts, with a small package of the test's own."""

import os
import signal
import time

import pytest
from engines import on_every_engine
from preloading import Trials, install, script
from support import wait_for

OBSERVER = """
    import os, random, resource, subprocess, sys, threading, traceback
    import heavy
    def link(number):
        return os.path.basename(os.readlink(f"/proc/self/fd/{number}")).split(":")[0].split(".")[-1]
    def status(*names):
        return [line for line in open("/proc/self/status") if line.startswith(names)]
    def proc(name):
        with open(f"/proc/self/{name}") as file:
            return file.read()
    trial = os.environ["HOWDAH_TRIAL"]
    seen = {"random": (random.random(), heavy.GENERATOR.random()), "same": {
        "own": [
            sys.argv[1:] == [f"--x={int(trial) + 1}", "two words", ""],
            proc("cmdline").split("\\0")[:-1] == sys.orig_argv,
            f"HOWDAH_TRIAL={trial}" in proc("environ").split("\\0"),
            subprocess.getoutput("echo $HOWDAH_TRIAL") == trial,
        ],
        "variables": sorted(os.environ),
        "values": {k: v for k, v in os.environ.items() if "HOWDAH" not in k and "PORT" not in k},
        "main": [__name__, __file__, __spec__ and __spec__.name, type(__loader__).__name__],
        "stack": [frame.name for frame in traceback.extract_stack()],
        "path": [sys.argv[0], sys.path, os.getcwd(), sys.flags.optimize],
        "descriptors": sorted(link(n) for n in range(5000) if os.path.exists(f"/dev/fd/{n}")),
        "streams": [(s.seekable(), s.write_through, s.encoding) for s in (sys.stdout, sys.stderr)],
        "signals": status("Name", "SigBlk", "SigIgn", "SigCgt", "Threads", "Umask"),
        "thread": threading.main_thread().native_id == os.getpid(),
        "family": [os.getppid(), os.getpgrp() == os.getpid()],
        "session": os.getsid(0) == os.getsid(os.getppid()),
        "limits": [resource.getrlimit(resource.RLIMIT_NOFILE), os.nice(0), proc("oom_score_adj")],
        "finders": [getattr(one, "__name__", type(one).__name__) for one in sys.meta_path],
        "fixed": heavy.FIXED.random(),
    }}
"""
PACKAGE = """
    import atexit, random, sys
    GENERATOR, FIXED = random.Random(), random.Random(1)
    os.environ["SET_BY_PACKAGE"] = "yes"
    print("heavy says hello", file=sys.stderr)
    atexit.register(print, "heavy says goodbye", file=sys.stderr)
"""


@pytest.mark.parametrize("command", [["train.py"], ["python", "-O", "-m", "train"]])
def test_a_warm_process_finds_what_a_cold_one_does(howdah, command):
    install(howdah, PACKAGE)
    script(howdah, OBSERVER)
    with Trials(howdah, *command, "--x={x}", "two words", "") as trials:
        trials.until_warm(3)
    for one in trials.warm():
        assert one["same"] == trials.cold()[0]["same"]
        assert all(one["same"]["own"])
    numbers = [number for one in trials.warm() for number in one["random"]]
    assert len(set(numbers)) == len(numbers)
    first_warm = [one["warm"] for one in trials.results()].index(True)
    logs = howdah("logs", "last", f"trial-{first_warm}")
    printed = logs.stdout + logs.stderr
    assert (printed.count("says hello"), printed.count("says goodbye")) == (1, 1)
    assert not howdah.processes()


@pytest.mark.parametrize(
    "ending",
    [
        "file = open(name, 'w')\nfile.write('whole')",
        "class Saver:\n    def __del__(self, open=open):\n"
        "        with open(name, 'w') as file:\n            file.write(json.loads('\"whole\"'))\n"
        "saver = Saver()",
    ],
    ids=["unclosed file", "finalizer"],
)
def test_a_warm_process_runs_its_finalizers_at_the_exit(howdah, ending):
    install(howdah, "CALLBACKS = []")
    opening = (
        "import heavy, sys\nseen = name = f'{sys.argv[1]}.txt'\nheavy.CALLBACKS += [lambda: 0]"
    )
    script(howdah, f"{opening}\n{ending}")
    with Trials(howdah, "train.py", "{x}") as trials:
        trials.until_warm(2)
    assert (howdah.cwd / trials.warm()[0]).read_text() == "whole"


# What runs before the import, and the words that explain the cold start.
BEFORE_IMPORT = {
    "variable": ("import os\nos.environ['MODE'] = 'fast'", "train.py, line 2 runs before"),
    "variable in a later trial": (
        "import os, sys\nif int(sys.argv[1]) > 3:\n    os.environ['MODE'] = 'fast'",
        "train.py, line 3 runs before",
    ),
    "patch": ("import socket\nsocket.gethostname = lambda: 'fast'", "line 2 runs before"),
    "function of a module": ("from settings import apply\nold = apply()", "settings.py, line 3"),
    "another package": ("import sets_mode", "the program sets MODE before its import"),
}


@pytest.mark.unsanitized
@pytest.mark.parametrize("case", BEFORE_IMPORT)
def test_what_a_script_does_before_an_import_keeps_its_effect(howdah, case):
    source, reason = BEFORE_IMPORT[case]
    install(howdah, "import socket\nMODE = os.environ.get('MODE') or socket.gethostname()")
    install(howdah, "os.environ['MODE'] = 'fast'", name="sets_mode")
    howdah.write(
        "settings.py",
        "import os\ndef apply():\n    os.putenv('A', 'b')\n    set_mode()\n"
        "def set_mode():\n    os.environ.update(MODE='fast')",
    )
    script(howdah, f"{source}\nimport heavy\nseen = heavy.MODE")
    with Trials(howdah, "train.py", "{x}") as trials:
        assert reason in trials.until_notice()
    assert not trials.warm()
    assert set(trials.cold()[3:]) == {"fast"}


def test_ordinary_statements_before_an_import_leave_it_warm(howdah):
    install(howdah)
    howdah.write("lib/tools.py", "import os\ndef seed():\n    os.environ['SEED'] = '1'")
    script(
        howdah,
        """
        import argparse, logging, os, sys, time, warnings
        sys.path.insert(0, os.path.join(os.path.dirname(__file__), "lib"))
        import tools
        warnings.filterwarnings("ignore")
        logger, began = logging.getLogger(__name__), time.time()
        def main():
            parser = argparse.ArgumentParser()
            parser.add_argument("x")
            print(parser.parse_args())
            import heavy
            tools.seed()
            return heavy
        if __name__ == "__main__":
            heavy, seen = main(), None
        """,
    )
    with Trials(howdah, "train.py", "{x}") as trials:
        trials.until_warm()


AT_IMPORT = {
    "VALUE = os.environ['HOWDAH_TRIAL']": "its import reads HOWDAH_TRIAL",
    "import threading, time\nthreading.Thread(target=time.sleep, args=[9], daemon=True).start()": (
        "starts a thread"
    ),
    "DEVICE = open('/dev/zero')": "leaves a file or a device open",
    "import random\nrandom.seed(1)": "uses the random numbers",
    "import local": "imports the project's own local",
}


@pytest.mark.parametrize("source", AT_IMPORT, ids=AT_IMPORT.values())
def test_a_package_that_a_fork_would_change_is_imported_by_each_process(howdah, source):
    install(howdah, source)
    howdah.write("local.py", "")
    script(howdah, "import heavy\nseen = None")
    with Trials(howdah, "train.py") as trials:
        assert AT_IMPORT[source] in trials.until_notice()
    assert not trials.warm()


def test_a_part_that_is_imported_on_demand_sees_the_scripts_patch(howdah):
    lazy = (
        "def size():\n    return 1\ndef work():\n    from heavy import part\n    return part.SIZE"
    )
    install(howdah, lazy).with_name("part.py").write_text("import heavy\nSIZE = heavy.size()")
    script(howdah, "import heavy\nheavy.size = lambda: 2\nseen = heavy.work()")
    with Trials(howdah, "train.py") as trials:
        assert "heavy.part is not preloaded, since train.py, line 2" in trials.until_notice()
        wait_for(trials.warm)
    assert set(trials.warm()) == {2}


def replace(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").rename(path)


def test_edits_and_installations_reach_the_next_start(howdah):
    package = install(howdah, "MODE = os.environ.get('MODE', 'first')")
    howdah.env["PYTHONDONTWRITEBYTECODE"] = "1"
    model = howdah.write("model.py", "SIZE = 1")
    train = script(howdah, "import heavy, model\nseen = f'{heavy.MODE} {model.SIZE}'")
    with Trials(howdah, "train.py") as trials:
        trials.until_warm()
        replace(model, "SIZE = 2")
        wait_for(lambda: "first 2" in trials.warm(), 60)
        replace(package, package.read_text().replace("first", "second"))
        (package.parents[1] / "heavy-2.dist-info").mkdir()
        wait_for(lambda: "second 2" in trials.warm(), 60)
        replace(train, f"import os\nos.environ['MODE'] = 'third'\n{train.read_text()}")
        trials.until_notice()
    assert trials.results()[-1] == {"warm": False, "seen": "third 2"}


def test_a_wrapper_starts_cold_and_is_told_why(howdah):
    install(howdah)
    script(howdah, "import heavy\nseen = None")
    with Trials(howdah, "--", "sh", "-c", "python train.py") as trials:
        assert "the command is not `python SCRIPT`" in trials.until_notice()


def test_trials_go_on_when_the_fork_server_is_killed(howdah):
    install(howdah)
    script(howdah, "import heavy\nseen = None")
    with Trials(howdah, "train.py") as trials:
        trials.until_warm()
        min(howdah.processes("howdah-preload"), key=lambda one: one.create_time()).kill()
        assert "howdah-preload failed or was killed" in trials.until_notice()
    assert howdah.show()["sweep"]["failed"] == 0


def test_the_fork_server_gives_way_to_a_task_that_needs_its_memory(howdah):
    install(howdah, "DATA = b'x' * (60 << 20)")
    script(howdah, "import heavy\nseen = None")
    flags = ["--preload", "heavy", "--memory", "150m"]
    with Trials(howdah, "train.py", flags=flags, pause=0.3) as trials:
        assert "too little of its memory" in trials.until_notice()
        assert not howdah.processes("howdah-preload")
    assert howdah.show()["sweep"]["failed"] == 0


@pytest.mark.full
def test_the_import_pauses_while_the_first_attempt_fills_every_core(howdah):
    install(howdah, "import time\nwhile os.path.exists('slow'):\n    time.sleep(0.01)")
    howdah.write(
        "train.py",
        """
        import os, time
        import heavy
        open("slow", "w").close()
        while True:
            if not os.path.exists("busy"):
                time.sleep(0.05)
        """,
    )
    core = {min(os.sched_getaffinity(0))}
    flags = ["--restarts", 1, "--preload", "heavy"]
    howdah.start("run", *flags, "train.py", preexec_fn=lambda: os.sched_setaffinity(0, core))
    (server,) = wait_for(lambda: howdah.processes("howdah-preload"))
    busy = howdah.write("busy", "")

    def stays_stopped():
        deadline = time.monotonic() + 2.5  # several of the agent's samples
        wait_for(lambda: server.status() != "stopped" or time.monotonic() > deadline)
        return time.monotonic() > deadline

    wait_for(stays_stopped)
    busy.unlink()
    (howdah.cwd / "slow").unlink()
    wait_for(lambda: len(howdah.processes("howdah-preload")) == 2)  # with a standby


@pytest.mark.parametrize("flags", [["--restarts", 1, "--no-preload"], []])
def test_nothing_is_logged_unless_a_run_may_restart_and_allows_it(howdah, flags):
    howdah.write("train.py", "import sys\nprint('_howdah_import_log' in sys.modules)")
    assert howdah("run", *flags, "train.py").stdout.endswith("False\n")
    assert howdah("run", "--restarts", 1, "train.py").stdout.endswith("True\n")


def test_a_warm_restart_is_blamed_signalled_and_cleaned_up_like_any(howdah):
    install(howdah)
    howdah.write(
        "train.py",
        """
        import os, signal, subprocess, sys, time
        import heavy
        print(os.environ["HOWDAH_ATTEMPT"], os.environ["RANK"], heavy.PID != os.getpid())
        if os.environ["HOWDAH_ATTEMPT"] == "1" and os.environ["RANK"] == "0":
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("saved")))
            open("ready", "w").close()
        while not (os.path.exists("ready") and os.environ["RANK"] == "1"):
            time.sleep(0.02)
        raise ValueError("bad batch")
        """,
    )
    run = howdah.start("run", "-n", 2, "--restarts", 1, "--preload", "heavy", "train.py")
    wait_for(lambda: len(howdah.processes("howdah-preload")) == 3, 60)  # with two standbys
    os.kill(howdah.show()["tasks"][0]["pids"][0], signal.SIGKILL)
    stdout, stderr = run.communicate(timeout=60)
    assert {"[worker-0] 1 0 True", "[worker-1] 1 1 True", "[worker-0] saved"} <= set(
        stdout.splitlines()
    )
    assert "worker-1 raised ValueError: bad batch" in stderr and run.returncode == 1
    assert "_howdah" not in stderr
    assert not howdah.processes()


def test_no_fork_server_outlives_a_killed_agent(howdah):
    install(howdah)
    howdah.write("train.py", "import heavy, time\ntime.sleep(600)")
    howdah.start("sweep", "--vary", "x=1,2", "--preload", "heavy", "train.py")
    wait_for(lambda: len(howdah.processes("howdah-preload")) == 2, 60)
    servers = howdah.processes("howdah-preload")
    servers[0].parent().kill()
    wait_for(lambda: not any(one.is_running() and one.status() != "zombie" for one in servers))


@pytest.mark.unsanitized
@on_every_engine
def test_a_restart_is_warm_on_every_engine(howdah, engine):
    howdah.write("pyproject.toml", "")
    howdah.write("heavy.py", "import os\nPID = os.getpid()")
    howdah.write(
        "train.py",
        """
        import os, sys, time
        import heavy
        print("warm" if heavy.PID != os.getpid() else "cold")
        if heavy.PID == os.getpid():
            time.sleep(4)
            sys.exit(1)
        """,
    )
    done = howdah("run", *engine.flags("test"), "--restarts", 8, "--preload", "heavy", "train.py")
    lines = [line.split()[-1] for line in done.stdout.splitlines()]
    assert (lines[0], lines[-1]) == ("cold", "warm")
