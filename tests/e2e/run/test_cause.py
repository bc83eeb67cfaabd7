"""A failed run names who failed first, where, how, and with which last words."""

import socket

import pytest
from gangs import sh, statuses


def test_the_report_has_the_task_host_status_lines_and_logs(howdah):
    script = "if [ $RANK = 3 ]; then echo noise; sleep 0.5; seq 100 >&2; exit 7; fi; sleep 600"
    done = howdah("run", "-n", 2, "--procs", 2, *sh(script), status=7)
    run = howdah.show()
    report = done.stderr[done.stderr.index("failed after") :]
    for part in [
        "worker-1.1 exited with status 7",
        socket.gethostname(),
        "| 100",
        f"{run['dir']}/logs/0",
    ]:
        assert part in report
    cause = run["cause"]
    assert (cause["task"], cause["process"], cause["kind"]) == ("worker-1", "worker-1.1", "exit")
    assert cause["lines"] == [str(i) for i in range(91, 101)]
    assert statuses(run) == {"worker-0": "stopped", "worker-1": "failed"}
    assert cause["message"] in howdah("show").stdout


@pytest.mark.parametrize("name, status", [("KILL", 137), ("SEGV", 139), ("TERM", 143)])
def test_a_signal_is_named(howdah, name, status):
    howdah(
        "run",
        "-n",
        2,
        *sh(f"ulimit -c 0; [ $RANK = 0 ] || kill -{name} $$; sleep 600"),
        status=status,
    )
    cause = howdah.show()["cause"]
    assert (cause["kind"], cause["message"]) == ("signal", f"worker-1 was killed by SIG{name}")


def test_going_over_the_memory_limit_is_named(howdah):
    howdah.write(
        "hog.py",
        "import os, time\nheld = b'x' * (int(os.environ['RANK']) * 200 << 20)\ntime.sleep(600)",
    )
    done = howdah("run", "-n", 2, "--memory", "100m", *sh("python hog.py; true"), status=137)
    assert "worker-1 ran out of memory" in done.stderr and "the limit is 100 MiB" in done.stderr
    assert howdah.show()["cause"]["kind"] == "oom"


def test_pages_that_forked_workers_share_count_once(howdah):
    howdah.write(
        "loader.py",
        """
        import os, time
        data = b"x" * (80 << 20)
        os.fork(); os.fork()
        time.sleep(1.5)
        """,
    )
    howdah("run", "--memory", "200m", "loader.py")
    assert 80 << 20 < howdah.show()["tasks"][0]["peak_memory_bytes"] < 160 << 20


def test_a_memory_error_is_out_of_memory(howdah):
    howdah("run", "python", "-c", "bytearray(1 << 60)", status=1)
    assert howdah.show()["cause"]["kind"] == "oom"


def test_a_timeout_is_named_and_not_restarted(howdah):
    done = howdah("run", "--timeout", "300ms", "--restarts", 3, "sleep", 600, status=124)
    run = howdah.show()
    assert (run["status"], run["cause"]["kind"], run["attempts"]) == ("failed", "timeout", 1)
    assert "timeout of 300ms" in done.stderr and not howdah.processes()


def test_silence_is_a_stall_and_output_is_not(howdah):
    script = "for i in $(seq 25); do echo $i; sleep 0.1; done; sleep 600"
    done = howdah("run", "--stall-timeout", "2s", *sh(script), status=124)
    assert done.stdout.endswith("[worker-0] 25\n")
    assert howdah.show()["cause"]["kind"] == "stall"


def test_a_missing_interpreter_is_not_found_and_not_restarted(howdah):
    script = howdah.cwd / "windows.sh"
    script.write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    script.chmod(0o755)
    done = howdah("run", "--restarts", 2, "./windows.sh", status=127)
    run = howdah.show()
    assert (run["cause"]["kind"], run["attempts"]) == ("not_found", 1)
    assert "Unix line endings" in done.stderr


# Rank 1 fails and is slow to go. The others are connected to it, and die first, saying nothing
# that gives them away unless the case is about that.
PEERS = """
import atexit, os, socket, sys, threading, time
address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["RANK"] != "1":
    while (link := socket.socket()).connect_ex(address):
        time.sleep(0.01)
    link.recv(1)
    {peers}
server = socket.create_server(address)
links = [server.accept()[0] for _ in range(2)]
def hang_up_and_linger(seconds=600):
    for link in links:
        link.close()
    time.sleep(seconds)
{culprit}
"""
RAISE = "raise ValueError('bad batch')"
AT_EXIT = f"atexit.register(hang_up_and_linger)\n{RAISE}"


@pytest.mark.parametrize(
    "command, peers, culprit",
    [
        (["peers.py"], "os._exit(5)", AT_EXIT),
        (sh("python peers.py; exit $?"), "os._exit(5)", AT_EXIT),
        (["peers.py"], "os._exit(5)", f"sys.excepthook = lambda *_: hang_up_and_linger()\n{RAISE}"),
        (
            ["peers.py"],
            "raise ConnectionResetError(104, 'Connection reset by peer')",
            f"try:\n    {RAISE}\nfinally:\n    hang_up_and_linger(1.5)",
        ),
    ],
    ids=["exit handler", "under a wrapper", "own hook", "finally"],
)
def test_a_rank_that_raised_is_blamed_though_its_peers_die_sooner(howdah, command, peers, culprit):
    howdah.write("peers.py", PEERS.format(peers=peers, culprit=culprit))
    howdah("run", "-n", 3, "--grace", 4, *command, status=1)
    cause = howdah.show()["cause"]
    assert (cause["kind"], cause["message"]) == (
        "exception",
        "worker-1 raised ValueError: bad batch",
    )
    assert cause["lines"][0] == "Traceback (most recent call last):"
    assert not howdah.processes()


def test_a_rank_that_raised_and_hangs_ends_the_run_by_itself(howdah):
    script = f"import threading as t; t.Timer(600, print).start(); {RAISE}"
    assert (
        "raised ValueError" in howdah("run", "--grace", 1, "python", "-c", script, status=1).stderr
    )


def test_the_users_hook_and_exit_handlers_still_run(howdah):
    howdah.write(
        "hooked.py",
        f"""
        import atexit, sys
        earlier = sys.excepthook
        sys.excepthook = lambda *error: (print("my hook"), earlier(*error))
        atexit.register(print, "my handler")
        {RAISE}
        """,
    )
    done = howdah("run", "hooked.py", status=1)
    assert done.stdout == "[worker-0] my hook\n[worker-0] my handler\n"
    assert "[worker-0] ValueError: bad batch" in done.stderr


def test_a_raise_that_was_handled_is_no_fault(howdah):
    howdah("run", *sh("python -c 'import nothing' || true"))
    howdah.write(
        "printed.py",
        """
        import ctypes, sys, time
        sys.excepthook(ValueError, ValueError("by Python code"), None)
        ctypes.pythonapi.PyRun_SimpleString(b"raise ValueError('by an extension')")
        time.sleep(2.5)
        """,
    )
    assert "ValueError: by an extension" in howdah("run", "printed.py").stderr


def test_a_raise_that_a_wrapper_outlived_is_not_blamed_later(howdah):
    script = """if [ $RANK = 0 ]; then python -c 'import nothing'; sleep 3; : >go; sleep 600; fi
        until [ -e go ]; do sleep 0.05; done; exit 6"""
    howdah("run", "-n", 2, *sh(script), status=6)


def test_a_raise_in_answer_to_our_signal_is_not_blamed(howdah):
    howdah.write(
        "answer.py",
        """
        import os, signal, time
        if os.environ["RANK"] == "0":
            signal.signal(signal.SIGTERM, lambda *_: 1 / 0)
            open("ready", "w")
            time.sleep(600)
        while not os.path.exists("ready"):
            time.sleep(0.01)
        os._exit(8)
        """,
    )
    howdah("run", "-n", 2, "answer.py", status=8)
    assert statuses(howdah.show()) == {"worker-0": "stopped", "worker-1": "failed"}


def test_a_helper_that_raised_and_was_never_reaped_is_not_blamed_later(howdah):
    howdah.write(
        "careless.py",
        """
        import os, subprocess, sys, time
        if os.environ["RANK"] == "0":
            helper = subprocess.Popen([sys.executable, "-c", "import nothing"])
            os.waitid(os.P_PID, helper.pid, os.WEXITED | os.WNOWAIT)
            time.sleep(2.5)
            open("go", "w")
            time.sleep(600)
        while not os.path.exists("go"):
            time.sleep(0.05)
        os._exit(42)
        """,
    )
    howdah("run", "-n", 2, "careless.py", status=42)


@pytest.mark.parametrize(
    "script, kind, words",
    [
        ("python -c 'import apex' 2>/dev/null; echo no data >&2; exit 3", "exit", "no data"),
        ("python -c 'import apex' >log 2>&1; exit 3", "exception", "apex"),
        ("python -c 'import apex'; echo cleaning up; exit 3", "exception", "apex"),
        ("echo a warning >&2; sleep 0.3; echo loss is NaN; exit 3", "exit", "loss is NaN"),
        ("echo CUDA out of memory, halving >&2; echo bad label >&2; exit 3", "exit", "bad label"),
    ],
)
def test_the_report_has_the_reason_not_what_went_before(howdah, script, kind, words):
    howdah("run", *sh(script), status=3)
    cause = howdah.show()["cause"]
    assert cause["kind"] == kind and words in cause["lines"][-1]


@pytest.mark.parametrize(
    "words", ["Connection refused\\nloss is NaN", "s3: Connection reset by peer"]
)
def test_a_culprit_that_lost_some_other_connection_is_still_blamed(howdah, words):
    script = f"""if [ $RANK = 0 ]; then
        echo '[gloo/pair.cc] Connection closed by peer' >&2; : >go; exit 1; fi
        until [ -e go ]; do sleep 0.01; done; sleep 0.3; printf '{words}' >&2; exit 3"""
    howdah("run", "-n", 2, *sh(script), status=3)


def test_exit_handlers_after_a_raise_get_half_the_grace_time(howdah):
    script = (
        f"import atexit, time; atexit.register(lambda: (time.sleep(3), print('saved'))); {RAISE}"
    )
    done = howdah("run", "--grace", "10m", "python", "-c", script, status=1)
    assert done.stdout == "[worker-0] saved\n"


def test_shared_memory_counts_against_the_limit(howdah):
    script = (
        "import mmap, time; m = mmap.mmap(-1, 200 << 20); m[::4096] = bytes(51200); time.sleep(600)"
    )
    howdah("run", "--memory", "100m", "python", "-c", script, status=137)


def test_a_wrapper_that_carried_on_after_a_raise_is_stopped_at_once(howdah):
    script = """
        [ $RANK = 1 ] || python -c 'import absent' || exec sleep 600
        until grep -q cleared $HOWDAH_LOGDIR/../events.jsonl; do sleep 0.1; done; exit 3
    """
    howdah("run", "-n", 2, "--grace", "1h", *sh(script), status=3)
