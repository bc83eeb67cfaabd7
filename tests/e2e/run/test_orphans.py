"""However a run ends, and whichever of its processes is killed, nothing is left."""

import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from gangs import events, read_lines, sh, the
from support import wait_for

# A child, an orphan, and a daemon that has left the session and ignores SIGTERM.
FAMILY = """
sleep 600 &
(sleep 600 &)
(setsid sh -c 'trap "" TERM; : >daemon.$RANK; exec sleep 600' >/dev/null 2>&1 &)
until [ -e daemon.$RANK ]; do sleep 0.01; done
echo ready
until [ -e go ]; do sleep 0.02; done
"""


def start_family(howdah, *flags, ending="", **options):
    run = howdah.start("run", "-n", 2, "--grace", "0.3", *flags, *sh(FAMILY + ending), **options)
    read_lines(run, 2)
    return run


@pytest.mark.parametrize("ending, status", [("", 0), ("[ $RANK = 0 ] && wait; exit 3", 3)])
def test_after_the_end(howdah, ending, status):
    run = start_family(howdah, ending=ending)
    howdah.write("go", "")
    assert run.wait(60) == status
    assert not howdah.processes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_after_a_signal_to_the_clients_group(howdah, number):
    run = start_family(howdah, "--restarts", 3, start_new_session=True)
    os.killpg(run.pid, number)
    assert run.wait(60) == 130
    assert not howdah.processes()
    summary = howdah.show()
    assert (summary["status"], summary["attempts"]) == ("stopped", 1)


@pytest.mark.parametrize(
    "victims, status, outcome",
    [
        (["howdah"], -9, "stopped"),
        (["howdah-coord"], 125, "lost"),
        (["howdah-agent"], 125, "failed"),
        (["howdah", "howdah-coord"], -9, "lost"),
        (["howdah", "howdah-agent"], -9, None),
        (["howdah-coord", "howdah-agent"], 125, "lost"),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, list) else "",
)
def test_after_sigkill_of_our_own(howdah, victims, status, outcome):
    run = start_family(howdah)
    processes = [the(howdah, name) for name in victims]
    for number in (signal.SIGSTOP, signal.SIGKILL):  # so that they die together
        for process in processes:
            process.send_signal(number)
    assert run.wait(60) == status
    if status > 0:
        assert not howdah.processes()
    wait_for(lambda: not howdah.processes())
    assert howdah.show()["status"] in ([outcome] if outcome else ["stopped", "failed"])


def test_a_daemon_with_no_trace_of_its_origin_is_found(howdah):
    daemon = "env -i TEST_MARK=$TEST_MARK setsid sh -c ': >up; exec sleep 600'"
    howdah("run", *sh(f"({daemon} &); until [ -e up ]; do sleep 0.01; done"))
    assert not howdah.processes()


def test_when_all_die_at_once_the_next_command_cleans_up(howdah):
    run = start_family(howdah)
    processes = [the(howdah, name) for name in ("howdah", "howdah-coord", "howdah-agent")]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            process.send_signal(number)
    run.wait()
    wait_for(lambda: not howdah.processes("sh"))  # the kernel kills the processes themselves
    assert howdah.processes("sleep")
    assert howdah.json("ls")[0]["status"] == "lost"
    wait_for(lambda: not howdah.processes())


def test_a_lost_agent_is_replaced_after_its_processes_are_gone(howdah):
    script = """if [ $HOWDAH_ATTEMPT = 0 ]; then setsid sleep 600 & echo $! >pid; echo up; wait; fi
        ! kill -0 $(cat pid)"""
    run = howdah.start("run", "--restarts", 1, *sh(script))
    read_lines(run, 1)
    the(howdah, "howdah-agent").kill()
    assert run.wait(60) == 0
    assert (
        howdah.show()["restarts"][0]["message"]
        == "worker-0 was lost: its agent was killed by SIGKILL"
    )


def test_sigterm_to_an_agent_is_no_success(howdah):
    run = howdah.start("run", *sh("trap 'exit 0' TERM; (echo up; exec sleep 600) & wait"))
    read_lines(run, 1)
    the(howdah, "howdah-agent").terminate()
    assert run.wait(60) == 125
    assert "its agent got SIGTERM" in run.stderr.read()


def test_sigterm_comes_once_and_a_trap_may_finish(howdah):
    # The child speaks, since one that starts after the signal counts as a command of the trap.
    trap = "trap 'echo saving; sleep 0.5 && echo saved; exit' TERM"
    script = f"{trap}; (echo up; exec sleep 600) & wait"
    run = howdah.start("run", "--grace", "10m", *sh(script))
    read_lines(run, 1)
    run.terminate()
    assert read_lines(run, 1) == ["[worker-0] saving\n"]
    run.terminate()  # as `timeout` does
    assert run.communicate(timeout=60)[0] == "[worker-0] saved\n"


def test_sigkill_comes_after_the_grace_time(howdah):
    run = howdah.start("run", "--grace", "0.7", *sh("trap '' TERM; echo up; sleep 600"))
    read_lines(run, 1)
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 130
    seen = {event["event"]: event for event in events(howdah)}
    assert seen["exited"]["status"] == 137
    assert seen["exited"]["time_ms"] - seen["stop"]["time_ms"] >= 700


def test_a_second_ctrl_c_skips_the_wait(howdah):
    run = howdah.start(
        "run", "--grace", "10m", *sh("trap 'echo no' TERM; echo up; while :; do sleep 1; done")
    )
    read_lines(run, 1)
    run.send_signal(signal.SIGINT)
    assert read_lines(run, 1) == ["[worker-0] no\n"]
    time.sleep(0.1)  # any sooner, it would be taken for the same one
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 130
    assert "or at another Ctrl-C" in run.stderr.read()
    assert not howdah.processes()


def test_a_suspended_process_still_gets_to_handle_sigterm(howdah):
    run = howdah.start("run", "--grace", "10m", *sh("trap 'exit 0' TERM; echo up; kill -STOP $$"))
    read_lines(run, 1)
    wait_for(lambda: the(howdah, "sh").status() == psutil.STATUS_STOPPED)
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 130


def test_a_child_that_the_client_inherited_is_left_alone(howdah):
    script = 'sleep 600 >/dev/null 2>&1 & exec "$0" run true'
    subprocess.run(["sh", "-c", script, howdah.program], env=howdah.env, check=True, timeout=60)
    assert howdah.processes("sleep")


def test_a_run_has_a_cgroup_exactly_where_one_is_delegated(howdah):
    def cgroup_of(pid):
        lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
        return next((line[3:] for line in lines if line.startswith("0::")), "none")

    mounts = [
        Path(mount + cgroup_of("self")) for mount in ("/sys/fs/cgroup", "/sys/fs/cgroup/unified")
    ]
    delegated = [path for path in mounts if os.access(path / "cgroup.procs", os.W_OK)]
    run = howdah.start("run", *sh("sleep 1.5; echo up; exec sleep 600"))
    read_lines(run, 1)
    name, task = "howdah-" + howdah.show()["id"], howdah.show()["tasks"][0]["pids"][0]
    wait_for(lambda: cgroup_of(task).endswith(name) == bool(delegated))
    run.terminate()
    run.wait(60)
    assert not any((path / name).exists() for path in delegated)


@pytest.mark.full
def test_a_suspended_agent_is_given_up(howdah):
    run = start_family(howdah)
    the(howdah, "howdah-agent").suspend()
    assert run.wait(200) == 125
    assert "silent for a minute" in run.stderr.read()
    assert not howdah.processes()


@pytest.mark.full
def test_a_suspended_coordinator_is_given_up(howdah):
    run = start_family(howdah)
    the(howdah, "howdah-coord").suspend()
    assert run.wait(250) == 125
    assert not howdah.processes() and howdah.show()["status"] == "lost"
