"""PyTorch on two workers, from Parquet files of uneven size. A second run resumes the first."""

from typing import Any

import howdah
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import winequality
from howdah.tf_yarn.pytorch import (
    DataLoaderArgs,
    PytorchExperiment,
    TaskSpec,
    model_ckpt,
    run_on_yarn,
)
from howdah.tf_yarn.pytorch.parquet_dataset import ParquetDataset

EPOCHS = 8
COLUMNS = [f"x{i}" for i in range(winequality.FEATURES)] + ["label"]


def write_parquet(folder: str) -> None:
    rows = np.random.default_rng(0).permutation(np.hstack(winequality.load(arguments.data)))
    fs, path = howdah.filesystem.resolve_filesystem_and_path(folder)
    for number, part in enumerate(np.split(rows, [len(rows) // 10, len(rows) // 3])):
        with fs.open(f"{path}/part-{number}.parquet", "wb") as file:
            pq.write_table(pa.table(list(part.T), names=COLUMNS), file, row_group_size=256)


def train(model: Any, loader: Any, device: str, rank: int, writer: Any) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    saved = model_ckpt.load_latest_ckpt(arguments.model_dir, model, optimizer, device)
    for epoch in range(saved["epoch"] + 1 if saved else 1, EPOCHS + 1):
        for batch in loader:
            rows = torch.tensor(np.column_stack(batch.columns), device=device)
            loss = torch.nn.BCEWithLogitsLoss()(model(rows[:, :-1]), rows[:, -1:])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        writer.add_scalar("loss", loss.item(), epoch)
        model_ckpt.save_ckpt(arguments.model_dir, model, optimizer, epoch)
    if rank == 0:
        held_out = winequality.load(arguments.data, held_out=True)
        features, labels = (torch.tensor(part, device=device) for part in held_out)
        howdah.report(accuracy=((model.module(features) > 0) == labels).float().mean())


def experiment_fn() -> PytorchExperiment:
    layers = [torch.nn.Linear(winequality.FEATURES, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1)]
    return PytorchExperiment(
        torch.nn.Sequential(*layers),
        train,
        ParquetDataset(f"{arguments.model_dir}/data", batch_size=32, columns=COLUMNS),
        DataLoaderArgs(batch_size=None, num_workers=1),  # the dataset makes the batches
        tensorboard_hdfs_dir=f"{arguments.model_dir}/events",
    )


if __name__ == "__main__":
    arguments = winequality.parse_arguments(__doc__)
    write_parquet(f"{arguments.model_dir}/data")
    workers = TaskSpec(arguments.memory, vcores=1, instances=2)
    metrics = run_on_yarn(experiment_fn, {"worker": workers}, name="wine-pytorch", on=arguments.on)
    print(f"held-out accuracy: {metrics.reported['accuracy']:.3f}")
