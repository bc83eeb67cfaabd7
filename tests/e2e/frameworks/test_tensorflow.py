"""TF_CONFIG by itself, and then real TensorFlow with each way of training."""

import json

import pytest
from support import tools
from training import (
    EXAMPLES,
    assert_trained_together,
    break_example,
    dead_proxy,
    statuses,
    steal_port,
    variables,
    workers,
)

TENSORFLOW = ["--framework", "tensorflow"]
full = pytest.mark.full


def resolve(howdah, roles, *flags):
    howdah.write("job.yaml", f"command: 'true'\nroles: {roles}")
    return howdah.json("run", *TENSORFLOW, "-f", "job.yaml", "--dry-run", *flags)["roles"]


def test_all_get_one_cluster_in_which_only_the_evaluator_sees_itself(howdah):
    howdah.write(
        "job.yaml",
        "roles: {worker: {instances: 2}, ps: {}, chief: {}, evaluator: {}, loader: {}}",
    )
    seen = variables(howdah, *TENSORFLOW, "-f", "job.yaml", env={"TF_CONFIG": "stale"})
    assert "TF_CONFIG" not in seen.pop("loader-0")
    assert sorted(seen) == ["chief-0", "evaluator-0", "ps-0", "worker-0", "worker-1"]
    cluster = json.loads(seen["chief-0"]["HOWDAH_CLUSTER"])
    del cluster["loader"]
    assert {role: len(ends) for role, ends in cluster.items()} == {"chief": 1, "worker": 2, "ps": 1}
    for name, env in seen.items():
        role, index = name.split("-")
        task = {"type": role, "index": int(index)}
        own = {role: ["localhost:0"]} if role == "evaluator" else {}
        assert json.loads(env["TF_CONFIG"]) == {"cluster": cluster | own, "task": task}


@pytest.mark.parametrize(
    "roles, kind",
    [
        ("{chief: {}, worker: {}, ps: {}}", "service"),
        ("{chief: {}, worker: {kind: task}, ps: {}}", "task"),
        ("{chief: {}, worker: {}}", "task"),
        ("{worker: {}, ps: {}}", "task"),
    ],
)
def test_with_parameter_servers_the_chief_decides_when_training_is_over(howdah, roles, kind):
    assert resolve(howdah, roles)["worker"]["kind"] == kind


def test_linger_is_the_evaluators_and_not_the_workers(howdah):
    roles = "{chief: {}, worker: {}, ps: {}, evaluator: {}}"
    for flags, evaluator in [([], "900s"), (["--linger", "1h"], "3600s")]:
        job = resolve(howdah, roles, *flags)
        assert job["evaluator"]["linger"] == evaluator
        assert job["worker"]["linger"] == "10s"


def test_a_worker_may_end_after_the_chief_and_one_that_only_serves_is_stopped(howdah):
    howdah.write(
        "job.yaml",
        """
        roles:
          chief: {command: "true"}
          ps: {command: sleep 600}
          worker: {instances: 2, linger: 4s, command: [sh, -c, "sleep ${HOWDAH_INDEX}000.2"]}
        """,
    )
    assert "stopping the service worker-1" in howdah("run", *TENSORFLOW, "-f", "job.yaml").stderr
    assert statuses(howdah.show()) == {
        "chief-0": "succeeded",
        "ps-0": "stopped",
        "worker-0": "succeeded",
        "worker-1": "stopped",
    }


@pytest.mark.parametrize(
    "roles, message",
    [
        ("{worker: {procs: 2}}", "one process in each instance"),
        ("{chief: {instances: 2}}", "has one chief"),
        ("{trainer: {}}", "no role is named chief or worker"),
    ],
)
def test_a_cluster_that_tensorflow_would_refuse_never_starts(howdah, roles, message):
    howdah.write("job.yaml", f"command: 'true'\nroles: {roles}")
    error = howdah("run", *TENSORFLOW, "-f", "job.yaml", status=2).stderr
    assert message in error and "line 2" in error


@full
@pytest.mark.timeout(900)
def test_mirrored_workers_train_one_model(howdah, engine):
    flags = [*engine.flags("tensorflow"), *TENSORFLOW, "-n", 2]
    run = howdah.json("run", *flags, EXAMPLES / "tensorflow_mirrored.py", timeout=900)
    assert_trained_together(run, workers(2), 2)


@full
@pytest.mark.timeout(900)
def test_parameter_server_strategy_ends_with_its_chief(howdah, engine):
    flags = [*engine.flags("tensorflow"), "-f", EXAMPLES / "tensorflow_ps.yaml"]
    run = howdah.json("run", *flags, timeout=900)
    assert_trained_together(run, ["chief-0"], 2)
    stopped = dict.fromkeys(["ps-0", *workers(2)], "stopped")
    assert statuses(run) == {"chief-0": "succeeded"} | stopped


@full
@pytest.mark.parametrize("packages", ["tensorflow", "tensorflow-estimator"])
def test_an_evaluator_can_make_the_workers_strategy(howdah, packages):
    script = """
        import tensorflow as tf

        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        print(strategy.cluster_resolver.task_type, "has", strategy.num_replicas_in_sync)
    """
    howdah.write("train.py", script)
    howdah.write("job.yaml", "roles: {worker: {instances: 2}, evaluator: {}}")
    flags = ["-f", "job.yaml", "--python", tools(packages) / "bin/python"]
    said = howdah("run", *TENSORFLOW, *flags, "train.py", timeout=280).stdout
    assert "evaluator has 1" in said and said.count("worker has 2") == 2


@full
@pytest.mark.timeout(900)
def test_an_estimators_evaluator_sees_the_last_checkpoint(howdah, engine):
    models = howdah.cwd / "models"  # stands for a shared mount: every node is this machine
    flags = [*engine.flags("tensorflow-estimator"), "--checkpoint-dir", models]
    run = howdah.json("run", *flags, "-f", EXAMPLES / "estimator_ps.yaml", timeout=900)
    assert_trained_together(run, ["chief-0", "evaluator-0"], 2)
    ended = statuses(run)
    assert (ended["evaluator-0"], ended["ps-0"]) == ("succeeded", "stopped")
    assert run["metrics"]["evaluated_step"] == run["metrics"]["last_step"] >= 3000


@full
@pytest.mark.parametrize(
    "fault, cause",
    [
        ("1 / 0", "worker-1 raised ZeroDivisionError"),
        ("os._exit(0)", "worker-1 exited with status 0"),
    ],
    ids=["raises", "leaves"],
)
def test_the_peer_of_a_mirrored_worker_that_fails_is_not_blamed(howdah, fault, cause):
    break_example(howdah, "tensorflow_mirrored.py", fault)
    flags = [*TENSORFLOW, "--python", tools("tensorflow") / "bin/python", "--grace", "1s"]
    run = howdah.json("run", *flags, "-n", 2, "broken.py", status=None, timeout=280)
    assert run["cause"]["message"].startswith(cause)


@full
def test_neither_a_port_that_was_taken_nor_a_web_proxy_is_in_the_way(howdah):
    steal_port(howdah, "tensorflow_mirrored.py", "worker")
    flags = [*TENSORFLOW, "-n", 2, "--python", tools("tensorflow") / "bin/python", "--grace", "1s"]
    with dead_proxy() as env:
        run = howdah.json("run", *flags, "robbed.py", env=env, timeout=280)
    assert [cause["kind"] for cause in run["restarts"]] == ["port"]
    assert_trained_together(run, workers(2), 2)
