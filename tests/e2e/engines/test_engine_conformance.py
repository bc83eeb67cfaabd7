"""What holds on every engine. The test clusters' nodes share this machine's files and processes,
which lets a test hold a task at a gate and look for what it leaves behind."""

import json
import re
import signal
import subprocess
import sys

import pytest
from engines import on_every_engine
from support import wait_for

pytestmark = on_every_engine


@pytest.fixture
def job(howdah, engine):
    def words(script, *flags):
        marked = ["--framework", "none", "--env", "TEST_MARK", "-n", 2, *flags]
        return ["run", *engine.flags(), *marked, "--", "sh", "-c", script]

    return words


def sleepers(howdah):
    return howdah.processes("sleep")


def test_a_run_succeeds_and_leaves_its_record(howdah, job, engine):
    script = """
        echo "out $HOWDAH_INDEX"; echo "err $HOWDAH_INDEX" >&2
        echo '{"metrics": {"loss": 0.5}, "step": 1}' >> "$HOWDAH_REPORT"
        echo "{\\"result\\": $HOWDAH_INDEX}" >> "$HOWDAH_REPORT"
        echo event > "$HOWDAH_LOGDIR/events-$HOWDAH_INDEX"
        touch "$HOME/.$HOWDAH_RUN_ID-$HOWDAH_INDEX" && rm "$HOME/.$HOWDAH_RUN_ID-$HOWDAH_INDEX"
        [ "$HOWDAH_INDEX" != 0 ] || echo weights > model.bin
    """
    done = howdah(*job(script, "--output", "model.bin", "--name", "a b"))
    assert sorted(done.stdout.splitlines()) == ["[worker-0] out 0", "[worker-1] out 1"]
    assert "[worker-1] err 1" in done.stderr
    run = howdah.show()
    assert (run["status"], run["engine"], run["name"]) == ("succeeded", engine.name, "a b")
    assert (run["attempts"], run["cause"], run["metrics"]) == (1, None, {"loss": 0.5})
    assert run["results"] == {"worker-0": 0, "worker-1": 1}
    assert [task["status"] for task in run["tasks"]] == ["succeeded"] * 2
    assert howdah("logs", "last", "worker-1", "--stderr", "--raw").stdout == "err 1\n"
    assert howdah("fs", "cat", f"{run['dir']}/outputs/model.bin").stdout == "weights\n"
    assert howdah("fs", "cat", f"{run['dir']}/logdir/events-1").stdout == "event\n"


def test_the_cause_is_the_task_that_failed(howdah, job):
    script = '[ "$HOWDAH_INDEX" = 0 ] && exec sleep 600; echo "no such shard" >&2; exit 7'
    done = howdah(*job(script), status=7)
    cause = howdah.show()["cause"]
    assert (cause["task"], cause["kind"]) == ("worker-1", "exit")
    assert cause["lines"] == ["no such shard"]
    assert cause["message"] in done.stderr
    assert not sleepers(howdah)


def test_a_gang_restarts_with_the_same_checkpoint_directory(howdah, job):
    script = """
        [ -d "$HOWDAH_CHECKPOINT_DIR" ] && echo "$HOWDAH_ATTEMPT $HOWDAH_CHECKPOINT_URL"
        [ "$HOWDAH_ATTEMPT$HOWDAH_INDEX" != 01 ] || exit 1
        [ "$HOWDAH_ATTEMPT" = 1 ] || exec sleep 600
    """
    lines = howdah(*job(script, "--restarts", 1)).stdout.splitlines()
    run = howdah.show()
    assert (run["attempts"], [cause["task"] for cause in run["restarts"]]) == (2, ["worker-1"])
    lines = [re.sub(r"howdah://\w+", "", line) for line in lines]  # a path, as ssh's hosts see it
    for attempt in (0, 1):
        assert f"[worker-1] {attempt} {run['checkpoint_dir']}" in lines


def test_a_script_keeps_its_files_and_resumes_with_them(howdah, job, tmp_path):
    script = """
        if [ "$HOWDAH_ATTEMPT" = 0 ]; then
            echo "shard $HOWDAH_INDEX" > "$HOWDAH_CHECKPOINT_DIR/shard-$HOWDAH_INDEX"
            [ "$HOWDAH_INDEX" = 1 ] || echo weights > model.pt
            touch "$MEET/$HOWDAH_INDEX"
            until [ -e "$MEET/0" ] && [ -e "$MEET/1" ]; do sleep 0.05; done
            exit 1
        fi
        echo $(cat model.pt "$HOWDAH_CHECKPOINT_DIR"/shard-*)
    """
    done = howdah(
        *job(script, "--restarts", 1, "--ship", "--pyenv", "none", "-e", f"MEET={tmp_path}")
    )
    assert sorted(done.stdout.splitlines()) == [
        f"[worker-{index}] weights shard 0 shard 1" for index in (0, 1)
    ]
    howdah("get", "last", "--to", "fetched")
    assert (howdah.cwd / "fetched/model.pt").read_text() == "weights\n"
    assert (howdah.cwd / "fetched/checkpoints/shard-1").read_text() == "shard 1\n"


def test_lines_arrive_while_it_runs_and_a_stop_leaves_no_process(howdah, job):
    script = "trap 'echo saved; exit' TERM; (setsid sleep 600 &); sleep 600 & echo up; wait"
    client = howdah.start(*job(script))
    assert {client.stdout.readline() for _ in range(2)} == {"[worker-0] up\n", "[worker-1] up\n"}
    wait_for(lambda: len(sleepers(howdah)) == 4)
    assert howdah.json("stop", "last")["status"] == "stopped"
    assert not sleepers(howdah)
    assert client.communicate(timeout=60)[0].count("saved") == 2
    assert client.returncode == 130


def test_ctrl_c_stops_the_run(howdah, job):
    client = howdah.start(*job("echo up; exec sleep 600"))
    assert client.stdout.readline()
    client.send_signal(signal.SIGINT)
    assert "stopped by Ctrl-C" in client.communicate(timeout=60)[1]
    assert (client.returncode, howdah.show()["status"]) == (130, "stopped")
    assert not sleepers(howdah)


def test_a_timeout_ends_it(howdah, job):
    howdah(*job("exec sleep 600", "--timeout", "1s"), status=124)
    assert howdah.show()["cause"]["kind"] == "timeout"
    assert not sleepers(howdah)


def test_a_shipped_environment_and_project_are_what_runs(howdah, engine, tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([sys._base_executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "installed.py").write_text("WORD = 'from the environment'\n")
    howdah.write("sibling.py", "WORD = 'from the project'\n")
    howdah.write(
        "train.py",
        """
        import json, installed, sibling
        print(json.dumps([installed.WORD, sibling.WORD, installed.__file__, sibling.__file__]))
        """,
    )
    done = howdah("run", *engine.flags(), "--pyenv", venv, "--code", ".", "train.py")
    *words, library, module = json.loads(done.stdout.removeprefix("[worker-0] "))
    assert words == ["from the environment", "from the project"]
    assert not library.startswith(str(venv)) and not module.startswith(str(howdah.cwd))
