"""Live, whole, tagged and stored lines, whatever is written and whoever reads."""

import os
import pty
import random
import resource
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from gangs import lines_by_tag, read_lines, sh
from support import wait_for

GATE = "until [ -e go ]; do sleep 0.01; done"


def stored(howdah, name, attempt=0):
    return Path(howdah.show()["dir"], "logs", str(attempt), name)


def test_each_stream_goes_to_its_own(howdah):
    done = howdah("run", *sh("echo out; echo; echo err >&2; printf 'no newline'"))
    assert done.stdout == "[worker-0] out\n[worker-0] \n[worker-0] no newline\n"
    assert lines_by_tag(done.stderr) == {"worker-0": ["err"]}


def test_lines_written_in_parts_stay_whole(howdah):
    howdah.write(
        "parts.py",
        """
        import os, time
        for i in range(200):
            for part in (os.environ["RANK"], f" line {i} ", "x" * (i * 40), "\\n"):
                os.write(1 + i % 2, part.encode())
                time.sleep(0.0003)
        """,
    )
    done = howdah("run", "-n", 4, "parts.py", stderr=subprocess.STDOUT)
    lines = lines_by_tag(done.stdout)
    for rank in range(4):
        assert sorted(lines[f"worker-{rank}"]) == sorted(
            f"{rank} line {i} {'x' * (i * 40)}" for i in range(200)
        )


def test_pythons_output_is_live(howdah):
    howdah.write("slow.py", "import time\nprint('first')\ntime.sleep(600)")
    run = howdah.start("run", "slow.py", env={"PYTHONUNBUFFERED": None})
    assert read_lines(run, 1) == ["[worker-0] first\n"]


def test_logs_replay_in_the_order_of_writing(howdah):
    turns = """for t in $(seq $RANK 2 5); do
        until [ -e $t ]; do sleep 0.01; done; echo $t; sleep 0.2; : >$((t + 1))
    done"""
    howdah.write("0", "")
    expected = "".join(f"[worker-{t % 2}] {t}\n" for t in range(6))
    assert howdah("run", "-n", 2, *sh(turns)).stdout == expected
    assert howdah("logs").stdout == expected


def test_any_bytes_are_stored_as_written(howdah):
    data = random.Random(1).randbytes(3_000_000)
    (howdah.cwd / "data").write_bytes(data)
    done = howdah("run", *sh("cat data; exit 1"), text=False, status=1)
    assert all(line.startswith(b"[worker-0] ") for line in done.stdout.split(b"\n")[:-1])
    assert stored(howdah, "worker-0.stdout").read_bytes() == data
    assert howdah("logs", "--raw", text=False).stdout == data
    assert howdah.show()["cause"]["lines"]
    assert "\x1b" not in done.stderr.decode()


@pytest.mark.parametrize("bar", ["'\\r%s%%'", "'%s%%\\r'"])
def test_a_progress_bar_shows_as_it_is_drawn(howdah, bar):
    run = howdah.start("run", *sh(f"printf {bar} 10 20; {GATE}; printf {bar} 100"))
    assert read_lines(run, 2) == ["[worker-0] 10%\n", "[worker-0] 20%\n"]
    howdah.write("go", "")
    assert run.communicate()[0] == "[worker-0] 100%\n"
    assert stored(howdah, "worker-0.stdout").read_bytes().count(b"\r") == 3


@pytest.mark.full
def test_a_bar_that_is_redrawn_for_ten_seconds_keeps_showing(howdah):
    draw = "for i in $(seq 99); do printf '\\r%s%%' $i; sleep 0.1; done"
    run = howdah.start("run", *sh(f"{draw}; {GATE}; printf '\\r100%%'"))
    shown = []
    while "[worker-0] 99%\n" not in shown:
        shown += read_lines(run, 1)
    assert len(shown) > 5
    howdah.write("go", "")
    assert run.stdout.read() == "[worker-0] 100%\n" and run.wait(60) == 0


def test_windows_line_ends_are_no_progress_bar(howdah):
    done = howdah("run", "printf", "a\\r\\n\\r\\nb\\r\\n", text=False)
    assert done.stdout == b"[worker-0] a\r\n[worker-0] \r\n[worker-0] b\r\n"


def test_on_a_terminal_a_bar_is_redrawn_in_place(howdah):
    ours, theirs = pty.openpty()
    script = f"printf '\\r10%%'; {GATE}; printf '\\r100%%\\ndone\\n'"
    howdah.start("run", *sh(script), stdout=theirs, env={"TERM": "xterm"})
    screen = b""
    while b"10%" not in screen:
        screen += os.read(ours, 999)
    howdah.write("go", "")
    while b"done\r\n" not in screen:
        screen += os.read(ours, 999)
    os.close(ours)
    os.close(theirs)
    assert screen.count(b"\n") == 2
    assert screen.endswith(b"\r\x1b[K[worker-0] 100%\r\n[worker-0] done\r\n")


def peak_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def own_peak_bytes(howdah, client):
    return max(
        map(
            peak_bytes,
            [client, *howdah.processes("howdah-coord"), *howdah.processes("howdah-agent")],
        )
    )


@pytest.mark.unsanitized
def test_a_100_mb_line_stays_whole_and_takes_no_memory(howdah):
    script = "if [ $RANK = 0 ]; then head -c 100000000 /dev/zero; fi; echo end; " + GATE
    run = howdah.start("run", "-n", 2, *sh(script), text=False)
    assert sorted(read_lines(run, 2)) == [
        b"[worker-0] " + bytes(100_000_000) + b"end\n",
        b"[worker-1] end\n",
    ]
    assert own_peak_bytes(howdah, run) < 16 << 20
    assert stored(howdah, "worker-0.stdout").stat().st_size == 100_000_004


@pytest.mark.unsanitized
def test_a_reader_that_does_not_read_holds_nothing_up(howdah):
    run = howdah.start("run", *sh(f"seq 5000000; : >written; {GATE}"))
    wait_for((howdah.cwd / "written").exists)
    assert own_peak_bytes(howdah, run) < 16 << 20
    howdah.write("go", "")
    wait_for(lambda: howdah.show()["status"] == "succeeded")
    output = run.communicate()[0]
    assert output.count("\n") == 5_000_000 and output.endswith("[worker-0] 5000000\n")


def test_ctrl_c_works_while_the_reader_does_not_read(howdah):
    run = howdah.start("run", *sh("seq 1000000; : >written; sleep 600"))
    wait_for((howdah.cwd / "written").exists)
    wait_for(lambda: psutil.Process(run.pid).status() == psutil.STATUS_SLEEPING)
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 130
    assert "not all output was shown" in run.stderr.read()


def test_a_short_run_finishes_after_its_reader_left(howdah):
    run = howdah.start("run", "seq", 300000)
    assert read_lines(run, 1) == ["[worker-0] 1\n"]
    run.stdout.close()
    assert run.wait(60) == 0
    assert stored(howdah, "worker-0.stdout").read_text().endswith("\n300000\n")


def test_an_endless_run_ends_after_its_reader_left(howdah):
    run = howdah.start("run", *sh("while echo more; do sleep 0.01; done"))
    read_lines(run, 1)
    run.stdout.close()
    assert run.wait(60) == 130
    assert "its output was closed" in howdah.show()["cause"]["message"]
    assert not howdah.processes()


def test_a_full_disk_drops_output_and_says_so_but_the_run_goes_on(howdah):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = howdah("run", *sh("seq 200000; echo why >&2; exit 4"), preexec_fn=small_files, status=4)
    assert "output for worker-0.stdout is being dropped: File too large" in done.stderr
    assert howdah.show()["cause"]["lines"][-1] == "why"


def test_what_a_wrapper_passes_on_late_is_not_lost(howdah):
    done = howdah("run", "bash", "-c", "exec > >(cat); seq 3")
    assert lines_by_tag(done.stdout) == {"worker-0": ["1", "2", "3"]}


def test_logs_picks_a_task_an_attempt_and_a_stream(howdah):
    script = """echo out $RANK $HOWDAH_ATTEMPT; echo err $RANK >&2; : >$HOWDAH_ATTEMPT.$RANK
        until [ $(ls $HOWDAH_ATTEMPT.* | wc -l) = 22 ]; do sleep 0.1; done
        test $HOWDAH_ATTEMPT = 1"""
    howdah("run", "-n", 11, "--procs", 2, "--restarts", 1, *sh(script))
    everything = howdah("logs", "last")
    assert everything.stdout.count("\n") == 44 and "attempt 0 failed" in everything.stderr
    assert lines_by_tag(howdah("logs", "--task", "worker-1", "--attempt", 0).stdout) == {
        "worker-1.0": ["out 2 0"],
        "worker-1.1": ["out 3 0"],
    }
    assert howdah("logs", "last", "worker-1.1", "--stdout", "--raw").stdout == "out 3 0\nout 3 1\n"
    assert (
        howdah("logs", "-t", "worker-0.0", "-a", "last", "--stderr").stdout
        == "[worker-0.0] err 0\n"
    )
    assert howdah("logs", "--task", "worker").stdout == everything.stdout
    assert 'did you mean "worker-1"' in howdah("logs", "-t", "wroker-1", status=2).stderr
    assert "from 0 to 1" in howdah("logs", "--attempt", 2, status=2).stderr


def test_logs_follow_gives_the_past_and_then_the_future(howdah):
    run = howdah("run", "--detach", *sh(f"echo before; {GATE}; echo after")).stdout.strip()
    follower = howdah.start("logs", "-f", run)
    assert read_lines(follower, 1) == ["[worker-0] before\n"]
    assert howdah("logs", run).stdout == "[worker-0] before\n"
    howdah.write("go", "")
    assert follower.communicate()[0] == "[worker-0] after\n"
    assert follower.returncode == 0


def test_nested_bars_never_move_the_cursor_and_colours_stay(howdah):
    inner = "".join(f"\n\r{text}\x1b[A" for text in ["batch 1", "batch 2", "       "])
    (howdah.cwd / "bars").write_text(
        f"\x1b[?25l\repoch 0{inner}\repoch 1\n\x1b[1mbold\n", newline=""
    )
    lines = lines_by_tag(howdah("run", "cat", "bars").stdout)["worker-0"]
    assert lines == ["epoch 0", "batch 1", "batch 2", "epoch 1", "\x1b[1mbold"]
    assert howdah("logs", env={"NO_COLOR": 1}).stdout.endswith("[worker-0] bold\n")
    assert howdah("logs", "--raw", env={"NO_COLOR": 1}).stdout.endswith("\x1b[1mbold\n")


def test_output_that_cannot_be_written_is_no_success(howdah):
    with open("/dev/full", "w") as full:
        done = howdah("run", "echo", "hello", stdout=full, status=125)
    assert "No space left" in done.stderr and howdah("logs").stdout == "[worker-0] hello\n"
