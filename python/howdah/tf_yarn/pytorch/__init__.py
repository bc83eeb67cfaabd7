"""tf-yarn's API for PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from howdah._errors import RunFailed
from howdah.tf_yarn import client
from howdah.tf_yarn.client import get_safe_experiment_fn
from howdah.tf_yarn.metrics import Metrics
from howdah.tf_yarn.pytorch.experiment import (
    DataLoaderArgs,
    DistributedDataParallelArgs,
    PytorchExperiment,
)
from howdah.tf_yarn.topologies import NodeLabel, TaskSpec

__all__ = [
    "DataLoaderArgs",
    "DistributedDataParallelArgs",
    "Metrics",
    "NodeLabel",
    "PytorchExperiment",
    "RunFailed",
    "TaskSpec",
    "get_safe_experiment_fn",
    "run_on_yarn",
]


def run_on_yarn(
    experiment_fn: Callable[[], object], task_specs: Mapping[str, TaskSpec], **kwargs: Any
) -> Metrics:
    """As howdah.tf_yarn.run_on_yarn, with the tasks wired for torch.distributed."""
    module = kwargs.pop("custom_task_module", None) or client.TORCH_MODULE
    kwargs.setdefault("framework", "torch")
    return client.run_on_yarn(experiment_fn, task_specs, custom_task_module=module, **kwargs)
