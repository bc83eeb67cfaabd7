"""What a training script reads, for bench/fs.py.

fs_reader.py make FOLDER
fs_reader.py parquet|checkpoint howdah|libhdfs URL

A read prints two times: the first, which includes connecting, and the median of those that follow.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy
import pyarrow
import pyarrow.fs
import pyarrow.parquet
from howdah.filesystem import resolve_filesystem_and_path

COLUMNS, ROWS, GROUPS = 100, 1 << 20, 8
TENSORS, TENSOR_SIZE = 64, 2 << 20
WANTED = {"c7": 7, "c70": 70}


def column(index: int) -> Any:
    return numpy.random.default_rng(index).random(ROWS, dtype="float32")


def make(folder: Path) -> None:
    import torch

    table = pyarrow.table({f"c{index}": column(index) for index in range(COLUMNS)})
    options = {"row_group_size": ROWS // GROUPS, "use_dictionary": False}
    pyarrow.parquet.write_table(table, folder / "parquet", **options)
    state = {index: torch.full([TENSOR_SIZE], float(index)) for index in range(TENSORS)}
    torch.save(state, folder / "checkpoint")


def connect(client: str, url: str) -> Any:
    if client == "libhdfs":
        return pyarrow.fs.HadoopFileSystem("default", replication=1)
    return resolve_filesystem_and_path(url)[0]


def read_columns(fs: Any, path: str) -> Callable[[], bool]:
    table = pyarrow.parquet.read_table(path, columns=list(WANTED), filesystem=fs)
    return lambda: all((table[name].to_numpy() == column(at)).all() for name, at in WANTED.items())


def load_checkpoint(fs: Any, path: str) -> Callable[[], bool]:
    import torch

    is_arrow = isinstance(fs, pyarrow.fs.FileSystem)
    with fs.open_input_file(path) if is_arrow else fs.open(path) as file:
        state = torch.load(file)
    return lambda: all((state[index] == index).all() for index in range(TENSORS))


def measure(what: str, client: str, url: str) -> None:
    __import__("pyarrow.dataset" if what == "parquet" else "torch")
    read = read_columns if what == "parquet" else load_checkpoint
    times, fs = [], None
    for _ in range(31 if what == "parquet" else 4):
        start = time.perf_counter()
        fs = fs or connect(client, url)
        is_right = read(fs, urlsplit(url).path)
        times.append(time.perf_counter() - start)
        if not is_right():
            sys.exit(f"{client} did not read {url} as it was written")
    print(times[0], statistics.median(times[1:]))


if __name__ == "__main__":
    make(Path(sys.argv[2])) if sys.argv[1] == "make" else measure(*sys.argv[1:])
