"""The driver of bench/spark.py: `spark-submit spark_session.py PART FOLDER`."""

import argparse
import contextlib
import importlib
import io
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import medians
from pyspark.sql import SparkSession

NODES, ROUNDS = 2, 3
ROWS, BATCH = 100_000, 1000
LINE = "the first line"


class Stopwatch(io.StringIO):
    """Stands in for the driver's output, as a notebook does."""

    seen = 0.0

    def write(self, text: str) -> int:
        if LINE in text and not self.seen:
            self.seen = time.perf_counter()
        return len(text)


def to_first_line(launch: Callable[[Callable[[], None]], object]) -> float:
    watch = Stopwatch()
    with contextlib.redirect_stdout(watch), contextlib.redirect_stderr(watch):
        start = time.perf_counter()
        launch(lambda: print(LINE, flush=True))
    assert watch.seen, "the line never reached the driver"
    return watch.seen - start


def start(_: Any, folder: Path) -> dict[str, float]:
    import howdah
    from pyspark.ml.torch.distributor import TorchDistributor

    def peer(function: Callable[[], None]) -> object:
        return TorchDistributor(NODES, local_mode=False, use_gpu=False).run(function)

    def ours(**options: Any) -> Callable[[], float]:
        return lambda: to_first_line(lambda f: howdah.run(f, on="spark", n=NODES, **options))

    trials = {
        "TorchDistributor": lambda: to_first_line(peer),
        "Howdah, the executors' Python": ours(pyenv="none"),
        "Howdah, a shipped environment": ours(env={"HOWDAH_CACHE": str(folder / "node")}),
    }
    medians(trials, 1)
    return medians(trials, ROUNDS)


def consume(args: argparse.Namespace, ctx: Any) -> None:
    feed, count = ctx.get_data_feed(), 0
    with open(f"{args.folder}/{ctx.task_index}", "w", buffering=1) as progress:
        while not feed.should_stop():
            count += len(feed.next_batch(BATCH))
            print(count, time.time(), file=progress)


def rows_a_second(cluster: Any, data: Any, folder: Path) -> float:
    """From the call until the trainers have read the last row."""

    def progress() -> tuple[int, float]:
        ends = [(path.read_text() or "0 0").split()[-2:] for path in folder.iterdir()]
        return sum(int(count) for count, _ in ends), max((float(at) for _, at in ends), default=0)

    wanted, began = progress()[0] + ROWS, time.time()
    cluster.train(data, 1)
    while progress()[0] < wanted:
        assert time.time() - began < 600, "rows were lost"
        time.sleep(0.05)
    return ROWS / (progress()[1] - began)


def feed(spark: Any, folder: Path) -> dict[str, float]:
    columns = ["id", *(f"rand({seed}) as x{seed}" for seed in range(10))]
    frame = spark.range(ROWS, numPartitions=NODES).selectExpr(*columns).cache()
    rdd = frame.rdd.map(tuple).cache()
    rdd.count()
    rates = {}
    for name, package, sources, options, rounds in (
        ("howdah", "howdah.tensorflowonspark", (rdd, frame), {"pyenv": "none"}, ROUNDS),
        ("peer", "tensorflowonspark", (rdd, frame.rdd), {}, 1),
    ):
        api = importlib.import_module(f"{package}.TFCluster")
        (own := folder / name).mkdir()
        args, mode = argparse.Namespace(folder=str(own)), api.InputMode.SPARK
        cluster = api.run(spark.sparkContext, consume, args, NODES, 0, input_mode=mode, **options)
        for source, data in zip(("RDD", "DataFrame"), sources, strict=True):
            samples = [rows_a_second(cluster, data, own) for _ in range(rounds + 1)]
            rates[f"{name} {source}"] = statistics.median(samples[1:])
        cluster.shutdown()
    return rates


def main(part: str, folder: str) -> None:
    settings = {
        "spark.cores.max": NODES,
        "spark.executor.cores": 1,
        "spark.executorEnv.PET_LOCAL_ADDR": "127.0.0.1",  # torchrun's own address
    }
    with SparkSession.builder.config(map=settings).getOrCreate() as spark:
        while len(spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) <= NODES:
            time.sleep(0.1)
        figures = {"start": start, "feed": feed}[part](spark, Path(folder))
    Path(folder, "figures.json").write_text(json.dumps(figures))


main(*sys.argv[1:])
