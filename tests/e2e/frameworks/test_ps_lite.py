"""The roles of ps-lite by themselves, and then the real one, in MXNet."""

import json

import pytest
from support import tools
from training import (
    EXAMPLES,
    FAULTS,
    assert_trained_together,
    break_example,
    statuses,
    steal_port,
    variables,
    workers,
)

DMLC = ["--framework", "dmlc"]


def test_a_scheduler_is_added_and_workers_are_numbered_first(howdah):
    howdah.write("job.yaml", "roles: {server: {instances: 2, cores: 3}, worker: {procs: 2}}")
    seen = variables(howdah, *DMLC, "-f", "job.yaml", "--interface", "lo", env={"PORT": 80})
    cluster = json.loads(seen["server-0"]["HOWDAH_CLUSTER"])
    assert {name: (env["DMLC_ROLE"], env.get("DMLC_TASK_ID")) for name, env in seen.items()} == {
        "worker-0.0": ("worker", "0"),
        "worker-0.1": ("worker", "1"),
        "server-0": ("server", "2"),
        "server-1": ("server", "3"),
        "scheduler-0": ("scheduler", None),
    }
    for env in seen.values():
        assert [f"{env['DMLC_PS_ROOT_URI']}:{env['DMLC_PS_ROOT_PORT']}"] == cluster["scheduler"]
        names = ["NUM_WORKER", "NUM_SERVER", "SERVER_CORES", "INTERFACE", "NODE_HOST"]
        assert [env[f"DMLC_{name}"] for name in names] == ["2", "2", "3", "lo", "127.0.0.1"]
        assert "DMLC_TRACKER_URI" not in env
    assert f"127.0.0.1:{seen['server-1']['PORT']}" == cluster["server"][1]
    assert "PORT" not in seen["worker-0.1"]
    assert len(howdah.json("rerun", "last")["tasks"]) == 4


def test_the_run_waits_for_a_server_that_is_still_saving(howdah):
    howdah.write("job.yaml", "roles: {worker: {}, server: {}}")
    script = "test $DMLC_ROLE != server || { sleep 4; echo saved; }"
    done = howdah("run", *DMLC, "-f", "job.yaml", "--start-timeout", "3s", "sh", "-c", script)
    assert done.stdout == "[server-0] saved\n"


def test_workers_that_leave_the_scheduler_waiting_fail_the_run(howdah):
    howdah.write("job.yaml", "roles: {worker: {instances: 2}, server: {command: sleep 600}}")
    done = howdah("run", *DMLC, "-f", "job.yaml", "--start-timeout", "3s", "true", status=125)
    assert "the workers never joined them" in done.stderr and "dist_sync" in done.stderr


@pytest.mark.parametrize(
    "roles, message",
    [
        ("{server: {}}", "no role is a worker"),
        ("{worker: {}, scheduler: {}}", "a scheduler, but no server"),
        ("{worker: {}, ps: {}, scheduler: {instances: 2}}", "has one scheduler"),
    ],
)
def test_roles_that_could_only_wait_are_refused(howdah, roles, message):
    howdah.write("job.yaml", f"command: 'true'\nroles: {roles}")
    assert message in howdah("run", *DMLC, "-f", "job.yaml", status=2).stderr


@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_example_trains_one_model(howdah, engine):
    flags = [*engine.flags("mxnet"), "-f", EXAMPLES / "mxnet_ps.yaml"]
    run = howdah.json("run", *flags, timeout=900)
    assert_trained_together(run, workers(2), 2)
    names = ["scheduler-0", "server-0", "server-1", *workers(2)]
    assert statuses(run) == dict.fromkeys(names, "succeeded")


@pytest.mark.full
@FAULTS
def test_a_worker_that_fails_in_training_is_blamed(howdah, fault, status, message):
    break_example(howdah, "mxnet_ps.py", fault)
    flags = ["-f", EXAMPLES / "mxnet_ps.yaml", "--python", tools("mxnet") / "bin/python"]
    run = howdah.json("run", *flags, "--grace", "1s", "broken.py", status=status)
    assert run["cause"]["message"].startswith(message)


@pytest.mark.full
def test_a_scheduler_whose_port_was_taken_costs_no_restart(howdah):
    steal_port(howdah, "mxnet_ps.py", "scheduler")
    howdah.write("job.yaml", "roles: {worker: {}, server: {}}")
    flags = [*DMLC, "-f", "job.yaml", "--python", tools("mxnet") / "bin/python", "--grace", "1s"]
    run = howdah.json("run", *flags, "robbed.py", timeout=280)
    assert [cause["kind"] for cause in run["restarts"]] == ["port"]


def test_the_added_scheduler_leaves_flags_and_sizes_unambiguous(howdah):
    howdah.write("job.yaml", "roles: {trainer: {}, ps: {instances: 1}}")
    job = howdah.json("run", *DMLC, "-f", "job.yaml", "-n", 2, "--dry-run", "true")
    assert job["roles"]["trainer"]["instances"] == 2
