"""Spares, gangs that change size, and health checks."""

import json
import signal
import subprocess

import pytest
from engines import on_every_engine
from support import wait_for

# Each attempt says who it is, and waits for the file "finish".
TASK = """
    echo $HOWDAH_ATTEMPT $RANK $WORLD_SIZE $ROLE_WORLD_SIZE
    until [ -e finish ]; do sleep 0.02; done
"""


def events(howdah, name):
    lines = howdah("logs", "--file", "events.jsonl", status=None).stdout.splitlines()
    return [event for event in map(json.loads, lines) if event["event"] == name]


def wait_for_line(howdah, text):
    wait_for(lambda: text in howdah("logs", status=None).stdout, 60)


def kill_slot(howdah, hosts, task):
    *_, place = (one["place"] for one in events(howdah, "joined") if one["task"] == task)
    hosts.slots[place].signal(signal.SIGKILL)


def finish(howdah):
    howdah.write("finish", "")
    return howdah.json("attach")


def test_a_spare_takes_a_lost_slots_rank_and_another_is_asked_for(howdah, on_hosts):
    with on_hosts() as hosts:
        howdah("run", "--on", "hosts", "-d", "-n", 2, "--spares", 1, "sh", "-c", TASK)
        for attempt in (1, 2):
            wait_for_line(howdah, f"[worker-1] {attempt - 1} 1 2 2")
            wait_for(lambda: len(events(howdah, "standing_by")) > len(events(howdah, "promoted")))
            spare = [one for one in events(howdah, "joined") if one["task"] == "spare-0"][-1]
            hosts.room = 0
            kill_slot(howdah, hosts, "worker-1")
            wait_for_line(howdah, f"[worker-1] {attempt} 1 2 2")
            wait_for(lambda place=spare["place"]: howdah.show()["tasks"][1]["place"] == place)
            hosts.room = 3
        run = finish(howdah)
    assert [(cause["task"], cause["kind"]) for cause in run["restarts"]] == [
        ("worker-1", "lost")
    ] * 2
    assert [task["name"] for task in run["tasks"]] == ["worker-0", "worker-1"]
    wait_for(lambda: not howdah.processes())


def test_a_spare_gets_the_files_of_the_slot_that_it_replaces(howdah, on_hosts):
    script = """
        [ $HOWDAH_ATTEMPT = 1 ] && exec cat state
        echo saved by $HOWDAH_PROCESS > state; sleep 600
    """
    flags = ["-n", 2, "--spares", 1, "--file", howdah.write("input", "")]
    with on_hosts() as hosts:
        howdah("run", "--on", "hosts", "-d", *flags, "sh", "-c", script)
        wait_for(lambda: howdah("get", "--list", "last", status=None).stdout.count("state") == 2)
        wait_for(lambda: events(howdah, "standing_by"))
        hosts.room = 0
        kill_slot(howdah, hosts, "worker-1")
        howdah("attach")
    assert "[worker-1] saved by worker-1" in howdah("logs").stdout


def test_a_sweep_gets_a_spare_too(howdah, on_hosts):
    script = """
        echo trial $HOWDAH_TRIAL $HOWDAH_ATTEMPT
        [ $HOWDAH_TRIAL$HOWDAH_ATTEMPT != 00 ] || sleep 600
    """
    with on_hosts() as hosts:
        howdah("sweep", "--on", "hosts", "-d", "--trials", 2, "--spares", 1, "sh", "-c", script)
        wait_for_line(howdah, "trial 0 0")
        wait_for(lambda: events(howdah, "standing_by"))
        hosts.room = 0
        kill_slot(howdah, hosts, "worker-0")
        assert howdah.json("attach")["sweep"]["succeeded"] == 2


def test_a_gang_starts_with_what_is_free_grows_and_shrinks_without_restarts(howdah, on_hosts):
    script = f"trap 'echo saving' USR1; {TASK}"
    with on_hosts() as hosts:
        hosts.room = 2
        flags = ["-n", "2:3", "--resize-interval", "1s", "--grace", "1s"]
        howdah("run", "--on", "hosts", "-d", *flags, "sh", "-c", script)
        wait_for_line(howdah, "[worker-1] 0 1 2 2")
        hosts.room = 3
        wait_for_line(howdah, "[worker-2] 1 2 3 3")
        hosts.room = 0
        kill_slot(howdah, hosts, "worker-0")
        wait_for_line(howdah, "[worker-1] 2 0 2 2")
        run = finish(howdah)
    assert "[worker-0] saving" in howdah("logs", "--attempt", 0).stdout
    assert [cause["kind"] for cause in run["restarts"]] == ["resize", "lost"]
    assert [one["size"] for one in events(howdah, "attempt_started")] == [2, 3, 2]
    assert [task.get("rank") for task in run["tasks"]] == [None, 0, 1]
    assert howdah.json("rerun", "last", "--dry-run")["roles"]["worker"]["instances"] == "2:3"


def test_a_script_that_exits_well_on_the_warning_has_not_finished(howdah, on_hosts):
    script = f"trap 'exit 0' USR1; {TASK}"
    with on_hosts() as hosts:
        hosts.room = 1
        howdah(
            "run", "--on", "hosts", "-d", "-n", "1:2", "--resize-interval", 0, "sh", "-c", script
        )
        wait_for_line(howdah, "[worker-0] 0 0 1 1")
        hosts.room = 2
        wait_for_line(howdah, "[worker-1] 1 1 2 2")
        assert finish(howdah)["attempts"] == 2


def test_too_few_slots_never_start(howdah, on_hosts):
    with on_hosts() as hosts:
        hosts.room = 1
        flags = ["-n", "2:3", "--start-timeout", "2s"]
        run = howdah.json("run", "--on", "hosts", *flags, "echo", "started", status=124)
    assert run["cause"]["kind"] == "start_timeout" and not howdah("logs").stdout


def test_a_slot_that_fails_its_check_is_replaced_before_anything_starts(howdah, on_hosts):
    check = '[ $HOSTS_NODE != node1 ] || { echo "the disk is failing"; exit 7; }'
    with on_hosts():
        run = howdah.json("run", "--on", "hosts", "-n", 2, "--health-check", check, "true")
    assert run["attempts"] == 1 and [task["host"] for task in run["tasks"]] == ["node0", "spare"]
    (warning,) = run["warnings"]
    assert "worker-1 on node1 failed its health check" in warning
    assert "status 7: the disk is failing" in warning


@pytest.mark.parametrize(
    ("check", "words"), [("false", "status 1"), ("sleep 600", "took more than")]
)
def test_a_check_that_never_passes_fails_the_run(howdah, check, words):
    flags = ["--health-check", check, "--start-timeout", "600ms" if "sleep" in check else "1m"]
    done = howdah("run", *flags, "echo", "started", status=None)
    assert done.returncode in (124, 125) and not done.stdout and words in done.stderr
    assert not howdah.processes()


@on_every_engine
def test_the_check_runs_in_each_slot_and_resizing_works_or_is_refused_by_name(howdah, engine):
    flags = [*engine.flags(), "--env", "WORD=ok", "--health-check", '[ "$WORD" = ok ]']
    assert howdah("run", *flags, "-n", 2, "echo", "up").stdout.count("up") == 2
    for extra in (["-n", "1:2"], ["--spares", 1]):
        done = howdah("run", *flags, *extra, "true", status=None)
        if engine.name in ("slurm", "spark"):
            assert done.returncode == 2 and f"the {engine.name} engine" in done.stderr
        else:
            assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "-n", "3:2"], "3:2 is not MIN:MAX"),
        (["run", "-n", "0:2"], "--instances"),
        (["run", "-n", "1:2:3"], "--instances"),
        (["run", "-n", "1:2", "--framework", "tensorflow"], "tensorflow needs a gang of a fixed"),
        (["sweep", "-n", "1:2", "--trials", 2], "a sweep's trial has a fixed size"),
    ],
)
def test_a_size_that_cannot_work_is_refused(howdah, words, message):
    assert message in howdah(*words, "true", status=2).stderr


def test_show_says_where_the_time_went(howdah):
    script = """
        for step in $(seq 1 $((25 + HOWDAH_ATTEMPT * 20))); do
            echo "{\\"metrics\\": {\\"loss\\": 1}, \\"step\\": $step}" >>$HOWDAH_REPORT; sleep 0.1
        done
        [ $HOWDAH_ATTEMPT = 1 ]
    """
    run = howdah.json("run", "--restarts", 1, "sh", "-c", script)
    parts = {name: ms for name, ms in run["goodput"].items() if name.endswith("_ms")}
    assert sum(parts.values()) == run["ended_ms"] - run["created_ms"]
    assert parts["repeated_ms"] > 0 and parts["training_ms"] > 0
    assert run["goodput"]["share"] == pytest.approx(parts["training_ms"] / sum(parts.values()))
    shown = howdah("show").stdout
    assert f"goodput {run['goodput']['share']:.1%}" in shown and "work done again" in shown


def test_a_spare_gets_the_rest_of_the_lost_slots_input(howdah, on_hosts):
    with on_hosts() as hosts:
        flags = ["--on", "hosts", "--spares", 1, "--stdin", "worker-0"]
        client = howdah.start("run", *flags, "cat", stdin=subprocess.PIPE)
        print("one", file=client.stdin, flush=True)
        assert client.stdout.readline() == "[worker-0] one\n"
        wait_for(lambda: events(howdah, "standing_by"))
        hosts.room = 0
        kill_slot(howdah, hosts, "worker-0")
        wait_for(lambda: events(howdah, "promoted"))
        assert client.communicate("two\n", timeout=60)[0] == "[worker-0] two\n"
    assert client.returncode == 0
