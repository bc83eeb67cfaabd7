"""TensorFlowOnSpark's clusters, and the rows that Spark feeds them."""

import contextlib
import os
import re
import socket
import ssl
import subprocess
import textwrap
import time
import types
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import howdah
import psutil
import pytest
from spark_cluster import roles_of
from support import ROOT, tools, wait_for

pytestmark = pytest.mark.full


@pytest.fixture
def TFCluster(session):
    from howdah.tensorflowonspark import TFCluster

    return TFCluster


@pytest.fixture
def fed(TFCluster, session, bare):
    """Starts a fed cluster, and sees that nothing of it is left at the end."""
    started = []

    def start(function, workers=2, args=None):
        mode = TFCluster.InputMode.SPARK
        started.append(
            TFCluster.run(session.sparkContext, function, args, workers, 0, input_mode=mode, **bare)
        )
        return started[-1]

    yield start
    for cluster in started:
        status = cluster.run.status()
        cluster.run.stop()
        assert status != "running"
        wait_for(lambda run=cluster.run.id: not roles_of(run))


@pytest.fixture
def reader():
    def read_all(_, ctx):
        feed, rows = ctx.get_data_feed(), []
        while not feed.should_stop():
            rows += feed.next_batch(100)
        return rows

    return read_all


def test_nodes_know_their_places_and_a_ps_ends_with_the_workers(TFCluster, session, bare):
    def describe(args, ctx):
        import json
        import logging
        import sys

        from howdah.tensorflowonspark import util

        ctx.get_data_feed()  # as scripts do in every role
        if ctx.job_name in ("ps", "evaluator"):
            time.sleep(600)
        config = json.loads(os.environ["TF_CONFIG"])
        agreed = [
            sys.argv == args,
            logging.getLogger().isEnabledFor(logging.INFO),
            util.read_executor_id() == ctx.executor_id,
            ctx.cluster_spec[ctx.job_name][0].startswith(util.get_ip_address()),
            config["cluster"]["ps"] == ctx.cluster_spec["ps"],
            config["task"]["type"] == ctx.job_name,
        ]
        places = ctx.job_name, ctx.task_index, ctx.executor_id, ctx.num_workers
        return places, agreed, ctx.absolute_path("model")

    sc, argv = session.sparkContext, ["train.py", "--fast"]
    cluster = TFCluster.run(sc, describe, argv, 4, 1, master_node="chief", eval_node=True, **bare)
    with pytest.raises(howdah.UsageError, match="InputMode.SPARK"):
        cluster.train(sc.range(3))
    assert cluster.tensorboard_url() is None
    cluster.shutdown()
    assert cluster.run.result() == [
        (("chief", 0, 1, 2), [True] * 6, f"file://{os.getcwd()}/model"),
        (("worker", 0, 3, 2), [True] * 6, f"file://{os.getcwd()}/model"),
    ]


def test_shutdown_raises_an_evaluators_failure(TFCluster, session, bare, tmp_path):
    def work(gate, ctx):
        if ctx.job_name == "evaluator":
            raise ValueError("no test data")
        while not gate.exists():
            time.sleep(0.1)

    sc, gate = session.sparkContext, tmp_path / "gate"
    cluster = TFCluster.run(sc, work, gate, 2, 0, master_node="chief", eval_node=True, **bare)
    wait_for(lambda: "failed" in [task["status"] for task in cluster.run.summary()["tasks"]], 120)
    gate.touch()
    with pytest.raises(howdah.RunFailed, match="(?s)evaluator-0 failed.*no test data"):
        cluster.shutdown()
    assert cluster.run.status() == "succeeded"


def test_uneven_partitions_are_shared_evenly_though_the_nodes_had_every_slot(fed, session, reader):
    sizes = [0, 30000, 0, 1, 7, 0]
    rows = session.sparkContext.parallelize(enumerate(sizes), len(sizes))
    cluster = fed(reader, 4)
    cluster.train(rows.flatMap(lambda pair: [(pair[0], i) for i in range(pair[1])]), num_epochs=2)
    cluster.train(session.sparkContext.emptyRDD())
    cluster.shutdown()
    shares = cluster.run.result()
    expected = [(part, i) for part, size in enumerate(sizes) for i in range(size)]
    assert sorted(sum(shares, [])) == sorted(expected * 2)
    assert max(map(len, shares)) - min(map(len, shares)) <= 4


def test_a_dataframe_arrives_as_rows_columns_or_tables(fed, session):
    def read(_, ctx):
        from howdah.tensorflowonspark import TFNode

        first = ctx.get_data_feed().next_batch(2)
        mapped = TFNode.DataFeed(ctx.mgr, input_mapping={"twice": "x", "id": "y"}).next_batch(2)
        feed = ctx.get_data_feed()
        table = feed.next_table(100)
        return first, mapped, table.to_pydict(), feed.should_stop(), feed.next_table(1)

    frame = session.range(6, numPartitions=1).selectExpr("array(id, id) as twice", "id")
    cluster = fed(read, 1)
    cluster.train(frame, 1)
    cluster.shutdown()
    ((first, mapped, rest, stopped, more),) = cluster.run.result()
    assert first == [([0, 0], 0), ([1, 1], 1)]
    assert mapped == {"x": [[2, 2], [3, 3]], "y": [2, 3]}
    assert (rest, stopped, more) == ({"twice": [[4, 4], [5, 5]], "id": [4, 5]}, True, None)


def test_inference_gives_one_result_a_row_in_order_even_if_a_trainer_leaves(fed, session):
    def predict(_, ctx):
        feed, seen = ctx.get_data_feed(train_mode=False), 0
        while not feed.should_stop() and (ctx.task_index or seen < 3000):
            rows = feed.next_batch(64)
            seen += len(rows)
            feed.batch_results([-row[0] for row in rows])

    cluster = fed(predict, 3)
    frame = session.range(50000, numPartitions=7).where("id < 100 or id > 20000")
    expected = [-i for i in range(50000) if i < 100 or i > 20000]
    assert cluster.inference(frame).collect() == expected
    results = cluster.inference(frame.rdd)  # of pyspark's own Rows
    assert results.collect() == expected
    assert cluster.inference(session.sparkContext.parallelize([], 3)).collect() == []
    cluster.shutdown()
    with pytest.raises(Exception, match="collect them before shutdown"):
        results.collect()


def test_a_slow_trainer_holds_the_feeder_back_until_the_timeout(fed, session, tmp_path):
    def rows(_):
        for i in range(10000):
            (tmp_path / "count").write_text(str(i))
            yield bytes(1 << 20)

    cluster = fed(lambda *_: time.sleep(600), 1)
    with pytest.raises(Exception, match="worker-0 has taken no data"):
        cluster.train(session.sparkContext.range(1, numSlices=1).flatMap(rows), 1, feed_timeout=1)
    assert int((tmp_path / "count").read_text()) < 20
    with pytest.raises(TimeoutError):
        cluster.shutdown(timeout=0.1)
    assert cluster.run.status() == "stopped"


@pytest.fixture
def endless(session):
    return session.sparkContext.range(0, 10**15, numSlices=1000)


def test_feeding_ends_when_all_trainers_have_had_enough(fed, endless):
    def some(_, ctx):
        feed = ctx.get_data_feed()
        count = len(feed.next_batch(200000 if ctx.task_index else 5))
        if ctx.task_index:
            feed.terminate()
            return count, feed.should_stop(), feed.next_batch(1)
        raise SystemExit

    cluster = fed(some)
    cluster.train(endless)
    cluster.shutdown()
    assert cluster.run.result() == [None, (200000, True, [])]


def test_a_trainers_exception_ends_the_feeding_and_is_raised(fed, endless):
    def fail(_, ctx):
        feed = ctx.get_data_feed()
        while feed.next_batch(1000):
            if ctx.task_index:
                raise ZeroDivisionError("the loss diverged")

    cluster = fed(fail)
    with pytest.raises(ZeroDivisionError, match="diverged"):
        cluster.train(endless)
    with pytest.raises(ZeroDivisionError):
        cluster.shutdown()


def test_a_fed_node_ends_with_its_executor(fed, endless, reader):
    cluster = fed(reader, 1)
    (pid,) = wait_for(lambda: cluster.run.summary()["tasks"][0]["pids"])
    # It is no longer the executor's descendant, but it works in the executor's directory.
    scratch = psutil.Process(pid).cwd()
    for process in psutil.process_iter(["name"]):
        with contextlib.suppress(psutil.Error, KeyError):
            if process.name() == "java" and process.environ()["SPARK_EXECUTOR_DIRS"] in scratch:
                process.kill()
    with pytest.raises(howdah.RunFailed, match="worker-0 was lost"):
        cluster.train(endless)


def test_too_many_results_are_refused_and_inference_ends(fed, session):
    def wrong(_, ctx):
        feed = ctx.get_data_feed(False)
        feed.batch_results(feed.next_batch(5) * 2)

    cluster = fed(wrong, 1)
    with pytest.raises(Exception, match="no trainer is left"):
        cluster.inference(session.sparkContext.range(50, numSlices=1)).collect()
    with pytest.raises(howdah.UsageError, match="one result for each row"):
        cluster.shutdown()


def test_a_failing_partition_is_raised_and_the_cluster_goes_on(fed, session, reader):
    cluster = fed(reader, 1)
    with pytest.raises(Exception, match="ZeroDivisionError"):
        cluster.train(session.sparkContext.range(1, numSlices=1).map(lambda x: 1 / x), 1)
    with pytest.raises(howdah.UsageError, match="not list"):
        cluster.train([1])
    cluster.train(session.sparkContext.range(1), 3)
    cluster.shutdown()
    assert cluster.run.result() == [[0, 0, 0]]


def failing_once(rows, at, reorder=False):
    """For mapPartitions: the first attempt dies after that many rows."""
    import pyspark

    is_first = pyspark.TaskContext.get().attemptNumber() == 0
    for number, row in enumerate(rows if is_first or not reorder else reversed(list(rows))):
        if is_first and number == at:
            raise OSError("the disk has gone")
        yield row


@pytest.fixture
def flaky(session):
    """The same function, by value, since executors cannot import this file."""
    return types.FunctionType(failing_once.__code__, {}, "flaky", (False,))


@pytest.mark.parametrize("kind", ["RDD", "DataFrame"])
def test_a_retried_task_gives_each_row_once(fed, session, reader, flaky, kind):
    rows = session.sparkContext.range(80000, numSlices=2).map(lambda i: (i,))
    rows = rows.mapPartitions(lambda part: flaky(part, 35000))
    cluster = fed(reader)
    cluster.train(rows if kind == "RDD" else rows.toDF("id long"), num_epochs=2)
    cluster.shutdown()
    shares = cluster.run.result()
    assert sorted(sum(shares, [])) == sorted([(i,) for i in range(80000)] * 2)
    assert len(shares[0]) == len(shares[1])


def test_a_retry_in_another_order_gives_no_row_twice(fed, session, reader, flaky):
    rows = session.sparkContext.range(40000, numSlices=1)
    cluster = fed(reader, 1)
    with pytest.warns(UserWarning, match="retried 1 feeding task"):
        cluster.train(rows.mapPartitions(lambda part: flaky(part, 35000, True)), 1)
    cluster.shutdown()
    (got,) = cluster.run.result()
    assert len(got) == len(set(got)) > 30000


def test_a_stream_is_fed_until_it_is_asked_to_stop(fed, session, reader, capsys):
    from howdah.tensorflowonspark import reservation
    from pyspark.streaming import StreamingContext

    ssc = StreamingContext(session.sparkContext, 1)
    stream, batches = ssc.queueStream([session.sparkContext.range(i, i + 2) for i in (0, 2)]), []
    cluster = fed(reader, 1)
    cluster.train(stream)
    stream.foreachRDD(lambda rows: batches.append(rows))
    ssc.start()
    with ThreadPoolExecutor() as pool:
        ended = pool.submit(cluster.shutdown, ssc)
        wait_for(lambda: len(batches) >= 2, 120)
        host, port = re.search(r"Client\(\('(.*)', (\d+)", capsys.readouterr().err).groups()
        client = reservation.Client((host, int(port)))
        assert client.request_stop() == "OK"
        ended.result(120)
    assert sorted(cluster.run.result()[0]) == [0, 1, 2, 3]
    with pytest.raises(howdah.Error, match="no stream of yours"):
        client.request_stop()


def test_parallel_nodes_each_know_their_number(session, bare):
    from howdah.tensorflowonspark import TFParallel

    def work(args, ctx):
        howdah.report(
            **{f"{args}{ctx.worker_num}": ctx.num_workers, "tf": "TF_CONFIG" in os.environ}
        )

    assert TFParallel.run(session.sparkContext, work, "node", 2, **bare) is None
    assert howdah.Run().metrics() == {"node0": 2, "node1": 2, "tf": False}


@pytest.mark.unsanitized
def test_tensorflow_trains_in_step_with_tensorboard(TFCluster, session):
    def fit(_, ctx):
        import tensorflow as tf

        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        with strategy.scope():
            slope = tf.Variable(0.0)

        def step(x, y):
            gradient = tf.reduce_mean((slope * x - y) * x)
            return tf.distribute.get_replica_context().all_reduce("mean", gradient)

        feed = ctx.get_data_feed(input_mapping={"x": "x", "y": "y"})
        for _ in range(40):
            batch = feed.next_batch(25)
            gradient = strategy.run(step, (tf.constant(batch["x"]), tf.constant(batch["y"])))
            slope.assign_sub(gradient)
        return float(slope.numpy())

    python = tools("tensorflowonspark") / "bin/python"
    options = {"input_mode": TFCluster.InputMode.SPARK, "pyenv": "none", "python": python}
    cluster = TFCluster.run(session.sparkContext, fit, None, 2, 0, True, **options)
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    url = cluster.tensorboard_url()
    assert b"TensorBoard" in opener.open(url, timeout=120).read()
    with pytest.raises(urllib.error.HTTPError, match="403"):
        stranger = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        stranger.open(url.rsplit("/", 1)[0] + "/data/runs", timeout=120)
    points = session.range(2000, numPartitions=1).selectExpr("id % 10 / 10 as x")
    cluster.train(points.selectExpr("x", "3 * x as y"), 1)
    cluster.shutdown()
    assert cluster.run.result() == [pytest.approx(3, abs=0.01)] * 2


def test_a_driver_that_is_killed_leaves_no_fed_node(sessions):
    script = """
        import os, signal, time, pyspark
        from howdah.tensorflowonspark import TFCluster
        sc = pyspark.SparkContext(conf=pyspark.SparkConf().set("spark.cores.max", 1))
        cluster = TFCluster.run(sc, lambda *_: time.sleep(600), None, 1, 0, False, 1, pyenv="none")
        print(cluster.run.id, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    command = [Path(os.environ["PYSPARK_PYTHON"]), "-c", textwrap.dedent(script)]
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    run = howdah.Run(subprocess.run(command, env=env, stdout=subprocess.PIPE).stdout.decode()[:22])
    assert run.wait(60) == "failed"
    assert "the Spark driver has stopped" in run.summary()["cause"]["message"]
    wait_for(lambda: not roles_of(run.id))


def test_rows_use_tls_where_spark_encrypts(sessions, bare, reader):
    from howdah.tensorflowonspark import TFCluster

    private = {"spark.authenticate": "true", "spark.network.crypto.enabled": "true"}
    sc = sessions({"spark.master": "local[2]", **private}).sparkContext
    cluster = TFCluster.run(sc, reader, None, 1, 0, False, TFCluster.InputMode.SPARK, **bare)
    trusting = ssl.create_default_context(cadata=cluster._key.pem.split("KEY-----\n")[-1])
    trusting.check_hostname, trusting.verify_flags = False, 0
    for address in (cluster._server.address, cluster._arrivals["worker-0"].feed):
        with trusting.wrap_socket(socket.create_connection(address)) as link:
            assert link.version() == "TLSv1.3"
    cluster.train(sc.range(50000), 1)
    cluster.shutdown()
    assert sorted(cluster.run.result()[0]) == list(range(50000))
    files = [path for path in Path(cluster.run.summary()["dir"]).rglob("*") if path.is_file()]
    recorded, key = b"".join(map(Path.read_bytes, files)), cluster._key
    secrets = key.secret, key.secret.hex().encode(), key.pem.splitlines()[3].encode()
    assert b"TFOS_TLS_KEY" in recorded and not [one for one in secrets if one in recorded]
