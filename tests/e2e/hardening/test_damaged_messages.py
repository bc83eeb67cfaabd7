"""Seeded damage to what tasks, helper programs and other nodes say. Each reader must bear it."""

import contextlib
import json
import socket

import psk
import pytest
from damage import damaged, seeds, with_odd_value
from support import ROOT

HELLO = {"event": "hello", "id": "none", "nodes": 2, "restarts": 0, "node_rank": 1, "procs": 1}
HELLO |= {"gpus": -1, "role": "default", "name": "peer", "address": "127.0.0.1"}
STOP = {"event": "stop", "message": "stopped by Ctrl-C", "force": False}
ADMITTED = {
    "event": "admitted",
    "slot": 1,
    "grant": 1,
    "run": "20310214-093000-417k2f",
    "place": "a",
}
FINISHED = {"event": "finished", "summary": {"status": "failed", "exit_status": 3, "cause": {}}}
GIT = b"# branch.oid 1234abcd\n# branch.head main\n1 .M N... 100644 100644 100644 a b file\n"
TASK = """
import os, random, signal, socket, time
from damage import damaged
for seed in range(300):
    rng = random.Random(seed)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as agent:
        fields = [b"0", b"worker-0", b"12345", b"ValueError: a", b"Traceback"]
        agent.sendto(damaged(rng, b"\\0".join(fields)), "\\0" + os.environ["HOWDAH_AGENT"])
"""
STACK = """
import os, random, signal, time
from damage import damaged
rng = random.Random(0)
sound = b'Stack:\\n  File "/lib/python3/site-packages/a.py", line 1 in f\\n'
def answer(*_):
    with open(os.environ["HOWDAH_STACK"], "ab") as file:
        file.writelines(damaged(rng, sound) for _ in range(300))
signal.signal(signal.SIGURG, answer)
print("ready", flush=True)
time.sleep(600)
"""
WITH_DAMAGE = {"PYTHONPATH": ROOT / "tests/e2e"}


def say(link, rng, *messages):
    odd = rng.randrange(len(messages))
    with contextlib.suppress(OSError):
        for at, message in enumerate(messages):
            line = json.dumps(message).encode() + b"\n"
            link.sendall(damaged(rng, line) if at == odd else line)


def node(howdah, rank, port):
    where = [f"--node-rank={rank}", "--master-addr=127.0.0.1", f"--master-port={port}"]
    flags = ["--nnodes=2", "--rdzv-conf=timeout=0.5", "--start-timeout=0.5", "--no-python"]
    return howdah.start("torchrun", *where, *flags, "true", errors="replace")


def test_the_host_of_a_rendezvous(howdah, pytestconfig):
    statuses = set()
    for rng in seeds(pytestconfig, 10):
        with socket.create_server(("127.0.0.1", 0)) as holder:
            address = holder.getsockname()
        host = node(howdah, 0, address[1])
        while host.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(address, 30) as plain:
                link = psk.Link(plain, accepts=False)
                say(link, rng, HELLO, HELLO)
                link.expect("admitted")
                say(link, rng, STOP, STOP)
        statuses.add(host.returncode)
    assert min(statuses) >= 0 and 130 in statuses


def test_a_node_at_a_rendezvous(howdah, pytestconfig):
    statuses = set()
    for rng in seeds(pytestconfig, 10):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            attendee = node(howdah, 1, listener.getsockname()[1])
            with listener.accept()[0] as plain:
                link = psk.Link(plain, accepts=True)
                link.expect("hello")
                say(link, rng, ADMITTED, FINISHED)
        statuses.add(attendee.wait(60))
    assert min(statuses) >= 0 and 3 in statuses


def test_the_server_of_the_python_package(howdah, pytestconfig):
    url = str(howdah.write("file", "content"))
    numbers = {"offset": 1, "length": 3, "version": 0, "size": 7}
    lines = [
        json.dumps(with_odd_value(rng, numbers | {"op": rng.choice(["read", "stat", "list"])}))
        for rng in seeds(pytestconfig, 300)
    ]
    asked = "".join(line.replace("{", f'{{"url": "{url}", ', 1) + "\n" for line in lines)
    server = howdah.start("fs", "serve", stdin=-1)
    for line in asked.splitlines(keepends=True):
        print(line, end="", file=server.stdin, flush=True)
        while (answer := server.stdout.readline()).strip().isdigit():
            assert server.stdout.read(int(answer)) in "content"
        assert json.loads(answer).keys() <= {"result", "error"}


def test_gits_answer(howdah, pytestconfig):
    (howdah.cwd / ".git").mkdir()
    howdah.write("git", "#!/bin/sh\nexec cat answer").chmod(0o755)
    commits = set()
    for rng in seeds(pytestconfig, 15):
        (howdah.cwd / "answer").write_bytes(damaged(rng, damaged(rng, GIT)))
        run = howdah.json("run", "true", env={"PATH": f"{howdah.cwd}:{howdah.env['PATH']}"})
        commits.add((run["git"] or {}).get("commit"))
    assert "1234abcd" in commits and len(commits) > 1


@pytest.mark.parametrize("status", [0, 3])
def test_reports_of_raises(howdah, status):
    howdah.write("task.py", TASK + f"os._exit({status})")
    howdah("run", "task.py", env=WITH_DAMAGE, status=status, errors="replace")
    assert howdah.show()["exit_status"] == status


def test_stacks(howdah):
    howdah.write("task.py", STACK)
    run = howdah.start("run", "task.py", env=WITH_DAMAGE)
    assert "ready" in run.stdout.readline()
    assert 'File "a.py", line 1 in f' in howdah("stacks", errors="replace").stdout
    assert run.poll() is None
