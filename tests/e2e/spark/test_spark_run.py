"""`howdah run --on spark`, which starts a driver of its own."""

import json

import psutil
import pytest
from spark_cluster import roles_of
from support import ROOT, tools, wait_for

full = pytest.mark.full
BARE = ["--on", "spark", "--pyenv", "none", "--framework", "none", "--env", "TEST_MARK"]


def active(howdah, environment):
    prefix = tools(environment)
    kind = "CONDA_PREFIX" if (prefix / "conda-meta").is_dir() else "VIRTUAL_ENV"
    return {"VIRTUAL_ENV": None, kind: prefix, "PATH": f"{prefix}/bin:{howdah.env['PATH']}"}


@pytest.mark.unsanitized
def test_the_xgboost_example_trains_with_only_the_engine_changed(howdah, spark):
    job = ["-f", ROOT / "examples" / "xgboost_digits.yaml", "-n", 2, "--on", "spark"]
    run = howdah.json("run", *job, env=active(howdah, "xgboost"), timeout=280)
    first, second = (result["model_sha256"] for result in run["results"].values())
    assert first == second and run["metrics"]["accuracy"] > 0.94
    assert {task["host"] for task in run["tasks"]} == {"127.0.0.2", "127.0.0.3"}
    assert howdah.show(run["application"])["id"] == run["id"]
    wait_for(lambda: spark.application(run["application"])["state"] == "FINISHED")


@full
@pytest.mark.micromamba("PyTorch")
@pytest.mark.unsanitized
@pytest.mark.timeout(900)
def test_the_ddp_example_trains_with_only_the_engine_changed(howdah, spark):
    job = ["--on", "spark", "-n", 2, ROOT / "examples" / "torch_ddp.py"]
    run = howdah.json("run", *job, env=active(howdah, "torch"), timeout=850)
    first, second = (result["weights_sha256"] for result in run["results"].values())
    assert first == second and run["metrics"]["accuracy"] > 0.95


@full
def test_cores_and_gpus_are_sparks_and_the_store_may_be_hdfs(howdah, spark, hdfs):
    script = 'echo "{\\"result\\": [$OMP_NUM_THREADS, $CUDA_VISIBLE_DEVICES]}" >> $HOWDAH_REPORT'
    together = ["--spark-conf", "spark.executor.resource.gpu.amount=4"]
    together += ["--spark-conf", "spark.executor.cores=6"]
    job = ["-n", 2, "--cores", 3, "--gpus", 2, "--store", hdfs, *together]
    run = howdah.json("run", *BARE, *job, "--", "sh", "-c", script, timeout=280)
    (threads, *first), (_, *second) = run["results"].values()
    assert (threads, len(first), sorted(first + second)) == (3, 2, [0, 1, 2, 3])
    assert "Running Spark version" in howdah("fs", "cat", f"{run['dir']}/spark.log").stdout


@full
@pytest.mark.unsanitized
def test_on_yarn_executors_find_their_gpus_and_have_room_for_training(howdah, yarn):
    prefix = tools("spark")
    (home,) = prefix.glob("lib/python*/site-packages/pyspark")
    settings = {
        "spark.master": "yarn",
        "spark.yarn.jars": f"local:{home}/jars/*",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.executor.memory": "512m",
        "spark.executor.pyspark.memory": "1g",
    }
    text = "".join(f"{name} {value}\n" for name, value in settings.items())
    conf = howdah.write("../spark-conf/spark-defaults.conf", text).parent
    howdah.env |= {"SPARK_HOME": home, "SPARK_CONF_DIR": conf, "SPARK_LOCAL_IP": "127.0.0.1"}
    howdah.env["PYSPARK_PYTHON"] = prefix / "bin/python"
    script = "echo $CUDA_VISIBLE_DEVICES $(ulimit -v); sleep 600"
    client = howdah.start("run", *BARE, "--gpus", 2, "--", "sh", "-c", script)
    assert client.stdout.readline() == "[worker-0] 0,1 unlimited\n", client.stderr.read()
    executor = yarn.containers(howdah.show()["application"])[-1]
    assert int(executor["allocatedMB"]) == 512 + 2048 + 384
    howdah("stop", "last")


@full
@pytest.mark.parametrize("victim", ["java", "howdah-coord"])
def test_a_dead_driver_or_coordinator_leaves_no_process(howdah, spark, victim):
    client = howdah.start("run", *BARE, "-n", 1, "--", "sh", "-c", "echo up; exec sleep 600")
    assert client.stdout.readline()
    run = howdah.show()
    lease = json.loads((howdah.store / "runs" / run["id"] / "lease.json").read_text())
    coordinator = psutil.Process(lease["handle"]["pid"])
    next(p for p in [coordinator, *coordinator.children()] if p.name() == victim).kill()
    told = client.communicate(timeout=120)[1]
    assert client.returncode == 125
    assert ("the Spark driver has stopped" if victim == "java" else "coordinator died") in told
    wait_for(lambda: not howdah.processes() and not roles_of(run["id"]), 60)
    wait_for(lambda: spark.application(run["application"])["state"] == "FINISHED", 60)
    assert not list(howdah.cache.glob("spark/*"))


@full
def test_a_driver_that_cannot_start_says_why_and_leaves_no_run(howdah, spark):
    done = howdah("run", *BARE, "--spark-conf", "spark.master=nowhere", "true", status=125)
    assert "Master must either be yarn or start with" in done.stderr
    assert not list(howdah.store.glob("runs/*")) and not howdah.processes()


def test_a_job_that_cannot_run_on_spark_is_refused_before_it_starts(howdah):
    def refusal(*flags, **variables):
        return howdah("run", *BARE, *flags, env=variables, status=2).stderr

    assert "SPARK_HOME has no bin/spark-submit" in refusal("true", SPARK_HOME=howdah.cwd)
    assert "pip install pyspark" in refusal("/bin/true", SPARK_HOME=None, PATH=howdah.cwd)
    assert "write it like spark.master=" in refusal("--spark-conf", "master=yarn", "true")
    howdah.write("job.yaml", "command: [ls]\nroles: {worker: {cores: 2}, ps: {cores: 1}}")
    assert "different resources" in refusal("-f", "job.yaml")


def test_roles_must_be_alike_but_for_the_scheduler_that_is_added(howdah, spark):
    flags = ["--on", "spark", "--pyenv", "none", "--dry-run", "-f", "job.yaml"]
    howdah.write("job.yaml", "roles: {worker: {}, server: {}}")
    job = howdah.json("run", *flags, "--framework", "dmlc", "--gpus", 1, "true")
    assert job["roles"]["scheduler"]["gpus"] == 1
    howdah.write("job.yaml", "roles: {worker: {}, ps: {label: fast}}")
    assert "different resources" in howdah("run", *flags, "true", status=2).stderr
