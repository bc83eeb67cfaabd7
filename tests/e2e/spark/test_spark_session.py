"""howdah.run(on="spark") inside a SparkSession. The fixture checks that it stays usable."""

import os
import threading
import time

import howdah
import psutil
import pytest
from spark_cluster import executor_of, roles_of
from support import wait_for

pytestmark = pytest.mark.full


def sleeping(bare, **options):
    """A run whose processes have started, and those processes."""
    script = ["sh", "-c", 'test "$HOWDAH_ATTEMPT" = 1 || exec sleep 600']
    run = howdah.submit(script, on="spark", n=2, **bare, **options)
    pids = wait_for(lambda: all(p := [t["pids"] for t in run.summary()["tasks"]]) and p, 120)
    return run, [psutil.Process(pid) for (pid,) in pids]


def assert_gone(run, processes):
    wait_for(lambda: not roles_of(run.id) and not any(p.is_running() for p in processes), 60)


def test_a_function_runs_in_the_active_environment_and_tasks_do_not_collide(session):
    def probe(base):
        import sys

        with open("mine", "x") as file:
            file.write("nobody else has this directory")
        here = howdah.context()
        return base + here.rank, here.cluster["worker"][here.index], sys.prefix, os.getpid()

    ranks, addresses, prefixes, _ = zip(*howdah.run(probe, args=[10], on="spark", n=4), strict=True)
    assert ranks == (10, 11, 12, 13) and len(set(addresses)) == 4
    assert all(prefix.startswith(os.environ["HOWDAH_TEST_SPARK_FOLDER"]) for prefix in prefixes)
    summary = howdah.Run().summary()
    assert summary["application"] == session.sparkContext.applicationId
    assert not roles_of(summary["id"])


def test_an_exception_is_raised_in_the_driver(session, bare):
    def fail():
        if howdah.context().rank == 1:
            raise KeyError("no such column")
        time.sleep(600)

    with pytest.raises(KeyError, match="no such column"):
        howdah.run(fail, on="spark", n=2, **bare)


def test_gpus_and_cores_become_a_profile_for_the_stage(session, bare):
    def granted():
        return os.environ["OMP_NUM_THREADS"], os.environ.get("CUDA_VISIBLE_DEVICES")

    seen = howdah.run(granted, on="spark", n=4, gpus=1, **bare)
    tasks = sorted(howdah.Run().summary()["tasks"], key=lambda task: task["rank"])
    hosts = [task["host"] for task in tasks]
    assert len({(host, device) for host, (_, device) in zip(hosts, seen, strict=True)}) == 4
    assert all(device in list("0123") for _, device in seen)
    assert howdah.run(granted, on="spark", n=2, cores=2, gpus=0, **bare) == [("2", "")] * 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n": 5}, "5 tasks, and spark.cores.max lets Spark run only 4"),
        ({"n": 3, "cores": 2}, "3 tasks, and spark.cores.max lets Spark run only 2"),
        ({"cores": 3}, "3 cores, and spark.executor.cores is 2"),
        ({"gpus": 3}, "3 GPUs, and spark.executor.resource.gpu.amount is 2"),
        ({"spark_conf": "spark.task.cpus=2"}, "SparkSession.builder.config"),
    ],
)
def test_what_the_session_cannot_give_is_refused_by_its_setting(session, bare, options, words):
    with pytest.raises(howdah.UsageError, match=words):
        howdah.run(["true"], on="spark", **bare, **options)


def test_the_executors_python_serves_where_the_callers_is_missing(session):
    def python():
        import sys

        return sys.executable

    results = howdah.run(python, on="spark", pyenv="none", python="/no/such/python")
    assert results == [os.environ["PYSPARK_PYTHON"]]


def test_a_store_that_the_executors_lack_is_named(session, bare):
    # To an executor, this is another directory.
    with pytest.raises(howdah.RunFailed, match=r"cannot write to /proc/self.*hdfs:// or s3://"):
        howdah.run(["true"], on="spark", store="/proc/self/cwd/store", code="none", **bare)


def test_a_gang_takes_no_slot_until_it_can_have_all(session, bare, tmp_path, capfd):
    busy, gate = tmp_path / "busy", tmp_path / "gate"

    def hold(_):
        busy.touch()
        while not gate.exists():
            time.sleep(0.1)

    other = threading.Thread(target=session.sparkContext.parallelize([0], 1).foreach, args=[hold])
    other.start()
    try:
        wait_for(busy.exists, 60)
        with pytest.raises(howdah.RunFailed, match="only 0 of 4 tasks were ready"):
            howdah.run(["true"], on="spark", n=4, start_timeout="5s", **bare)
    finally:
        gate.touch()
        other.join()
    assert "other jobs of the session may hold the slots" in capfd.readouterr().err


def test_a_cancelled_job_stops_the_run_and_leaves_no_process(session, bare):
    run, processes = sleeping(bare, restarts=1)
    session.sparkContext.cancelAllJobs()
    assert run.wait(60) == "stopped"
    assert "cancelled" in run.summary()["cause"]["message"]
    assert_gone(run, processes)


def test_a_killed_agent_is_the_cause(session, bare):
    run, processes = sleeping(bare)
    processes[1].parent().kill()
    assert run.wait(60) == "failed"
    assert run.summary()["cause"]["message"] == "worker-1 was lost: its agent was killed by SIGKILL"
    assert_gone(run, processes)


def test_a_lost_executor_restarts_the_gang(session, bare):
    run, processes = sleeping(bare, restarts=1)
    executor_of(processes[1].pid).kill()
    assert run.wait(200) == "succeeded"
    (cause,) = run.summary()["restarts"]
    assert cause["message"].startswith("worker-1 was lost with its executor")
    assert_gone(run, processes)


def test_a_session_that_stops_ends_the_run(session, bare):
    run, processes = sleeping(bare)
    session.stop()
    assert run.wait(60) == "failed"
    assert "the Spark driver has stopped" in run.summary()["cause"]["message"]
    assert_gone(run, processes)


def test_dynamic_allocation_is_refused(sessions, bare):
    tracking = {"spark.dynamicAllocation.shuffleTracking.enabled": "true"}
    sessions({"spark.dynamicAllocation.enabled": "true"} | tracking)
    with pytest.raises(howdah.UsageError, match=r"spark\.dynamicAllocation\.enabled=false"):
        howdah.run(["true"], on="spark", **bare)


def test_sparks_local_mode_serves_too(sessions, bare):
    sessions({"spark.master": "local[2]"})
    assert howdah.run(lambda: howdah.context().rank, on="spark", n=2, **bare) == [0, 1]
    with pytest.raises(howdah.UsageError, match=r"spark\.master lets Spark run only 2"):
        howdah.run(["true"], on="spark", n=3, **bare)


def test_executors_that_never_come_are_named_at_the_deadline(sessions, bare, capfd):
    # A worker has memory for only one of these.
    spark = sessions({"spark.executor.cores": "1", "spark.executor.memory": "5g"})
    executors = spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos
    wait_for(lambda: len(executors()) == 3, 120)
    with pytest.raises(howdah.RunFailed, match=r"only 2 of 4 .*absent: worker-2, worker-3"):
        howdah.run(["true"], on="spark", n=4, start_timeout="5s", **bare)
    assert howdah.Run().summary()["exit_status"] == 124
    assert "can run 2 of the 4 tasks at a time" in capfd.readouterr().err
    assert howdah.run(["true"], on="spark", n=2, **bare) == [None, None]


def test_hops_launchers_take_the_session_first(session, bare):
    logdir, _ = howdah.experiment.launch(session, lambda lr: 2 * lr, {"lr": [0.25]}, **bare)
    summary = howdah.Run().summary()
    assert (summary["engine"], summary["metrics"]) == ("spark", {"metric": 0.5})
    assert logdir == f"{summary['dir']}/logdir"
