"""Horovod over Gloo: the wiring and the store by themselves, and then the real one."""

import http.client
import json
import random
import socket

import pytest
from support import ROOT

HOROVOD = ["--framework", "horovod"]
REPORT_VARIABLES = """
    import json, os
    with open(os.environ["HOWDAH_REPORT"], "a") as report:
        print(json.dumps({"result": dict(os.environ)}), file=report)
"""
JOIN = """
    import os, time, urllib.error, urllib.request
    rank, size = int(os.environ["HOROVOD_RANK"]), int(os.environ["HOROVOD_SIZE"])
    store = "http://{HOROVOD_GLOO_RENDEZVOUS_ADDR}:{HOROVOD_GLOO_RENDEZVOUS_PORT}"
    store = store.format(**os.environ)
    call = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    call(urllib.request.Request(f"{store}/global/{rank}", b"here", method="PUT"))
    missing = list(range(size))
    while missing:
        try:
            call(f"{store}/global/{missing[-1]}")
            missing.pop()
        except urllib.error.HTTPError:
            time.sleep(0.02)
"""


def test_an_instance_is_a_host_and_cross_groups_share_a_local_rank(howdah):
    howdah.write("look.py", REPORT_VARIABLES + JOIN)
    howdah.write(
        "job.yaml",
        """
        command: [python, look.py]
        roles:
          chief: {instances: 1}
          worker: {instances: 2, procs: 2}
        """,
    )
    run = howdah.json("run", *HOROVOD, "-f", "job.yaml", env={"HOROVOD_ELASTIC": 1})
    names = ["HOSTNAME", "RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE", "CROSS_RANK", "CROSS_SIZE"]
    assert {
        tag: " ".join(env[f"HOROVOD_{name}"] for name in names)
        for tag, env in run["results"].items()
    } == {
        "chief-0": "chief-0 0 5 0 1 0 3",
        "worker-0.0": "worker-0 1 5 0 2 1 3",
        "worker-0.1": "worker-0 2 5 1 2 0 2",
        "worker-1.0": "worker-1 3 5 0 2 2 3",
        "worker-1.1": "worker-1 4 5 1 2 1 2",
    }
    env = run["results"]["chief-0"]
    assert (env["HOROVOD_CONTROLLER"], env["HOROVOD_GLOO_IFACE"]) == ("gloo", "lo")
    assert "HOROVOD_ELASTIC" not in env


@pytest.mark.parametrize("framework", ["horovod", "mpi"])
def test_each_attempt_has_its_own_timeline_unless_the_job_names_one(howdah, framework):
    script = 'echo $HOROVOD_TIMELINE $TENSORBOARD_LOGDIR; [ "$HOWDAH_ATTEMPT" = 1 ]'
    job = ["--framework", framework, "--restarts", 1, "--", "sh", "-c", script]
    output = howdah("run", *job).stdout
    logdir = f"{howdah.show()['dir']}/logdir"
    assert output.splitlines() == [
        f"[worker-0] {logdir}/{name} {logdir}" for name in ("timeline.json", "timeline-1.json")
    ]
    assert "] DYNAMIC /" in howdah("run", "--env", "HOROVOD_TIMELINE=DYNAMIC", *job).stdout


@pytest.fixture
def store(howdah):
    """The address of a run's store. The run must end well afterwards."""
    script = "echo $HOROVOD_GLOO_RENDEZVOUS_PORT; until [ -e done ]; do sleep 0.05; done"
    run = howdah.start("run", *HOROVOD, "--", "sh", "-c", script)
    yield "127.0.0.1", int(run.stdout.readline().split()[1])
    howdah.write("done", "")
    assert run.wait(60) == 0


def call(store, method, path, body=None):
    connection = http.client.HTTPConnection(*store, timeout=60)
    connection.request(method, path, body)
    reply = connection.getresponse()
    assert reply.length is not None
    return reply.status, reply.read()


def test_the_store_keeps_any_bytes_until_they_are_deleted(store):
    value = bytes(range(256))
    assert call(store, "GET", "/local_a/0") == (404, b"")
    assert call(store, "PUT", "/local_a/0", value) == (200, b"")
    assert call(store, "PUT", "/local_a/1", b"") == (200, b"")
    assert call(store, "GET", "/local_a/0") == (200, value)
    assert call(store, "GET", "/local_b/0") == (404, b"")
    assert call(store, "DELETE", "/local_a/0") == (200, b"")
    assert call(store, "GET", "/local_a/0") == (404, b"")
    assert call(store, "GET", "/local_a/1") == (200, b"")
    assert [call(store, "GET", path)[0] for path in ("/", "/global", "/global/")] == [400] * 3


def test_the_store_bears_garbage_and_has_a_limit(store):
    chance = random.Random(1)
    for start in (b"", b"PUT /global/0 HTTP/1.1\r\n", b"GET /\xff/") * 20:
        with socket.create_connection(store) as stranger:
            stranger.sendall(start + chance.randbytes(chance.randrange(2000)))
    for rank in ("-1", "1", "9" * 30, "x"):
        assert call(store, "PUT", f"/global/{rank}", b"x")[0] == 200
    with socket.create_connection(store) as stranger:
        stranger.sendall(b"PUT /a/b HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n")
        assert b" 413 " in stranger.recv(100)
    paths = (f"/{'long' * 1900}/{number}" for number in range(3000))
    assert any(call(store, "PUT", path, bytes(1000))[0] == 507 for path in paths)
    assert call(store, "GET", "/global/x") == (200, b"x")


def test_workers_that_never_join_fail_the_run(howdah):
    done = howdah("run", *HOROVOD, "-n", 2, "--restarts", 2, "true", status=125)
    assert "finished but never joined Horovod's rendezvous" in done.stderr
    assert "hvd.init()" in done.stderr and "--framework mpi" in done.stderr
    assert howdah.show()["attempts"] == 1


def test_only_a_crash_before_the_rendezvous_suggests_a_build_without_gloo(howdah):
    crash = "import os, signal; os.kill(os.getpid(), signal.SIGSEGV)"
    howdah.write("late.py", f"{JOIN}    {crash}")
    assert "--framework mpi" in howdah("run", *HOROVOD, "python", "-c", crash, status=139).stderr
    assert "hint" not in howdah("run", *HOROVOD, "late.py", status=139).stderr


def test_a_worker_that_is_late_is_named(howdah):
    howdah.write("join.py", JOIN)
    script = '[ "$HOROVOD_RANK" = 1 ] && exec sleep 600; exec python join.py'
    job = [*HOROVOD, "-n", 2, "--start-timeout", "3s", "--", "sh", "-c", script]
    howdah("run", *job, status=125)
    assert howdah.show()["cause"]["message"] == (
        "only 1 of 2 workers joined Horovod's rendezvous within 3s; absent: rank 1"
    )


@pytest.mark.full
@pytest.mark.unsanitized
class TestReal:
    def test_keras_learns_from_every_shard(self, howdah, engine):
        flags = [*engine.flags("horovod-gloo"), *HOROVOD, "-n", 3]
        run = howdah.json("run", *flags, ROOT / "examples" / "horovod_keras.py", timeout=280)
        first, second, third = (result["weights"] for result in run["results"].values())
        assert first == second == third == pytest.approx([1, 2, 3], abs=0.01)
        timeline = json.loads(howdah("fs", "cat", f"{run['dir']}/logdir/timeline.json").stdout)
        assert any(event.get("name") == "ALLREDUCE" for event in timeline)

    @pytest.mark.parametrize("engine", ["local"], indirect=True)
    def test_groups_form_again_and_the_rank_that_raised_is_blamed(self, howdah, engine):
        howdah.write(
            "fail.py",
            """
            import time, horovod.tensorflow as hvd, tensorflow as tf
            hvd.init()
            hvd.shutdown()
            ends = hvd.ProcessSet([0, 3])
            hvd.init(process_sets=[ends])
            rank = hvd.rank()
            if ends.included():
                assert hvd.allreduce(tf.constant(rank + 1), op=hvd.Sum, process_set=ends) == 5
            try:
                for step in range(10**6):
                    assert (rank, step) != (3, 5), f"bad batch at {hvd.local_rank()}"
                    hvd.allreduce(tf.ones(4))
            finally:
                hvd.shutdown()
                time.sleep(2 if rank == 3 else 0)
            """,
        )
        flags = [*engine.flags("horovod-gloo"), *HOROVOD, "-n", 2, "--procs", 2]
        howdah("run", *flags, "fail.py", status=1, timeout=280)
        assert howdah.show()["cause"]["message"] == (
            "worker-1.1 raised AssertionError: bad batch at 1"
        )
