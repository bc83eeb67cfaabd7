"""pdb in a task, and a task's standard input."""

import hashlib
import random
import subprocess
import time

import pytest
from support import tools, wait_for
from terminals import Terminal

EVERY_RANK = """
    import os
    rank = int(os.environ["HOWDAH_RANK"])
    breakpoint()
    print("first", rank)
    print("second", rank)
"""
DDP = """
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    batch = torch.full((1, 2), dist.get_rank() + 0.5)
    dist.breakpoint(rank=1)
    model(batch).sum().backward()
    print("gradient", model.module.weight.grad.tolist())
    dist.destroy_process_group()
"""


@pytest.mark.parametrize("python", ["test", pytest.param("python314", marks=pytest.mark.full)])
def test_a_prompt_steps_edits_and_is_interrupted(howdah, python):
    howdah.write("train.py", EVERY_RANK)
    terminal = Terminal(howdah, "run", tools(python) / "bin/python", "train.py")
    terminal.ask("until 5", r"first 0")
    terminal.ask("p 40 + 1", "41")
    terminal.ask("\x1b[A\x7f2", "42")  # the last command, with another last digit
    terminal.ask("import time; print('a' * 3); time.sleep(600)", "aaa")
    terminal.type("\x03")
    terminal.expect("KeyboardInterrupt")
    terminal.ask("c", "second 0")
    assert terminal.wait() == 0
    assert howdah("logs").stdout == "[worker-0] first 0\n[worker-0] second 0\n"


def test_ranks_take_turns_and_the_stall_timeout_rests(howdah):
    howdah.write("train.py", EVERY_RANK)
    flags = ["--procs", 2, "--stall-timeout", "2s", "--stall-startup", "2s"]
    howdah("run", "--detach", *flags, "--breakpoint-timeout", "60s", "train.py")
    wait_for(lambda: howdah("logs", "--file", "events.jsonl").stdout.count('"paused"') == 2)
    terminal = Terminal(howdah, "attach")
    terminal.ask("p f'rank {rank}'", "rank 0")
    terminal.type("\x1d")
    terminal.expect(r"worker-0\.1 is at a breakpoint")
    terminal.ask("p f'rank {rank}'", "rank 1")
    time.sleep(3)
    terminal.type("c\r")
    terminal.expect(r"worker-0\.0 is at a breakpoint")
    terminal.ask("c", "second 0")
    assert terminal.wait() == 0


def test_a_prompt_outlasts_its_client(howdah):
    howdah.write("train.py", EVERY_RANK)
    howdah("run", "--detach", "train.py")
    killed = Terminal(howdah, "attach")
    killed.ask("rank = 5; print('a' * 3)", "aaa")
    killed.process.terminate()
    assert killed.wait() < 0
    leaving = Terminal(howdah, "attach")
    leaving.ask("p rank * 11", "55")
    leaving.type("\x1c")
    Terminal(howdah, "attach").ask("c", "second 5")
    assert leaving.wait() == 0


def test_a_breakpoint_that_nobody_takes_is_announced_and_fails(howdah):
    howdah.write("train.py", EVERY_RANK.replace("breakpoint()", "rank and breakpoint()"))
    flags = ["-n", 2, "--breakpoint-timeout", "3s"]
    said = howdah("run", *flags, "train.py", status=1, start_new_session=True).stderr
    run = howdah.show()
    assert "worker-1 is waiting at a breakpoint, train.py:4" in said
    assert f"`howdah attach {run['id']}`" in said and "fails in 3s" in said
    assert run["cause"]["task"] == "worker-1"
    assert "nobody attached to the breakpoint at train.py:4 within 3s" in run["cause"]["message"]


def test_a_post_mortem_has_a_prompt_and_quitting_fails(howdah):
    script = "import pdb\ntry: 1 / 0\nexcept Exception: pdb.post_mortem()\nbreakpoint()\nprint(1)"
    terminal = Terminal(howdah, "run", howdah.write("train.py", script))
    terminal.expect("breakpoint, train.py:2")
    terminal.ask("c", "breakpoint, train.py:5")
    terminal.ask("q", "BdbQuit")
    assert terminal.wait() == 1


@pytest.mark.unsanitized
def test_the_breakpoint_of_torch_distributed(howdah):
    howdah.write("train.py", DDP)
    howdah.env["PATH"] = f"{tools('torch') / 'bin'}:{howdah.env['PATH']}"
    terminal = Terminal(howdah, "torchrun", "--nproc-per-node", 2, "train.py")
    terminal.expect(r"worker-0\.1 is at a breakpoint, train\.py:7")
    terminal.ask("up", r"dist\.breakpoint\(rank=1\)")
    terminal.ask("p batch.mul_(5)", r"7\.5")
    terminal.ask("c", r"gradient \[\[4\.0, 4\.0\]\]")
    assert terminal.wait() == 0


def test_pdb_reads_commands_that_torchrun_was_piped(howdah):
    howdah.write("train.py", EVERY_RANK)
    assert "second 9" in howdah("torchrun", "train.py", input="rank = 9\nc\n").stdout


def test_torchrun_takes_only_the_input_that_is_read(howdah):
    """A shell loop that reads its lines from the same descriptor keeps the rest."""
    with howdah.write("lines", "one\ntwo\n").open() as lines:
        script = "read line; echo $line"
        said = howdah("torchrun", "--no-python", "sh", "-c", script, stdin=lines).stdout
        assert (said, lines.read()) == ("[worker-0] one\n", "two\n")
        lines.seek(0)
        assert howdah("run", "cat", stdin=lines).stdout == ""


def test_a_question_shows_before_it_is_answered(howdah):
    howdah.write("train.py", "print(input('Overwrite? ').upper())")
    terminal = Terminal(howdah, "run", "--procs", 1, "--stdin", "worker-0", "train.py")
    terminal.expect("Overwrite\\? ")
    terminal.type("yes\r")
    terminal.expect("YES")
    assert terminal.wait() == 0


def test_one_process_of_a_task_gets_the_input(howdah):
    said = howdah("run", "--procs", 3, "--stdin", "worker-0.2", "cat", input="a\n").stdout
    assert said == "[worker-0.2] a\n"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["run", "--stdin", "worker-1"], 'no task or process "worker-1"'),
        (["run", "--stdin", "worker-0", "--detach"], "a detached run has no client"),
        (["sweep", "--vary", "a=1,2", "--stdin", "worker-0"], "trials cannot share"),
    ],
)
def test_input_that_cannot_be_given_is_refused(howdah, words, complaint):
    assert complaint in howdah(*words, "cat", status=2).stderr


@pytest.mark.full
@pytest.mark.timeout(500)
def test_input_whose_client_is_gone_is_never_taken_for_the_whole(howdah, on_hosts):
    with on_hosts():
        flags = ["--on", "hosts", "--stdin", "worker-0"]
        client = howdah.start("run", *flags, "sh", "-c", "cat; echo whole", stdin=subprocess.PIPE)
        print("part", file=client.stdin, flush=True)
        assert client.stdout.readline() == "[worker-0] part\n"
        client.kill()
        run = howdah.json("attach", status=125, timeout=400)
    assert "worker-0 lacks the rest of its input" in run["cause"]["message"]
    assert howdah("logs").stdout == "[worker-0] part\n"


def test_input_and_a_breakpoint_outlast_a_coordinator(howdah, on_hosts):
    script = """
        import hashlib, sys
        first = sys.stdin.buffer.read(1000)
        print("reading")
        print(hashlib.sha256(first + sys.stdin.buffer.read()).hexdigest())
    """
    howdah.write("read.py", script)
    howdah.write("stop.py", EVERY_RANK)
    data = random.Random(0).randbytes(2 << 20)
    command = ["sh", "-c", "exec python $(test $HOWDAH_RANK = 0 && echo read || echo stop).py"]
    with on_hosts() as hosts:
        flags = ["--on", "hosts", "-n", 2, "--stdin", "worker-0"]
        terminal = Terminal(howdah, "run", *flags, *command, stdin=subprocess.PIPE, text=False)
        terminal.process.stdin.write(data[: 1 << 20])
        terminal.ask("rank = 6; print('a' * 3)", "aaa")
        howdah("exec", "last", "worker-0", "true")  # which the successor finds in the journal
        (coordinator,) = howdah.processes("howdah-coord")
        coordinator.kill()
        terminal.process.stdin.write(data[1 << 20 :])
        terminal.process.stdin.close()
        terminal.expect("is at a breakpoint")
        howdah("exec", "last", "worker-1", "true")
        terminal.ask("c", "second 6")
        assert terminal.wait() == 0 and len(hosts.coordinators) == 2
    assert hashlib.sha256(data).hexdigest() in terminal.screen


@pytest.mark.full
def test_a_warm_process_has_a_prompt(howdah):
    """torch imports pdb, so in a later trial that is loaded before the hook is."""
    script = """
        import torch, time
        if time.process_time() < 0.3:  # it has not paid for that import
            breakpoint()
        print("done")
    """
    python = tools("torch") / "bin/python"
    flags = ["--trials", 20, "--parallel", 1]
    terminal = Terminal(howdah, "sweep", *flags, python, howdah.write("train.py", script))
    terminal.ask("p 6 * 7", "42")
    terminal.ask("c", "done")
    howdah("stop", "last", "--force")
