"""Batches from Parquet files, shared out so that every rank gets the same number."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import torch.distributed as dist
from torch.utils.data import IterableDataset, get_worker_info

from howdah._errors import UsageError
from howdah.filesystem import FileSystem, Path, resolve_filesystem_and_path

_THREADS = 8


def _list_files(dataset_path: Path, fs: FileSystem) -> list[str]:
    """As in Hadoop, a name that starts with "_" or "." is no data."""
    found = (one["name"] for one in fs.ls(dataset_path, detail=True) if one["type"] == "file")
    data = (name for name in found if not posixpath.basename(name).startswith(("_", ".")))
    return sorted(name for name in data if name.endswith(".parquet"))


def _read_metadata(file: str, fs: FileSystem) -> Any:
    with fs.open(file) as stream:
        try:
            return pq.read_metadata(stream)
        except pa.ArrowInvalid as error:
            raise UsageError(f"{file} cannot be read as Parquet: {error}") from None


def _get_num_rows(file: str) -> int:
    return int(_read_metadata(file, resolve_filesystem_and_path(file)[0]).num_rows)


def _count_rows(files: list[str], fs: FileSystem, columns: Sequence[str] = ()) -> list[int]:
    def count(file: str) -> int:
        metadata = _read_metadata(file, fs)
        names = metadata.schema.to_arrow_schema().names
        # pyarrow would leave such a column out, and say nothing.
        if missing := [c for c in columns if c not in names and c.split(".")[0] not in names]:
            raise UsageError(f"{file} has no column {missing[0]!r}\nhint: it has {names}")
        return int(metadata.num_rows)

    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(count, files))


def _read_num_samples(dataset_path: str, fs: FileSystem | None = None) -> int:
    fs = fs or resolve_filesystem_and_path(dataset_path)[0]
    return sum(_count_rows(_list_files(dataset_path, fs), fs))


def _place() -> tuple[int, int] | None:
    is_joined = dist.is_available() and dist.is_initialized()
    return (dist.get_rank(), dist.get_world_size()) if is_joined else None


class ParquetDataset(IterableDataset):  # type: ignore[misc]
    """Yields pyarrow.RecordBatch objects of exactly batch_size rows.

    The files' rows, in the order of their names, form one sequence. Each rank takes an equal,
    contiguous run of batches from it, and each DataLoader worker a contiguous part of that run.
    Only the end of the sequence is left out: fewer than batch_size rows for each rank.
    """

    def __init__(
        self,
        dataset_path: Path,
        batch_size: int,
        num_samples: int | None = None,
        columns: Sequence[str] | None = None,
    ) -> None:
        if batch_size < 1 or (num_samples or 0) < 0:
            raise UsageError("batch_size must be at least 1, and num_samples cannot be negative")
        self.fs = resolve_filesystem_and_path(dataset_path)[0]
        self.batch_size = batch_size
        self.columns = None if columns is None else list(columns)
        self.dataset_file_paths = _list_files(dataset_path, self.fs)
        if not self.dataset_file_paths:
            raise UsageError(f"{dataset_path} has no *.parquet file\nhint: folders are not entered")
        self._rows = _count_rows(self.dataset_file_paths, self.fs, self.columns or ())
        self.num_samples = min(num_samples or sum(self._rows), sum(self._rows))
        self._place = _place() or (0, 1)

    def __getstate__(self) -> dict[str, Any]:
        """A DataLoader worker that is spawned, not forked, has no process group to ask."""
        return vars(self) | {"_place": _place() or self._place}

    def __len__(self) -> int:
        """The number of batches that each rank gets."""
        return self.num_samples // (self.batch_size * (_place() or self._place)[1])

    def _read(self, file: str, start: int, end: int) -> Iterator[Any]:
        """The rows of a file from start to end, a row group at a time."""
        with self.fs.open(file) as stream:
            parquet, first = pq.ParquetFile(stream), 0
            for group in range(parquet.num_row_groups):
                after = first + parquet.metadata.row_group(group).num_rows
                if first < end and after > start:
                    table = parquet.read_row_group(group, self.columns, use_threads=False)
                    yield table.slice(max(start - first, 0), min(after, end) - max(first, start))
                first = after

    def _tables(self, start: int, end: int) -> Iterator[Any]:
        for file, rows in zip(self.dataset_file_paths, self._rows):
            if start < rows and end > 0:
                yield from self._read(file, start, end)
            start, end = start - rows, end - rows

    def __iter__(self) -> Iterator[Any]:
        rank, ranks = _place() or self._place
        if not (count := len(self)):
            raise UsageError(
                f"{self.num_samples} rows are too few for a batch of {self.batch_size} on each of "
                f"{ranks} ranks\nhint: use a smaller batch_size"
            )
        worker = get_worker_info()
        part, parts = (worker.id, worker.num_workers) if worker else (0, 1)
        start, end = (rank * count + count * i // parts for i in (part, part + 1))
        held = None
        for table in self._tables(start * self.batch_size, end * self.batch_size):
            held = pa.concat_tables([held, table], promote_options="permissive") if held else table
            while len(held) >= self.batch_size:
                # A copy: a slice would keep its row group alive, and be pickled with all of it.
                batch, held = held.slice(0, self.batch_size), held.slice(self.batch_size)
                columns = [pa.concat_arrays(column.chunks) for column in batch.columns]
                yield pa.RecordBatch.from_arrays(columns, schema=batch.schema)
