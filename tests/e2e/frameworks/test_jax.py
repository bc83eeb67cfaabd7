"""What jax.distributed.initialize() finds, and then real JAX."""

import json

import pytest
from support import tools
from training import (
    EXAMPLES,
    FAULTS,
    assert_trained_together,
    break_example,
    dead_proxy,
    steal_port,
    variables,
    workers,
)

JAX = ["--framework", "jax"]
# A Slurm job around the run, which JAX would also take its numbers from.
SLURM = {f"SLURM_{name}": 1 for name in ["JOB_ID", "NTASKS", "PROCID", "LOCALID"]} | {
    "SLURM_STEP_NODELIST": "localhost"
}


def test_each_process_has_its_number_and_its_share_of_the_gpus(howdah):
    visible = {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7"}
    seen = variables(howdah, *JAX, "-n", 2, "--procs", 2, "--gpus", 4, env=visible)
    assert len(seen) == 4
    for rank, (_, env) in enumerate(sorted(seen.items())):
        assert env["JAX_PROCESS_ID"] == env["OMPI_COMM_WORLD_RANK"] == str(rank)
        assert env["JAX_NUM_PROCESSES"] == env["OMPI_COMM_WORLD_SIZE"] == "4"
        assert env["JAX_LOCAL_DEVICE_IDS"] == ["0,1", "2,3"][rank % 2]
        assert env["JAX_COORDINATOR_ADDRESS"] == json.loads(env["HOWDAH_CLUSTER"])["worker"][0]


def test_without_gpus_of_their_own_processes_on_a_host_take_one_each(howdah):
    seen = variables(howdah, *JAX, "-n", 3)
    assert [seen[name]["OMPI_COMM_WORLD_LOCAL_RANK"] for name in workers(3)] == ["0", "1", "2"]
    assert "JAX_LOCAL_DEVICE_IDS" not in seen["worker-0"]


def test_the_gang_is_added_to_what_a_proxy_is_not_for(howdah):
    with dead_proxy() as env:
        seen = variables(howdah, *JAX, "-n", 2, env=env | {"no_proxy": "localhost"})
    assert seen["worker-1"]["no_grpc_proxy"] == "localhost,127.0.0.1"


def test_gpus_that_cannot_be_shared_out_are_refused(howdah):
    error = howdah("run", *JAX, "--gpus", 3, "--procs", 2, "true", status=2).stderr
    assert "make --gpus a multiple of --procs" in error


@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_example_trains_one_model(howdah, engine):
    flags = [*engine.flags("jax"), *JAX, "-n", 3]
    run = howdah.json("run", *flags, EXAMPLES / "jax_regression.py", env=SLURM, timeout=900)
    assert_trained_together(run, workers(3), 3)


@pytest.mark.full
@FAULTS
def test_a_process_that_fails_is_blamed(howdah, fault, status, message):
    break_example(howdah, "jax_regression.py", fault)
    flags = [*JAX, "--python", tools("jax") / "bin/python", "--grace", "1s"]
    run = howdah.json("run", *flags, "-n", 2, "broken.py", status=status)
    assert run["cause"]["message"].startswith(message)


@pytest.mark.full
def test_neither_a_port_that_was_taken_nor_a_web_proxy_is_in_the_way(howdah):
    steal_port(howdah, "jax_regression.py", "worker")
    flags = [*JAX, "-n", 2, "--python", tools("jax") / "bin/python", "--grace", "1s"]
    with dead_proxy() as env:
        run = howdah.json("run", *flags, "robbed.py", env=env, timeout=280)
    assert [cause["kind"] for cause in run["restarts"]] == ["port"]
    assert_trained_together(run, workers(2), 2)


def test_a_taken_port_is_known_when_jax_raises_and_does_not_crash(howdah):
    words = "UNKNOWN: Failed to start RPC server"
    script = f"import os\nassert os.environ['HOWDAH_ATTEMPT'] != '0', {words!r}"
    steal_port(howdah, howdah.write("raises.py", script), "worker")
    run = howdah.json("run", *JAX, "--grace", "100ms", "robbed.py")
    assert [cause["kind"] for cause in run["restarts"]] == ["port"]
