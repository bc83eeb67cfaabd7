"""Runs a TensorFlow function on a Spark session's executors, and feeds it from Spark."""

from __future__ import annotations

import contextlib
import enum
import os
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import pyspark
import pyspark.sql

from howdah import _job, _server, _spark, _spark_driver
from howdah._errors import Error, UsageError
from howdah._run import Run
from howdah.tensorflowonspark import _feeder, _node, _wire, reservation
from howdah.tf_yarn.client import check_evaluator

_DEFAULT_EPOCHS = 10
_NEWS_SECONDS = 10  # for a trainer's own word, after a feeder has found it gone
_FAILURE_SECONDS = 120  # for the run to fail, after a trainer has gone without that word
_CUT_SHORT = (
    "Spark retried {} feeding task(s) with other rows or another order. So that no row came twice, "
    "the rest of those partitions was left out of that epoch\n"
    "hint: sort within partitions after a shuffle, and seed what is random"
)
_ENCRYPTION = (
    "spark.network.crypto.enabled",
    "spark.authenticate.enableSaslEncryption",
    "spark.ssl.rpc.enabled",
)


def _encrypts(sc: Any) -> bool:
    return any(sc.getConf().get(name, "").strip().lower() == "true" for name in _ENCRYPTION)


class InputMode(enum.IntEnum):
    TENSORFLOW = 0  # the function reads its own data
    SPARK = 1  # it is fed by train and inference


class TFCluster:
    """What run returns. `run` is the howdah.Run, for its logs, metrics and record."""

    run: Run

    def __init__(self, sc: Any, input_mode: int) -> None:
        self.sc, self.input_mode = sc, input_mode
        self._key = _wire.Key(
            os.urandom(32), _server.request("certificate") if _encrypts(sc) else None
        )
        self._changed = threading.Condition()
        self._arrivals: dict[str, _node.Arrival] = {}
        self._links: list[_wire.Link] = []
        self._fed: list[str] = []
        self._done: set[str] = set()
        self._has_failed = self._is_over = False
        host = sc.getConf().get("spark.driver.host")
        self._server = _wire.Server(host, self._key, self._attend)

    def _attend(self, link: _wire.Link) -> None:
        arrival = link.recv()
        with self._changed:
            self._arrivals[arrival.name] = arrival
            self._links.append(link)
            self._changed.notify_all()
        with contextlib.suppress(EOFError, OSError):
            while link.recv():
                with self._changed:
                    self._done.add(arrival.name)
                    self._changed.notify_all()
        with self._changed:
            self._has_failed |= arrival.name in self._fed and arrival.name not in self._done
            self._changed.notify_all()

    def _follow(self) -> None:
        try:
            self.run.wait(follow=True)
        finally:
            self._server.close()
            with self._changed:
                self._is_over = True
                self._changed.notify_all()

    def _wait(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Also ends when the run does. An interrupt stops the run."""
        try:
            with self._changed:
                return bool(self._changed.wait_for(lambda: self._is_over or condition(), timeout))
        except KeyboardInterrupt:
            self.run.stop()
            raise

    def _raise_any_failure(self) -> None:
        if not self._has_failed and not self._is_over:
            return
        if not self._wait(lambda: False, _FAILURE_SECONDS):
            self.run.stop()
            raise Error(
                "a trainer went away without a word, and the run was stopped\n"
                "hint: return from the function, or call terminate(), before os._exit"
            )
        self.run.result()

    def _start(self, plan: _node.Plan, call: Sequence[object], options: dict[str, Any]) -> None:
        self._fed = plan.fed
        try:
            with _spark.lend(self.sc, gives_slots_back=bool(plan.fed)) as variables:
                args = (_node.SparksPath(), plan, *call)
                self.run = _job.start(
                    _node.main, args, None, options, detach=True, variables=variables
                )
        except BaseException:
            self._server.close()
            raise
        threading.Thread(target=self._follow, daemon=True).start()
        self._wait(lambda: self._arrivals.keys() >= set(plan.nodes) - {"evaluator-0"})
        if self._is_over:
            self.run.result()

    def _feeding(self, what: str, data: Any, timeout: float, wants_results: bool) -> Any:
        """An RDD whose evaluation feeds the trainers."""
        if self.input_mode != InputMode.SPARK:
            raise UsageError(f"{what} needs a cluster that was run with input_mode=InputMode.SPARK")
        for module in (_feeder, _wire):
            pyspark.cloudpickle.register_pickle_by_value(module)
        trainers = {name: at for name in self._fed if (at := self._arrivals[name].feed)}
        feeder = _feeder.Feeder(trainers, self._key, timeout)
        if isinstance(data, pyspark.RDD):
            return data.mapPartitions(
                feeder.infer_from_rows if wants_results else feeder.train_on_rows
            )
        if not isinstance(data, pyspark.sql.DataFrame):
            raise UsageError(f"{what} takes an RDD or a DataFrame, not {type(data).__name__}")
        feed = feeder.infer_from_arrow if wants_results else feeder.train_on_arrow
        return data.mapInArrow(feed, "pickled binary").rdd.flatMap(_feeder.from_arrow)

    def _is_sated(self) -> bool:
        return self._has_failed or self._done >= set(self._fed)

    def train(
        self, dataRDD: Any, num_epochs: int = 0, feed_timeout: float = 600, qname: str = "input"
    ) -> None:
        """Feeds an RDD or a DataFrame this many times (0 means 10), or until no trainer wants more.
        A trainer's exception is raised here. A DStream's batches are each fed once, later."""
        if hasattr(dataRDD, "foreachRDD"):  # a DStream
            dataRDD.foreachRDD(lambda rows: self.train(rows, 1, feed_timeout))
            return
        if num_epochs < 0:
            raise UsageError(f"num_epochs cannot be {num_epochs}")
        epoch = self._feeding("train", dataRDD, feed_timeout, wants_results=False)
        epochs = self.sc.union([epoch] * (num_epochs or _DEFAULT_EPOCHS))
        outcome: list[Any] = []

        def feed() -> None:
            try:
                result = epochs.collect()
            except Exception as error:
                result = error
            with self._changed:
                outcome.append(result)
                self._changed.notify_all()

        job = _spark_driver.Job(self.sc, f"howdah: feeding {self.run.id}", feed)
        try:
            self._wait(lambda: outcome or self._is_sated())
            if outcome:
                job.thread.join()
        finally:
            job.cancel()
        if not self._is_sated() and isinstance(outcome[0], list):
            if count := outcome[0].count(_feeder.CUT_SHORT):
                warnings.warn(_CUT_SHORT.format(count), stacklevel=2)
            missed = set(outcome[0]) - {_feeder.CUT_SHORT}
            if not self._wait(lambda: self._has_failed or self._done >= missed, _NEWS_SECONDS):
                raise Error(
                    f"the executors could not reach {', '.join(sorted(missed - self._done))}\n"
                    "hint: they must be able to connect to each other's ports"
                )
        self._raise_any_failure()
        if not self._is_sated() and isinstance(outcome[0], Exception):
            raise outcome[0]

    def inference(self, dataRDD: Any, feed_timeout: float = 600, qname: str = "input") -> Any:
        """An RDD of one result for each row, in order. Evaluate it before shutdown."""
        self._raise_any_failure()
        return self._feeding("inference", dataRDD, feed_timeout, wants_results=True)

    def _await_stream(self, ssc: Any) -> None:
        """Until the stream ends, is asked to, or has no trainer left."""
        host, port = self._server.address
        with reservation.stop_requests(port) as is_asked:
            print(
                f"howdah: to stop the stream, use reservation.Client(({host!r}, {port}))",
                file=sys.stderr,
            )
            while not ssc.awaitTerminationOrTimeout(1):
                if is_asked() or self._is_over or self._is_sated():
                    ssc.stop(stopSparkContext=False, stopGraceFully=True)

    def shutdown(self, ssc: Any = None, grace_secs: float = 0, timeout: float = 259200) -> None:
        """Ends the feed, and waits until the chief and the workers have returned. It raises a
        node's exception, or after `timeout` seconds (-1 for never) stops the run. Given a
        StreamingContext, it first waits for the stream's end."""
        if ssc is not None:
            try:
                self._await_stream(ssc)
            except BaseException:
                self._raise_any_failure()
                self.run.stop()
                raise
        for link in self._links:
            with contextlib.suppress(OSError):  # that node has ended
                link.send(None)
        if not self._wait(lambda: False, timeout + grace_secs if timeout > 0 else None):
            self.run.stop()
            raise TimeoutError(f"run {self.run.id} was stopped {timeout} s after shutdown()")
        self.run.result()
        check_evaluator(self.run)

    def tensorboard_url(self) -> str | None:
        urls = [arrival.tensorboard_url for arrival in self._arrivals.values()]
        return next(filter(None, urls), None)


def _roles(total: int, ps: int, master_node: str | None, eval_node: bool) -> dict[str, Any]:
    workers = total - ps - bool(master_node) - eval_node
    if ps < 0 or workers < (0 if master_node else 1):
        raise UsageError(
            f"num_executors is {total}, too few for {ps} ps, "
            f"{'an evaluator, ' * eval_node}and a {master_node or 'worker'}"
        )
    roles: dict[str, dict[str, Any]] = {
        "ps": {"instances": ps, "kind": "service"},
        master_node or "chief": {"instances": int(bool(master_node))},
        "evaluator": {"instances": int(eval_node), "kind": "sidecar", "linger": "5s"},
        "worker": {"instances": workers, "kind": "task"},
    }
    return {name: role for name, role in roles.items() if role["instances"]}


def run(
    sc: Any,
    map_fun: Callable[[Any, Any], object],
    tf_args: Any,
    num_executors: int,
    num_ps: int,
    tensorboard: bool = False,
    input_mode: int = InputMode.TENSORFLOW,
    log_dir: str | None = None,
    driver_ps_nodes: bool = False,
    master_node: str | None = None,
    reservation_timeout: float = 600,
    queues: Sequence[str] = ("input", "output", "error"),
    eval_node: bool = False,
    release_port: bool = True,
    **options: Any,
) -> TFCluster:
    """Starts map_fun(tf_args, ctx) on each node, and returns once all have begun. Other keywords
    are howdah.run's, such as pyenv, env and store."""
    if driver_ps_nodes:
        raise UsageError("ps nodes cannot run on the driver\nhint: count them in num_executors")
    if master_node not in (None, "chief", "master"):
        raise UsageError(f'master_node must be "chief" or "master", not {master_node!r}')
    is_fed = InputMode(input_mode) == InputMode.SPARK
    if is_fed and options.get("restarts"):
        raise UsageError("a fed cluster cannot restart, since the rows that it had would be lost")
    roles = _roles(num_executors, num_ps, master_node, eval_node)
    nodes = [f"{name}-{i}" for name, role in roles.items() for i in range(role["instances"])]
    trainers = [node for node in nodes if not node.startswith(("ps-", "evaluator-"))]
    cluster = TFCluster(sc, input_mode)
    plan = _node.Plan(
        driver=cluster._server.address,
        nodes=nodes,
        fed=trainers if is_fed else [],
        board=("worker-0" if "worker" in roles else trainers[0]) if tensorboard else None,
        log_dir=log_dir,
        default_fs=_node.default_fs_of(sc),
        working_dir=os.getcwd(),
        timeout=reservation_timeout,
    )
    job = {
        "name": getattr(map_fun, "__name__", "TFCluster").strip("<>"),
        "start_timeout": f"{int(reservation_timeout * 1000)}ms",
        **options,
        "env": {**(options.get("env") or {}), **_node.variables_of(cluster._key)},
        "on": "spark",
        "framework": "tensorflow",
        "roles": roles,
    }
    cluster._start(plan, (map_fun, tf_args), job)
    return cluster
