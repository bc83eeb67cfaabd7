"""What an experiment_fn returns, for PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class DataLoaderArgs(NamedTuple):
    batch_size: int | None = 1
    num_workers: int = 0
    pin_memory: bool = False
    drop_last: bool = True
    timeout: float = 0
    prefetch_factor: int = 2
    shuffle: bool = False
    persistent_workers: bool = False
    collate_fn: Callable[[Any], Any] | None = None


class DistributedDataParallelArgs(NamedTuple):
    broadcast_buffers: bool = True
    bucket_cap_mb: int = 25
    find_unused_parameters: bool = False
    gradient_as_bucket_view: bool = False


class PytorchExperiment(NamedTuple):
    model: Any  # torch.nn.Module
    main_fn: Callable[..., object]  # takes the model, the loader, the device, the rank, a writer
    train_dataset: Any  # torch.utils.data.Dataset
    dataloader_args: DataLoaderArgs
    tensorboard_hdfs_dir: str | None = None
    ddp_args: DistributedDataParallelArgs | None = None
