"""Nodes that are started by hand, with `howdah torchrun` on each."""

import base64
import ctypes
import functools
import hmac
import json
import re
import signal
import socket
import subprocess

import psk
import psutil
import pytest
from support import tools, wait_for
from terminals import Terminal
from torchruns import EXAMPLE, SHOW, digests, places, with_torch

SECRET = "0123456789abcdef" * 2
WAITS = ["--no-python", "sh", "-c", "echo up; until [ -e finish ]; do sleep 0.05; done"]


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


@pytest.fixture
def node(howdah, port):
    """Starts one node of a job by hand, in the background."""
    howdah.write("show.py", SHOW)

    def start(rank, *words, nodes=2, on_terminal=False, **options):
        where = [f"--node_rank={rank}", "--master_addr=127.0.0.1", f"--master_port={port}"]
        if rank is None:
            where = ["--rdzv-backend=c10d", f"--rdzv-endpoint=localhost:{port}"]
        words = ["torchrun", f"--nnodes={nodes}", *where, *words]
        return Terminal(howdah, *words) if on_terminal else howdah.start(*words, **options)

    return start


def finish(*nodes, status=0):
    outputs = [one.communicate(timeout=200) for one in nodes]
    assert [one.returncode for one in nodes] == [status] * len(nodes), outputs
    return ["".join(out for out, _ in outputs), *(err for _, err in outputs)]


def is_listening(howdah):
    return any(one.net_connections("tcp") for one in howdah.processes("howdah-coord"))


def test_nodes_of_unequal_size_meet_in_any_order(node, port):
    last = node(2, "--nproc-per-node=1", "--role=b", "show.py", nodes=3)
    assert "waiting for 3 nodes" in last.stderr.readline()
    rest = [node(rank, f"--nproc-per-node={rank + 1}", "show.py", nodes=3) for rank in (1, 0)]
    output = finish(last, *rest)[0]
    assert places(output) == ["0 4 0 1 0 3", "1 4 0 2 1 3", "2 4 1 2 1 3", "3 4 0 1 2 3"]
    assert places(output, ["ROLE_RANK", "ROLE_WORLD_SIZE"]) == ["0 3", "1 3", "2 3", "0 1"]
    assert set(places(output, ["MASTER_ADDR", "MASTER_PORT"])) == {f"127.0.0.1 {port}"}


def test_c10d_gives_out_the_ranks(node):
    output = finish(*[node(None, "--rdzv-id=7", "show.py", nodes=3) for _ in range(3)])[0]
    assert places(output, ["RANK", "GROUP_RANK", "TORCHELASTIC_RUN_ID"]) == [
        f"{rank} {rank} 7" for rank in range(3)
    ]


def test_strangers_and_misfits_do_not_disturb_a_rendezvous(howdah, node, port):
    first = node(0, "show.py")
    wait_for(lambda: is_listening(howdah))
    strangers = [socket.create_connection(("127.0.0.1", port)) for _ in range(4)]
    for one, noise in zip(
        strangers, [b"GET / HTTP/1.1\r\n", b'{"event":"hello"}\n', b"\xff\0"], strict=False
    ):
        one.sendall(noise)
    for misfit, complaint in [
        (node(1, "--rdzv-id=other", "show.py"), "another --rdzv-id"),
        (node(1, "--output=model", "show.py"), "its job keeps other files"),
        (node(1, "show.py", nodes=3), "its job has --nnodes 2"),
        (node(0, "--rdzv-conf=is_host=0", "show.py"), "another node has --node-rank 0"),
    ]:
        assert complaint in finish(misfit, status=2)[1]
    assert f"port {port} is in use" in finish(node(0, "show.py"), status=125)[1]
    assert places(finish(first, node(1, "show.py"))[0], ["RANK"]) == ["0", "1"]
    for one in strangers:
        one.close()


def test_a_node_that_stays_away_is_a_timeout(node):
    hurried = ["--rdzv-conf", "timeout=0.5", "show.py"]
    assert "only 1 of 2 nodes came" in finish(node(0, *hurried), status=124)[1]
    assert "the nodes did not meet" in finish(node(1, *hurried), status=124)[1]


def test_one_nodes_failure_restarts_all_and_is_named_on_all(howdah, node):
    howdah.write(
        "fail.py",
        """
        import os, pathlib, time
        mark = pathlib.Path(os.environ["TORCHELASTIC_RESTART_COUNT"])
        if os.environ["RANK"] == "0":
            print(os.environ["HOWDAH_CHECKPOINT_DIR"])
            mark.touch()
            time.sleep(200)
        while not mark.exists():
            time.sleep(0.01)
        raise ValueError(f"in attempt {mark}")
        """,
    )
    output, *errors = finish(*[node(i, "--max-restarts=1", "fail.py") for i in (0, 1)], status=1)
    before, after = output.splitlines()
    assert before == after
    for text in errors:
        assert "attempt 0 failed: worker-1 raised ValueError: in attempt 0; restarting" in text
        assert "cause: worker-1 raised ValueError: in attempt 1\n  host: " in text


def test_a_node_that_only_lost_its_connection_is_not_blamed(howdah, node):
    script = """case $RANK in
        0) echo 'Connection reset by peer' >&2; exit 1;;
        1) until grep -qs '"exited"' "$HOWDAH_STORE"/runs/*/events.jsonl; do sleep 0.02; done
           exit 7;;
    esac"""
    errors = finish(*[node(i, "--no-python", "sh", "-c", script) for i in (0, 1)], status=7)[1:]
    assert all("cause: worker-1 exited with status 7" in text for text in errors)


@pytest.mark.parametrize(
    ("victim", "how", "status", "cause"),
    [
        ("0", signal.SIGKILL, 130, "stopped because its client died"),
        ("0", signal.SIGINT, 130, "stopped by Ctrl-C"),
        ("1", signal.SIGKILL, 125, "worker-1 was lost: its launcher was killed"),
        ("1", signal.SIGINT, 130, "stopped by Ctrl-C, on worker-1"),
        ("coordinator", signal.SIGKILL, 125, "the node that holds the rendezvous was killed"),
    ],
)
def test_ending_one_launcher_ends_the_job_everywhere(howdah, node, victim, how, status, cause):
    script = ["--max-restarts=3", "--no-python", "sh", "-c", "echo up; sleep 200"]
    nodes = [node(i, *script) for i in (0, 1)]
    assert all("up" in one.stdout.readline() for one in nodes)
    (nodes[int(victim)] if victim.isdigit() else howdah.processes("howdah-coord")[0]).send_signal(
        how
    )
    said = finish(nodes[victim != "1"], status=status)[1]
    assert cause in said and "restarting" not in said
    wait_for(lambda: all(one.poll() is not None for one in nodes) and not howdah.processes())


def test_nodes_come_and_go_without_using_restarts(howdah, node):
    script = """
        trap 'sleep 0.1; touch saved-$TORCHELASTIC_RESTART_COUNT-$RANK; exit 1' TERM
        touch $TORCHELASTIC_RESTART_COUNT-$RANK-of-$WORLD_SIZE
        until [ -e finish ]; do sleep 0.02; done
    """
    words = ["--rdzv-conf=last_call_timeout=0.2", "--no-python", "sh", "-c", script]

    def joins(mark):
        started = node(None, *words, nodes="1:3")
        wait_for((howdah.cwd / mark).exists)
        return started

    first, second, third = joins("0-0-of-1"), joins("1-1-of-2"), joins("2-2-of-3")
    second.kill()
    wait_for((howdah.cwd / "3-1-of-2").exists)
    third.terminate()
    finish(third, status=130)
    assert (howdah.cwd / "saved-3-1").exists()
    wait_for((howdah.cwd / "4-0-of-1").exists)
    howdah.write("finish", "")
    assert "worker-2 has left" in finish(first)[1]
    assert howdah.show()["sizes"] == {"0": 1, "1": 2, "2": 3, "3": 2, "4": 1}


@with_torch
@pytest.mark.full
def test_two_of_three_nodes_form_a_group(howdah, node):
    howdah.env["PATH"] = f"{tools('torch') / 'bin'}:{howdah.env['PATH']}"
    script = """
        import torch.distributed as dist
        dist.init_process_group("gloo")
        dist.barrier()
        print("size", dist.get_world_size())
        dist.destroy_process_group()
    """
    words = ["--rdzv-conf=last_call_timeout=1", howdah.write("train.py", script)]
    assert finish(*(node(None, *words, nodes="2:3") for _ in range(2)))[0].count("size 2") == 2


@with_torch
@pytest.mark.full
def test_nodes_started_by_hand_train_together_and_survive_a_kill(howdah, node):
    python = ["--python", tools("torch") / "bin" / "python"]
    alone = howdah("torchrun", *python, "--nproc-per-node=2", EXAMPLE, "--steps=150").stdout
    job = [*python, "--max-restarts=1", "--checkpoint-dir=shared", "-e", "OMP_NUM_THREADS=1"]
    (howdah.cwd / "shared").mkdir()
    nodes = [node(None, *job, EXAMPLE, "--steps=150", "--pause=0.03") for _ in range(2)]
    wait_for((howdah.cwd / "shared" / "last.pt").exists, 200)
    psutil.Process(wait_for(lambda: howdah.show()["tasks"][0]["pids"])[0]).kill()
    output = finish(*nodes)[0]
    assert output.count("resuming after step") == 2
    assert digests(output) == digests(alone) == [digests(alone)[0]] * 2


def test_the_job_has_one_record_and_each_node_shows_its_own_lines(howdah, node):
    report = """printf '{"metrics": {"a": %s}}\\n' $RANK >> $HOWDAH_REPORT"""
    script = ["--no-python", "sh", "-c", f'echo "$0 $RANK $TMPDIR"; {report}']
    apart = {"HOWDAH_STORE": howdah.cwd / "other-store", "TMPDIR": howdah.cwd}
    first = node(0, *script, "mine", env={"TMPDIR": "/tmp"})
    second = node(1, "--nproc-per-node=2", "--json", *script, "yours", env=apart)
    assert first.communicate(timeout=60)[0] == "[worker-0] mine 0 /tmp\n"
    summary, shown = second.communicate(timeout=60)
    theirs = [f"[worker-1.{i}] yours {i + 1} {howdah.cwd}" for i in (0, 1)]
    assert sorted(re.findall(r"^\[.*", shown, re.MULTILINE)) == theirs
    (run,) = howdah.json("ls")
    assert (json.loads(summary)["id"], json.loads(summary)["status"]) == (run["id"], "succeeded")
    assert sorted(howdah("logs").stdout.splitlines()) == ["[worker-0] mine 0 /tmp", *theirs]
    assert howdah("logs", "--task", "worker-1.1").stdout == f"{theirs[1]}\n"
    tasks = howdah.show()["tasks"]
    assert [(task["rank"], len(task["pids"])) for task in tasks] == [(0, 1), (1, 2)]
    assert tasks[1]["metrics"]["a"] in (1, 2)
    assert not list(howdah.cwd.glob("other-store/runs/*")) + list(howdah.cwd.glob("howdah-*"))
    assert "on each node" in howdah("rerun", "last", status=2).stderr


def test_a_node_may_leave_and_come_again_before_the_start(node):
    first, early = node(0, "show.py", nodes=3), node(1, "show.py", nodes=3)
    wait_for(lambda: psutil.Process(early.pid).net_connections("tcp"))
    early.send_signal(signal.SIGINT)
    finish(early, status=130)
    output = finish(first, *(node(i, "show.py", nodes=3) for i in (1, 2)))[0]
    assert places(output, ["RANK", "TORCHELASTIC_RESTART_COUNT"]) == ["0 0", "1 0", "2 0"]


def test_the_host_need_not_have_rank_0(node):
    hosts = [node(i, f"--rdzv-conf=is_host={i}", "show.py") for i in (0, 1)]
    assert places(finish(*hosts)[0], ["RANK", "MASTER_ADDR"]) == ["0 127.0.0.1", "1 127.0.0.1"]


def test_a_rank_that_left_early_on_another_node_is_blamed(howdah, node):
    script = """
        import os, socket, sys, time
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        if os.environ["RANK"] == "0":
            socket.create_server(address).accept()[0].recv(1), time.sleep(0.3)
            raise RuntimeError("[gloo/transport/tcp/pair.cc:547] Connection closed by peer")
        while (link := socket.socket()).connect_ex(address):
            time.sleep(0.01)
        print("its last line")
    """
    howdah.write("train.py", script)
    _, *errors = finish(node(0, "train.py"), node(1, "train.py"), status=1)
    assert howdah.show()["cause"]["kind"] == "left_early"
    assert all("cause: worker-1 exited with status 0 while 1 other" in text for text in errors)
    assert ["peer:  worker-0 raised" in text for text in errors] == [True, False]


@with_torch
@pytest.mark.full
def test_a_rank_of_ddp_that_ran_out_of_data_on_another_node_is_blamed(howdah, node):
    howdah.env["PATH"] = f"{tools('torch') / 'bin'}:{howdah.env['PATH']}"
    script = """
        import torch
        import torch.distributed as dist

        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
        for step in range(3 if dist.get_rank() == 2 else 6):
            model(torch.ones(1, 2)).sum().backward()
        dist.destroy_process_group()
    """
    howdah.write("train.py", script)
    nodes = [node(i, f"--nproc-per-node={i + 1}", "train.py") for i in (0, 1)]
    assert all("cause: worker-1.1 " in text for text in finish(*nodes, status=1)[1:])
    assert howdah.show()["cause"]["kind"] == "left_early"


def test_each_node_gives_its_processes_its_own_input(node):
    nodes = [node(i, "--no-python", "cat", stdin=subprocess.PIPE) for i in (0, 1)]
    for i, one in enumerate(nodes):
        one.stdin.write(f"to {i}\n")
        one.stdin.close()
    assert [one.stdout.read() for one in nodes] == ["[worker-0] to 0\n", "[worker-1] to 1\n"]
    assert [one.wait(60) for one in nodes] == [0, 0]


@pytest.mark.parametrize("flags", [[], ["--secret-file=secret"]])
def test_a_breakpoint_has_the_terminal_of_its_own_node(howdah, node, flags):
    howdah.write("secret", SECRET)
    howdah.write(
        "train.py", "import os\nrank = os.environ['RANK']\nbreakpoint()\nprint('on', rank)"
    )
    first, second = (
        node(i, *flags, f"--nproc-per-node={i + 1}", "train.py", on_terminal=True) for i in (0, 1)
    )
    first.ask("p 'rank ' + rank", "rank 0")
    first.ask("c", "on 0")
    wait_for(lambda: len(set(re.findall(r'"paused".*"(worker.*?)"', events(howdah)))) == 3)
    one = second.ask("p 'rank ' + rank", "rank ([12])")[1]
    second.type("\x1d")
    second.expect("is at a breakpoint")
    second.ask("c", "is at a breakpoint")
    second.ask("p 'rank ' + rank", f"rank {one}")
    second.ask("c", f"on {one}")
    assert (first.wait(), second.wait()) == (0, 0)
    assert "worker-1" not in "".join(re.findall(r"(\S+) is at a breakpoint", first.screen))


def events(howdah):
    return howdah("logs", "--file", "events.jsonl").stdout


def test_with_a_secret_only_its_nodes_join_and_they_take_commands(howdah, node):
    howdah.write("secret", f"{SECRET}\n")
    (howdah.cwd / "saved-on-windows").write_bytes(f"\ufeff{SECRET}\r\n".encode())
    howdah.write("another", SECRET[::-1])
    first = node(0, "--secret-file=secret", *WAITS)
    wait_for(lambda: is_listening(howdah))
    for flags in [], ["--secret-file=another"]:
        stranger = node(1, *flags, *WAITS)
        assert "waiting" in stranger.stderr.readline()
        assert "the same --secret-file" in stranger.stderr.readline()
        stranger.kill()
    second = node(1, "--secret-file=saved-on-windows", *WAITS)
    assert "up" in second.stdout.readline()
    assert howdah("exec", "last", "worker-1", "--", "printenv", "RANK").stdout == "1\n"
    howdah.write("finish", "")
    finish(first, second)
    assert not any(SECRET in path.read_text() for path in howdah.store.rglob("*.json*"))


def test_without_a_secret_only_the_host_takes_commands(howdah, node):
    nodes = [node(i, *WAITS) for i in (0, 1)]
    assert all("up" in one.stdout.readline() for one in nodes)
    assert "--secret-file" in howdah("exec", "last", "worker-1", "true", status=2).stderr
    assert howdah("exec", "last", "worker-0", "--", "printenv", "RANK").stdout == "0\n"
    howdah("stop", "last")
    finish(*nodes, status=130)


@pytest.mark.parametrize("has_secret", [False, True])
def test_a_node_runs_a_command_only_for_a_host_that_has_its_secret(howdah, node, port, has_secret):
    key = base64.b64encode(hmac.digest(SECRET.encode(), b"howdah nodes", "sha256"))
    options = {"accepts": True, "key": key if has_secret else psk.PUBLIC_KEY}
    flags = [f"--secret-file={howdah.write('secret', SECRET)}"] * has_secret
    with socket.create_server(("127.0.0.1", port)) as listener:
        joiner = node(1, *flags, *WAITS)
        client = psk.Link(listener.accept()[0], **options)
        client.expect("hello")
        client.send("admitted", slot=1, grant=1, run="20310214-093000-417k2f", place="here")
        agent = psk.Link(listener.accept()[0], **options)
    for order, answer in ("prepare", "ready"), ("start", "started"):
        agent.send("order", order=order, attempt=0)
        agent.expect(answer)
    command = ["touch", "ran"]
    agent.send("session", op="open", id=1, purpose=0, process="worker-1", command=command)
    if has_secret:
        agent.expect("session", op="close")
    agent.send("stacks", query=1)
    agent.expect("stacks")
    assert not howdah.processes("howdah-exec") or has_secret
    assert (howdah.cwd / "ran").exists() == has_secret
    agent.send("release")
    client.send("finished", summary={"status": "failed", "exit_status": 3})
    finish(joiner, status=3)


def test_files_are_kept_only_in_a_store_that_the_nodes_share(howdah, node):
    howdah.write("project/train.sh", "echo $RANK > made-$RANK")
    words = ["--code=project", "--no-python", "sh", "train.sh"]
    finish(node(0, *words), node(1, *words))
    assert sorted(path.name for path in howdah.store.glob("runs/*/outputs/made-*")) == [
        "made-0",
        "made-1",
    ]
    first, apart = node(0, *words), node(1, "--store=other", *words)
    assert "a --store that they share" in finish(apart, status=2)[1]
    assert "worker-1 could not be started" in finish(first, status=125)[1]


@with_torch
@pytest.mark.full
@pytest.mark.root("ssh")
def test_nodes_with_their_own_network_and_store_train_one_model(howdah, ssh, port):
    """Each is in the network of one of the ssh hosts, so they share no loopback."""
    daemons = json.loads((ssh.folder / "state.json").read_text())["daemons"]
    first = ssh.run("node1", "echo $SSH_CONNECTION").split()[2]
    words = ["torchrun", "--nnodes=2", "--rdzv-backend=c10d", f"--rdzv-endpoint={first}:{port}"]
    words += ["--python", tools("torch") / "bin/python"]

    def start(host):
        with open(f"/proc/{daemons[host][0]}/ns/net") as network:
            own = [f"--store={host}", EXAMPLE, "--steps=20"]
            enter = functools.partial(ctypes.CDLL(None).setns, network.fileno(), 0)
            return howdah.start(*words, *own, preexec_fn=enter)

    one, other = digests(finish(start("node2"), start("node1"))[0])
    assert one == other
    (events,) = howdah.cwd.glob("node*/runs/*/events.jsonl")
    assert events.is_relative_to(howdah.cwd / "node1")
    assert re.search(r'"joined","slot":1,.*"address":"(?!127)', events.read_text())
