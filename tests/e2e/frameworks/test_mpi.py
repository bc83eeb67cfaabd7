"""Real MPICH and Open MPI, through mpi4py and Horovod."""

import json
import signal
from pathlib import Path

import pytest
from support import ROOT, tools

pytestmark = [pytest.mark.full, pytest.mark.micromamba("MPI")]
NAMES = ["mpich", "openmpi4", "openmpi5"]
GANG = ["--framework", "mpi", "-n", 2, "--procs", 2]
EXAMPLE = ROOT / "examples" / "mpi_regression.py"


@pytest.fixture(params=NAMES)
def environment(request):
    name = f"mpi4py-{request.param}"
    tools(name)
    return name


@pytest.fixture
def local(environment):
    """The environment is not on PATH, so its MPI must be found from its Python."""
    return [*GANG, "--python", tools(environment) / "bin" / "python"]


def test_training_uses_every_shard(howdah, engine, environment):
    run = howdah.json("run", *engine.flags(environment), *GANG, EXAMPLE, timeout=280)
    results = sorted(run["results"].values(), key=lambda result: result["node"])
    assert [result["node"] for result in results] == [[0, 1], [0, 1], [2, 3], [2, 3]]
    assert all(result["weights"] == results[0]["weights"] for result in results)
    assert results[0]["weights"] == pytest.approx([1, 2, 3, 4], abs=0.001)
    assert not list(Path("/dev/shm").glob(f"howdah-scratch-{run['id']}-*"))


@pytest.mark.unsanitized
def test_horovod_trains_over_mpi(howdah, engine):
    example = ROOT / "examples" / "horovod_torch.py"
    flags = [*engine.flags("horovod-mpi"), "--framework", "mpi", "-n", 3]
    run = howdah.json("run", *flags, example, timeout=280)
    first, second, third = (result["weights"] for result in run["results"].values())
    assert first == second == third == pytest.approx([1, 2, 3], abs=0.001)
    timeline = json.loads(howdah("fs", "cat", f"{run['dir']}/logdir/timeline.json").stdout)
    assert any(event.get("name") == "MPI_ALLREDUCE" for event in timeline)


@pytest.mark.parametrize(
    ("engine", "environment"),
    [*(("local", name) for name in NAMES), ("yarn", "mpich")],
    indirect=True,
)
def test_each_kind_of_failure_has_its_cause_and_the_gang_restarts(howdah, engine, environment):
    howdah.write(
        "fail.py",
        """
        import ctypes, os
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        attempt = int(os.environ["HOWDAH_ATTEMPT"])
        assert world.allreduce(1) == 4
        if world.rank == 3:
            [
                lambda: world.Abort(7),
                lambda: ctypes.string_at(0),
                lambda: int("bad batch"),
                lambda: os._exit(0),
            ][attempt]()
        world.allreduce(1)
        """,
    )
    flags = [*engine.flags(environment), *GANG, "--restarts", 9, "--grace", "4s"]
    run = howdah.json("run", *flags, "fail.py", status=125, timeout=280)
    aborted, crashed, raised = run["restarts"]
    assert aborted["exit_status"] == 7 and "mpi_abort" in str(aborted["lines"]).lower()
    assert crashed["message"].endswith(".1 was killed by SIGSEGV")
    assert ".1 raised ValueError: invalid literal" in raised["message"]
    assert run["cause"]["message"].endswith(".1 exited with status 0 without calling MPI_Finalize")
    # On a cluster, which instance has rank 3 depends on the hosts.
    assert len({cause["process"] for cause in [*run["restarts"], run["cause"]]}) == 1


def test_ranks_that_are_stopped_can_still_finalize(howdah, local):
    howdah.write(
        "stop.py",
        """
        import signal, time
        from mpi4py import MPI
        stopped = []
        signal.signal(signal.SIGTERM, lambda *_: stopped.append(1))
        print("ready")
        while MPI.COMM_WORLD.allreduce(len(stopped)) < 4:
            time.sleep(0.02)
        MPI.Finalize()
        print("finalized")
        """,
    )
    run = howdah.start("run", *local, "--grace", "100s", "stop.py")
    assert all("ready" in run.stdout.readline() for _ in range(4))
    run.send_signal(signal.SIGINT)
    assert run.communicate(timeout=90)[0].count("finalized") == 4
    assert not howdah.processes()


def test_ranks_share_memory_in_an_instance_and_keep_to_the_port_range(howdah, local):
    howdah.write(
        "look.py",
        """
        import os
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        node = world.Split_type(MPI.COMM_TYPE_SHARED)
        window = MPI.Win.Allocate_shared(1, comm=node)
        window.Shared_query(node.rank)[0][0] = world.rank
        assert world.alltoall([world.rank] * 4) == [0, 1, 2, 3]
        assert window.Shared_query(1 - node.rank)[0][0] == world.rank ^ 1
        mine = {os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")}
        for _, address, _, state, *rest in map(str.split, open("/proc/net/tcp")):
            if state == "0A" and any(name.endswith(f"[{rest[5]}]") for name in mine):
                print(int(address.split(":")[1], 16))
        """,
    )
    output = howdah("run", *local, "--port-range", "23100-23199", "look.py").stdout
    ports = [int(line.split()[1]) for line in output.splitlines()]
    assert len(ports) >= 4 and all(23100 <= port <= 23199 for port in ports)


@pytest.mark.parametrize("environment", NAMES[1:], indirect=True)
def test_open_mpi_without_pmix_stops_rather_than_run_alone(howdah, local):
    done = howdah("run", *local, "--env", "HOWDAH_PMIX_LIBRARY=none", EXAMPLE, status=None)
    assert done.returncode and "give its path in HOWDAH_PMIX_LIBRARY" in done.stderr
    assert "rank 0 of 1" not in done.stdout
