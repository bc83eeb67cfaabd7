"""The process manager, with ranks that speak PMI-1 by hand. test_mpi.py has the real ones."""

import contextlib
import os
import random
import signal
import socket
from pathlib import Path

import psutil
import pytest
from support import wait_for

# Whatever this machine has installed stays out of it.
MPI = ["--framework", "mpi", "--env", "HOWDAH_PMIX_LIBRARY=none"]
RANK = """
    import json, os, socket, sys, time
    rank = int(os.environ["PMI_ID"])
    host, port = os.environ["PMI_PORT"].split(":")
    wire = socket.create_connection((host, int(port))).makefile("rw")

    def tell(line):
        print(f"cmd={line}", file=wire, flush=True)

    def ask(line, lines=1):
        tell(line)
        words = [word for _ in range(lines) for word in wire.readline().split()]
        return dict(word.split("=", 1) for word in words)

    def report(result):
        with open(os.environ["HOWDAH_REPORT"], "a") as file:
            print(json.dumps({"result": result}), file=file)

    place = ask(f"initack pmiid={rank}", 4)
"""


def test_ranks_exchange_keys_and_an_instance_is_a_node(howdah):
    howdah.write(
        "rank.py",
        RANK
        + """
    size = int(place["size"])
    assert ask(f"put kvsname=k key=of-{rank} value={rank * rank}")["rc"] == "0"
    assert ask("barrier_in") == {"cmd": "barrier_out"}
    assert ask("get kvsname=k key=nobody's")["rc"] == "-1"
    report([
        place["rank"],
        ask(f"get kvsname=k key=of-{(rank + 1) % size}")["value"],
        ask("get kvsname=k key=PMI_process_mapping")["value"],
        os.environ["OMPI_COMM_WORLD_LOCAL_RANK"],
        os.environ.get("PMI_FD"),
    ])
    ask("finalize")
    """,
    )
    howdah.write(
        "job.yaml",
        """
        command: [python, rank.py]
        roles:
          chief: {instances: 1}
          watcher: {kind: sidecar, command: [sh, -c, 'echo "has ${PMI_ID:-no rank}"']}
          worker: {instances: 2, procs: 2}
        """,
    )
    done = howdah("run", *MPI, "-f", "job.yaml", env={"PMI_FD": 9})
    nodes = "(vector,(0,1,1),(1,2,2))"
    assert howdah.show()["results"] == {
        "chief-0": ["0", "1", nodes, "0", None],
        "worker-0.0": ["1", "4", nodes, "0", None],
        "worker-0.1": ["2", "9", nodes, "1", None],
        "worker-1.0": ["3", "16", nodes, "0", None],
        "worker-1.1": ["4", "0", nodes, "1", None],
    }
    assert "has no rank" in done.stdout


@pytest.mark.parametrize(
    ("act", "status", "message"),
    [
        ("sys.exit()", 125, "worker-1.1 exited with status 0 without calling MPI_Finalize"),
        ("tell('abort exitcode=7')", 7, "worker-1.1 aborted the MPI job with code 7"),
        ("tell('abort exitcode=256')", 1, "worker-1.1 aborted the MPI job with code 256"),
        (
            "print('mcmd=spawn\\nnprocs=1\\nendcmd', file=wire, flush=True)",
            125,
            "rank 3 called MPI_Comm_spawn, which Howdah does not serve",
        ),
    ],
)
def test_a_rank_that_leaves_its_peers_waiting_is_the_cause(howdah, act, status, message):
    howdah.write(
        "rank.py",
        RANK
        + f"""
    if rank == 3:
        print("my last words", file=sys.stderr)
        {act}
    time.sleep(600)
    """,
    )
    howdah("run", *MPI, "-n", 2, "--procs", 2, "rank.py", status=status)
    cause = howdah.show()["cause"]
    assert cause["message"] == message
    assert "abort" not in act or cause["lines"] == ["my last words"]


def test_workers_that_never_join_fail_the_run(howdah):
    done = howdah("run", *MPI, "-n", 2, "true", status=125)
    assert "finished but never joined MPI_COMM_WORLD" in done.stderr
    assert "call MPI_Init" in done.stderr


def test_a_worker_that_is_late_is_named(howdah):
    howdah.write("rank.py", RANK + "    ask('barrier_in')")
    script = '[ "$PMI_RANK" = 0 ] && exec sleep 600; exec python rank.py'
    howdah("run", *MPI, "-n", 2, "--start-timeout", "3s", "--", "sh", "-c", script, status=125)
    assert howdah.show()["cause"]["message"] == (
        "only 1 of 2 workers joined MPI_COMM_WORLD within 3s; absent: rank 0"
    )


@pytest.mark.parametrize(
    ("framework", "launcher"),
    [("mpi", "mpirun"), ("mpi", "/usr/bin/mpiexec.hydra"), ("horovod", "horovodrun")],
)
def test_a_launcher_as_the_program_is_refused(howdah, framework, launcher):
    done = howdah("run", "--framework", framework, launcher, "-np", 2, "a.out", status=2)
    assert f"Howdah takes the place of {Path(launcher).name}" in done.stderr


def test_a_library_that_is_not_pmix_is_named_with_the_fix(howdah):
    library = howdah.write("libpmix.so.2", "text")
    choice = ["--env", f"HOWDAH_PMIX_LIBRARY={library}"]
    done = howdah("run", "--framework", "mpi", *choice, "true", status=125)
    assert f"worker-0 has no PMIx server: using {library}" in done.stderr
    assert "for MPICH to `none`" in done.stderr
    assert not howdah.processes()


def test_a_missing_program_is_still_not_found(howdah):
    howdah("run", *MPI, "--", "sh", "-c", "no-such-program", status=127)
    howdah("run", *MPI, "no-such-program", status=127)


class TestCompanion:
    @pytest.fixture
    def running(self, howdah):
        """A run whose rank is slow to answer SIGTERM, its companion, and the companion's folder."""
        script = """
            trap 'echo saving; until [ -e saved ]; do sleep 0.05; done; exit' TERM
            echo $$; while :; do sleep 0.05; done"""
        run = howdah.start("run", *MPI, "--grace", "100s", "--", "sh", "-c", script)
        rank = int(run.stdout.readline().split()[1])
        (companion,) = (one for one in psutil.Process(rank).parent().children() if one.pid != rank)
        assert companion.name() == "howdah-pmix"
        (folder,) = Path("/dev/shm").glob(f"howdah-scratch-{howdah.show()['id']}-*")
        return run, companion, folder

    def test_it_outlives_ranks_that_are_stopping(self, howdah, running):
        run, companion, folder = running
        run.send_signal(signal.SIGINT)
        assert "saving" in run.stdout.readline()
        assert companion in howdah.processes() and folder.stat().st_mode & 0o777 == 0o700
        howdah.write("saved", "")
        assert run.wait(60) == 130
        assert not folder.exists() and not howdah.processes()

    def test_its_death_is_the_cause(self, howdah, running):
        run, companion, folder = running
        howdah.write("saved", "")
        companion.kill()
        assert run.wait(60) == 125
        message = howdah.show()["cause"]["message"]
        assert message == "worker-0 has no PMIx server: it was killed by SIGKILL"
        assert not folder.exists()

    def test_a_later_run_removes_its_folder_only_once_the_agent_is_dead(self, howdah, running):
        run, companion, folder = running
        os.utime(folder, (0, 0))
        howdah("run", *MPI, "true")
        assert folder.exists()
        companion.parent().kill()
        assert run.wait(60) == 125
        wait_for(lambda: not howdah.processes())
        howdah("run", *MPI, "true")
        assert not folder.exists()


class TestStrangers:
    @pytest.fixture
    def manager(self, howdah):
        """Connects to the process manager of two ranks, which must end well afterwards."""
        howdah.write(
            "rank.py",
            RANK
            + """
    print(port)
    while not os.path.exists("done"):
        time.sleep(0.02)
    ask("barrier_in")
    ask("finalize")
    """,
        )
        run = howdah.start("run", *MPI, "-n", 2, "rank.py")
        port = int(run.stdout.readline().split()[1])
        yield lambda: socket.create_connection(("127.0.0.1", port), timeout=60)
        howdah.write("done", "")
        assert run.wait(60) == 0

    def test_a_fence_gives_every_instance_the_bytes_of_all(self, manager):
        parts = [b"\0\n\xff" * 50_000, b"cmd=finalize\n"]
        with manager() as first, manager() as second:
            for rank, (server, part) in enumerate(zip((first, second), parts, strict=True)):
                server.sendall(b"cmd=pmix_fence pmiid=%d ranks=1 bytes=%d\n" % (rank, len(part)))
                server.sendall(part)
            for answer in (first.makefile("rb"), second.makefile("rb")):
                assert answer.readline() == b"cmd=pmix_done bytes=150013\n"
                assert answer.read(150013) in (parts[0] + parts[1], parts[1] + parts[0])

    def test_what_is_not_pmi_is_hung_up_on(self, manager):
        for line in (
            b"GET / HTTP/1.1\r\n",
            b"cmd=abort exitcode=1\n",
            b"cmd=initack pmiid=2\n",
            b"cmd=initack pmiid=-1\n",
            b"cmd=initack pmiid=\n",
            b"cmd=pmix_fence pmiid=1 ranks=2 bytes=1\n",
            b"cmd=pmix_fence pmiid=0 ranks=0 bytes=0\n",
            b"cmd=pmix_fence pmiid=0 ranks=1 bytes=99999999999999999999\n",
            b"x" * 5000,
        ):
            with manager() as stranger, contextlib.suppress(ConnectionResetError):
                stranger.sendall(line)
                assert stranger.recv(1) == b"", line

    def test_garbage_harms_nothing_and_the_store_has_a_limit(self, manager):
        chance = random.Random(1)
        words = [b"cmd=put", b"cmd=get", b" key=", b" value=", b"\n", b"\0", b"\xff", b"%n", b" "]
        for _ in range(100):
            with manager() as stranger:
                stranger.sendall(b"cmd=initack pmiid=0\n" + b"".join(chance.choices(words, k=30)))
        with manager() as greedy, greedy.makefile("rb") as answers:
            greedy.sendall(b"cmd=pmix_join pmiid=0\n")
            lines = set()
            for number in range(600):
                greedy.sendall(b"cmd=put key=%d value=%s\n" % (number, b"v" * 1000))
                lines.add(answers.readline())
            assert b"cmd=put_result rc=-1 msg=no_room\n" in lines
