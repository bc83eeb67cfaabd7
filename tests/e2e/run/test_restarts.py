import pytest
from gangs import events, lines_by_tag, sh


def test_the_whole_gang_restarts_with_the_same_checkpoints(howdah):
    script = """echo $HOWDAH_ATTEMPT $HOWDAH_CHECKPOINT_DIR; : >$HOWDAH_ATTEMPT.$RANK
        [ $HOWDAH_ATTEMPT = 2 ] && exit
        [ $RANK = 0 ] && exec sleep 600
        until [ -e $HOWDAH_ATTEMPT.0 ]; do sleep 0.01; done; exit 3"""
    done = howdah("run", "-n", 2, "--restarts", 5, *sh(script))
    run = howdah.show()
    expected = [f"{attempt} {run['dir']}/checkpoints" for attempt in range(3)]
    assert lines_by_tag(done.stdout) == {"worker-0": expected, "worker-1": expected}
    assert (run["status"], run["attempts"], run["cause"]) == ("succeeded", 3, None)
    assert [(c["attempt"], c["task"]) for c in run["restarts"]] == [
        (0, "worker-1"),
        (1, "worker-1"),
    ]
    assert sum(event["event"] == "joined" for event in events(howdah)) == 2  # the slots were kept


def test_restarts_back_off_and_run_out(howdah):
    done = howdah("run", "--restarts", 3, *sh("exit $((10 + HOWDAH_ATTEMPT))"), status=13)
    assert "attempt 2 failed: worker-0 exited with status 12; restarting in 1s" in done.stderr
    log = events(howdah)
    closed = [event["time_ms"] for event in log if event["event"] == "attempt_closed"]
    opened = [event["time_ms"] for event in log if event["event"] == "attempt_opened"]
    assert len(opened) == 4
    assert opened[2] - closed[1] >= 495 and opened[3] - closed[2] >= 995


def test_a_wrappers_child_is_gone_before_the_restart(howdah):
    howdah.write(
        "child.py",
        """
        import os, pathlib, signal, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        pathlib.Path("pids").write_text(f"{os.getppid()} {os.getpid()}")
        time.sleep(600)
        """,
    )
    script = """if [ $HOWDAH_ATTEMPT = 1 ]; then
            for pid in $(cat pids); do kill -0 $pid && exit 9; done; exit 0
        fi
        if [ $RANK = 1 ]; then until [ -s pids ]; do sleep 0.01; done; exit 1; fi
        python child.py; true"""
    assert (
        howdah.json("run", "-n", 2, "--restarts", 1, "--grace", 0.3, *sh(script))["attempts"] == 2
    )


@pytest.mark.parametrize("healthy, attempts, status", [("100ms", 3, 0), ("1h", 2, 1)])
def test_a_healthy_attempt_resets_the_count(howdah, healthy, attempts, status):
    script = "sleep 0.2; [ $HOWDAH_ATTEMPT = 2 ]"
    run = howdah.json(
        "run", "--restarts", 1, "--healthy-after", healthy, *sh(script), status=status
    )
    assert run["attempts"] == attempts
