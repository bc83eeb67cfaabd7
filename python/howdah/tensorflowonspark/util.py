"""Small helpers for a process on an executor."""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
from collections.abc import Sequence
from typing import Literal

import howdah
from howdah.tensorflowonspark import gpu_info

_SIOCGIFADDR = 0x8915


def _expand_classpath() -> None:
    """libhdfs cannot read the wildcards that Java can."""
    if "HADOOP_PREFIX" in os.environ and "TFOS_CLASSPATH_UPDATED" not in os.environ:
        command = [f"{os.environ['HADOOP_PREFIX']}/bin/hadoop", "classpath", "--glob"]
        parts = os.environ.get("CLASSPATH"), subprocess.check_output(command, text=True).strip()
        os.environ["CLASSPATH"] = os.pathsep.join(filter(None, parts))
        os.environ["TFOS_CLASSPATH_UPDATED"] = "1"


def single_node_env(num_gpus: int = 1, worker_index: int = -1, nodes: Sequence[str] = ()) -> None:
    """Sets CLASSPATH and CUDA_VISIBLE_DEVICES. `nodes` are "host:port", one for each worker."""
    _expand_classpath()
    if worker_index >= 0 and nodes:
        hosts = [node.rpartition(":")[0] for node in nodes]
        worker_index = hosts[:worker_index].count(hosts[worker_index])
    has_gpus = num_gpus > 0 and gpu_info.is_gpu_available()
    devices = gpu_info.get_gpus(num_gpus, worker_index) if has_gpus else ""
    os.environ["CUDA_VISIBLE_DEVICES"] = devices


def get_ip_address() -> str:
    """In a task, its address in the cluster. Otherwise that of the interface with the default
    route, or of any other, or loopback. Nothing is sent, and no name is resolved."""
    if "HOWDAH_PROCESS" in os.environ and (here := howdah.context()).role in here.cluster:
        return here.cluster[here.role][here.index].rpartition(":")[0].strip("[]")
    with open("/proc/net/route") as table:
        routed = [row[0] for row in map(str.split, table) if row[1] == "00000000"]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as asker:
        for name in routed + [name for _, name in socket.if_nameindex() if name != "lo"]:
            with contextlib.suppress(OSError):  # it has no IPv4 address
                answer = fcntl.ioctl(asker, _SIOCGIFADDR, struct.pack("40s", name.encode()))
                return socket.inet_ntoa(answer[20:24])
    return "127.0.0.1"


def find_in_path(path: str, file: str) -> str | Literal[False]:
    """The first such file in a list of directories like PATH."""
    candidates = (os.path.join(folder, file) for folder in path.split(os.pathsep))
    return next(filter(os.path.isfile, candidates), False)


def write_executor_id(num: int) -> None:
    """Each node of a cluster has a working directory of its own, where this is done for it."""
    with open("executor_id", "w") as file:
        file.write(str(num))


def read_executor_id() -> int:
    try:
        with open("executor_id") as file:
            return int(file.read())
    except FileNotFoundError:
        raise howdah.Error(
            f"there is no executor_id in {os.getcwd()}\n"
            "hint: only TFCluster.run's function has one, in the directory where it starts; "
            "anywhere else, call write_executor_id first"
        ) from None
