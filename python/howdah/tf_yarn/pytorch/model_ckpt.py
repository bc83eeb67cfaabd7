"""Checkpoints of a model and its optimizer, on any filesystem."""

from __future__ import annotations

import os
import posixpath
import re
from typing import Any

from howdah.filesystem import Path, resolve_filesystem_and_path

PYTORCH_DPP_RANK = "PYTORCH_DPP_RANK"  # sic


def _rank() -> int:
    import torch.distributed as dist

    if PYTORCH_DPP_RANK in os.environ:
        return int(os.environ[PYTORCH_DPP_RANK])
    if dist.is_available() and dist.is_initialized():
        return int(dist.get_rank())
    return int(os.environ.get("RANK") or os.environ.get("HOWDAH_RANK") or 0)


def _unwrap_model(model: Any) -> Any:
    from torch.nn.parallel import DistributedDataParallel

    return model.module if isinstance(model, DistributedDataParallel) else model


def save_ckpt(model_dir: Path, model: Any, optimizer: Any, epoch: int, **kwargs: Any) -> str | None:
    """Writes model_<epoch>.pt, whole or not at all, and returns its path. Only rank 0 does."""
    import torch

    if _rank() != 0:
        return None
    state = {"model": _unwrap_model(model).state_dict(), "optimizer": optimizer.state_dict()}
    url = posixpath.join(model_dir, f"model_{epoch}.pt")
    fs, path = resolve_filesystem_and_path(url)
    with fs.open_whole(path) as file:
        torch.save({**state, "epoch": epoch, **kwargs}, file)
    return url


def find_latest_ckpt(model_dir: Path) -> str | None:
    """The checkpoint with the highest epoch."""
    fs, path = resolve_filesystem_and_path(model_dir)
    try:
        names = [posixpath.basename(one) for one in fs.ls(path)]
    except FileNotFoundError:
        return None
    found = {int(m[1]): m[0] for name in names if (m := re.fullmatch(r"model_([0-9]+)\.pt", name))}
    return posixpath.join(model_dir, found[max(found)]) if found else None


def load_ckpt(
    model_ckpt_path: Path, model: Any, optimizer: Any, device: Any, *, weights_only: bool = False
) -> dict[str, Any]:
    """Restores both, and returns all that was saved. That may be any object, so loading can run
    code: give weights_only for a file that you do not trust."""
    import torch

    fs, path = resolve_filesystem_and_path(model_ckpt_path)
    with fs.open(path) as file:
        state = torch.load(file, map_location=torch.device(device), weights_only=weights_only)
    _unwrap_model(model).load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    return dict(state)


def load_latest_ckpt(
    model_dir: Path, model: Any, optimizer: Any, device: Any, *, weights_only: bool = False
) -> dict[str, Any] | None:
    latest = find_latest_ckpt(model_dir)
    return (
        load_ckpt(latest, model, optimizer, device, weights_only=weights_only) if latest else None
    )
