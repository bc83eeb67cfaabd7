"""The GPUs that this process may use, as nvidia-smi reports them."""

from __future__ import annotations

import os
import subprocess
import threading
import time

from howdah.tensorflowonspark.gpu_info import _query

REPORT_SECONDS = 10.0


def _describe() -> list[str]:
    try:
        rows = _query("gpu=index,uuid,name,memory.used,memory.total,utilization.gpu")
    except (OSError, subprocess.CalledProcessError):
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    ids = [one.strip() for one in (visible or "").split(",")]
    return [
        f"GPU {index}: {name}, {used} of {total} in use, {busy} busy"
        for index, uuid, name, used, total, busy in rows
        if visible is None or any(one == index or (one and uuid.startswith(one)) for one in ids)
    ]


def get_num_gpus() -> int:
    return len(_describe())


def get_gpu_info() -> str:
    """A line for each."""
    return "\n".join(_describe()) or "No GPU is accessible"


def print_periodic_gpu_utilization() -> None:
    """For a thread of its own, which ends soon after its attribute do_run is made false."""
    thread, due = threading.current_thread(), 0.0
    while getattr(thread, "do_run", True):
        if time.monotonic() >= due:
            print(get_gpu_info(), flush=True)
            due = time.monotonic() + REPORT_SECONDS
        time.sleep(0.1)


_get_gpu_info = get_gpu_info
_print_periodic_gpu_utilization = print_periodic_gpu_utilization
