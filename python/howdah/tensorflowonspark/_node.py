"""What a cluster's tasks run: it reports to the driver, and calls the user's function.

A node sends the driver its Arrival, and later DONE if it needs no more rows. The driver sends one
message, when the feed has ended.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import howdah
from howdah.tensorflowonspark import _wire, util
from howdah.tensorflowonspark._inbox import Inbox
from howdah.tensorflowonspark.TFNode import TFNodeContext

_TENSORBOARD_SECONDS = 120


class Plan(NamedTuple):
    driver: _wire.Address
    key: bytes
    nodes: list[str]  # in the order of their executor_id
    fed: list[str]
    board: str | None  # the node that starts TensorBoard
    log_dir: str | None
    default_fs: str
    working_dir: str
    timeout: float


class Arrival(NamedTuple):
    name: str
    feed: _wire.Address | None
    tensorboard_url: str | None


def _add_sparks_path() -> None:
    sys.path += os.environ["HOWDAH_SPARK_PATH"].split(":")


class SparksPath:
    """Once this is unpickled, the executor's pyspark and --py-files can be imported."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _add_sparks_path, ()


def _start_tensorboard(host: str, log_dir: str) -> str:
    """It ends with its task. Its URL has a secret in it, since others can reach the port."""
    if not importlib.util.find_spec("tensorboard"):
        raise howdah.UsageError("tensorboard=True needs TensorBoard in the tasks' environment")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as free:
        port = int(os.environ.get("TENSORBOARD_PORT") or free.getsockname()[1])
    prefix = f"/{secrets.token_hex(16)}"
    flags = [f"--logdir={log_dir}", f"--host={host}", f"--port={port}", f"--path_prefix={prefix}"]
    # On its stdin, since a command line is there for all to read.
    start = "import sys, tensorboard.main as m; sys.argv += input().split('\\0'); m.run_main()"
    board = subprocess.Popen(
        [sys.executable, "-c", start, "--reload_multifile=true", "--load_fast=false"],
        stdin=subprocess.PIPE,
        env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
    )
    assert board.stdin
    with board.stdin:
        board.stdin.write("\0".join(flags).encode())
    deadline = time.monotonic() + _TENSORBOARD_SECONDS
    while board.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError), socket.create_connection((host, port)):
            return f"http://{f'[{host}]' if ':' in host else host}:{port}{prefix}/"
        time.sleep(0.2)
    raise howdah.Error("TensorBoard did not start\nhint: its own words are in this task's output")


def _await_end(driver: Connection, inbox: Inbox) -> None:
    with contextlib.suppress(EOFError, OSError):  # with the driver gone, the run is being stopped
        driver.recv()
        inbox.end()


def main(_: None, plan: Plan, function: Callable[[Any, TFNodeContext], Any], args: Any) -> Any:
    here, host = howdah.context(), util.get_ip_address()
    driver = _wire.connect(plan.driver, plan.key, plan.timeout)
    inbox = Inbox(lambda: driver.send(_wire.DONE))
    feed = _wire.Server(host, plan.key, inbox.receive).address if here.name in plan.fed else None
    url = _start_tensorboard(host, plan.log_dir or here.logdir) if here.name == plan.board else None
    driver.send(Arrival(here.name, feed, url))
    threading.Thread(target=_await_end, args=(driver, inbox), daemon=True).start()
    number = plan.nodes.index(here.name)
    util.write_executor_id(number)
    if isinstance(args, list):
        sys.argv = args
    places = (plan.default_fs, plan.working_dir)
    mgr = inbox if feed else None
    try:
        result = function(
            args, TFNodeContext(number, here.role, here.index, here.cluster, *places, mgr)
        )
    except SystemExit as wish:
        if wish.code:
            raise
        result = None
    inbox.close()
    return result
