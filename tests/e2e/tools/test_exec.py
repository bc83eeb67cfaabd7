"""howdah exec, in a local run. engines/ tries it on clusters, and hardening/ as a stranger."""

import getpass
import json
import random
import time

import pytest
from support import wait_for
from terminals import Terminal

LEAVES = "(setsid env -i TEST_MARK=$TEST_MARK tail -f /dev/null &); nohup tail -f /dev/null &"


@pytest.fixture
def inside(howdah):
    """Runs a command in a run that waits, and that must then end as if nothing had happened."""
    script = "until [ -e go ]; do sleep 0.05; done"
    client = howdah.start("run", "--procs", 2, "--memory", "100m", "sh", "-c", script)
    wait_for(lambda: howdah("exec", "last", "worker-0", "true", status=None).returncode == 0)
    yield lambda *words, **options: howdah("exec", "last", "worker-0.1", "--", *words, **options)
    howdah.write("go", "")
    assert client.wait(60) == 0 and not howdah.show()["warnings"]
    assert not howdah.processes()


def test_streams_words_and_status_are_the_commands(inside):
    script = 'echo "$HOWDAH_PROCESS $1"; echo bad >&2; exit 7'
    done = inside("sh", "-c", script, "sh", "a  $b 'é", status=7)
    assert (done.stdout, done.stderr) == ("worker-0.1 a  $b 'é\n", "bad\n")
    data = random.Random(0).randbytes(5 << 20)
    assert inside("cat", input=data, text=False).stdout == data
    assert inside("head", "-c3", input=data, text=False).stdout == data[:3]
    inside("sh", "-c", "kill -9 $$", status=137)
    assert "sh -c" in inside("ls | wc", status=127).stderr


def test_its_failures_and_memory_are_not_the_tasks(inside):
    script = "import time; big = b'x' * (200 << 20); time.sleep(0.6); 1 / 0"
    assert "ZeroDivisionError" in inside("python", "-c", script, status=1).stderr


def test_nothing_is_left_when_it_ends_or_its_client_dies(howdah, inside):
    inside("sh", "-c", LEAVES)
    assert not howdah.processes("tail")
    stubborn = f"trap '' TERM HUP; {LEAVES} wait"
    client = howdah.start("exec", "last", "worker-0", "--", "sh", "-c", stubborn)
    wait_for(lambda: len(howdah.processes("tail")) == 2)
    client.kill()
    wait_for(lambda: not howdah.processes("tail") and not howdah.processes("howdah-exec"))


def test_it_ends_with_the_run_even_if_its_output_is_not_read(howdah, inside):
    client = howdah.start("exec", "last", "worker-0", "--", "yes")
    assert client.stdout.readline() == "y\n"
    howdah.write("go", "")
    wait_for(lambda: howdah.show()["status"] == "succeeded")
    assert not howdah.processes("yes")
    client.communicate(timeout=60)
    assert client.returncode == 125


def test_a_shell_has_job_control_and_follows_the_terminals_size(howdah, inside):
    shell = Terminal(howdah, "exec", "last", "worker-0")
    shell.type("tail -f /dev/null\r")
    wait_for(lambda: howdah.processes("tail"))
    shell.type("\x03")
    wait_for(lambda: not howdah.processes("tail"))
    shell.resize(11, 111)
    shell.type("until stty size | grep '1 1'; do sleep 0.05; done; exit\r")
    shell.expect("11 111")
    assert shell.wait() == 0


def test_the_record_notes_who_ran_what_without_its_secrets(howdah, inside):
    inside("echo", "--password", "hunter2hunter2")
    events = howdah("logs", "--file", "events.jsonl").stdout
    noted = [event for event in map(json.loads, events.splitlines()) if event["event"] == "exec"]
    assert noted[-1]["client"].startswith(f"{getpass.getuser()}@")
    assert noted[-1]["process"] == "worker-0.1" and noted[-1]["command"][:2] == [
        "echo",
        "--password",
    ]
    assert "hunter2" not in events


def test_a_task_or_a_run_that_is_not_there_is_refused(howdah, inside):
    said = howdah("exec", "last", "worker-1", "true", status=2).stderr
    assert 'no task or process "worker-1"' in said
    howdah("run", "true")
    assert "has ended" in howdah("exec", "last", "worker-0", status=2).stderr
    howdah("rm", "last")


def test_a_trial_is_named_as_in_its_logs(howdah):
    howdah("sweep", "--detach", "--vary", "a=1,2", "--parallel", 2, "sleep", 600)
    words = ["exec", "last", "trial-1", "--", "printenv", "HOWDAH_PROCESS"]
    assert wait_for(lambda: howdah(*words, status=None).stdout) == "trial-1\n"
    names = [process["name"] for process in howdah.json("top", "--for", "1s")["processes"]]
    assert sorted(names) == ["trial-0", "trial-1"]
    howdah("stop", "last")


@pytest.mark.full
def test_output_waits_for_a_pager_longer_than_a_link_may_be_silent(howdah, inside):
    client = howdah.start("exec", "last", "worker-0", "--", "seq", 1_000_000)
    assert client.stdout.readline() == "1\n"
    time.sleep(75)
    assert client.stdout.read().split() == [str(number) for number in range(2, 1_000_001)]
    assert client.wait(60) == 0
