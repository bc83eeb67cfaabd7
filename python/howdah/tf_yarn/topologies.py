"""What each role asks for."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

ALL_TASK_TYPES = ("chief", "worker", "ps", "evaluator", "tensorboard")


class NodeLabel(Enum):
    CPU = ""
    GPU = "gpu"


class ContainerKey(NamedTuple):
    type: str
    id: int

    def to_kv_str(self) -> str:
        return f"{self.type}:{self.id}"


@dataclass
class TaskSpec:
    memory: int | str  # MiB, or a size such as "2 GiB"
    vcores: int
    instances: int = 1
    nb_proc_per_worker: int = 1
    label: NodeLabel | str = NodeLabel.CPU
    tb_termination_timeout_seconds: int = -1
    tb_model_dir: str | None = None
    tb_extra_args: str | None = None


def single_server_topology(memory: int | str = "48 GiB", vcores: int = 48) -> dict[str, TaskSpec]:
    return {role: TaskSpec(memory, vcores) for role in ("chief", "evaluator", "tensorboard")}


def ps_strategy_topology(
    nb_workers: int = 2, nb_ps: int = 1, memory: int | str = "48 GiB", vcores: int = 48
) -> dict[str, TaskSpec]:
    return single_server_topology(memory, vcores) | {
        "worker": TaskSpec(memory, vcores, nb_workers),
        "ps": TaskSpec(memory, vcores, nb_ps),
    }
