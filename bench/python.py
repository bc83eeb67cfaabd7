"""The Python package: a function's round trip, and a large checkpoint on HDFS."""

import argparse
import compileall
import getpass
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from measure import HOWDAH, ROOT, medians, print_machine, print_table, seconds, tools, verdict

WORKERS = 4
TENSOR = 16 << 20


def round_trip(rounds: int) -> None:
    import howdah

    def bare() -> None:
        command = [sys.executable, "-c", "import cloudpickle"]
        for process in [subprocess.Popen(command) for _ in range(WORKERS)]:
            assert process.wait() == 0

    def ours() -> None:
        assert howdah.run(lambda x: x + 1, args=[1], n=WORKERS) == [2] * WORKERS

    with open(os.devnull, "w") as null, redirected_stderr(null.fileno()):
        ours()
        times = medians({"ours": lambda: seconds(ours), "bare": lambda: seconds(bare)}, rounds)
    ratio = times["ours"] / times["bare"]
    cells = [f"{times[name] * 1000:.1f} ms" for name in ("ours", "bare")]
    print_table(
        ["", "howdah.run", "bare interpreters", "ratio", "at most 1.5"],
        [[f"a function on {WORKERS} workers", *cells, f"{ratio:.2f}", verdict(ratio <= 1.5)]],
    )


@contextmanager
def redirected_stderr(fd: int) -> Iterator[None]:
    saved = os.dup(2)
    os.dup2(fd, 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@contextmanager
def hdfs(folder: str) -> Iterator[None]:
    """A cluster of its own, whose variables this process takes."""
    env = os.environ | {"HOWDAH_DEV_CLUSTERS": folder}
    command = [str(ROOT / "dev"), "cluster"]
    try:
        subprocess.run([*command, "up", "hdfs"], env=env, check=True)
        for line in subprocess.check_output([*command, "env"], env=env, text=True).splitlines():
            name, value = shlex.split(line)[1].split("=", 1)
            os.environ[name] = value
        yield
    finally:
        subprocess.run([*command, "down"], env=env, check=True)


def checkpoint(mebibytes: int, rounds: int) -> None:
    """As torch.save and torch.load do: a small record and then a tensor, in turn."""
    import fsspec
    from howdah.filesystem import FileSystem

    web = urlsplit(os.environ["HOWDAH_TEST_WEBHDFS"])
    peer = fsspec.filesystem("webhdfs", host=web.hostname, port=web.port, user=getpass.getuser())
    clients = {
        "howdah": (FileSystem("hdfs://"), {}),
        "fsspec": (peer, {}),
        "fsspec, tuned": (peer, {"block_size": 32 << 20}),
    }
    record, tensor, count = bytes(64), os.urandom(TENSOR), (mebibytes << 20) // TENSOR

    def write(fs: Any, options: dict[str, int]) -> None:
        with fs.open("/model.pt", "wb", **options) as file:
            for _ in range(count):
                file.write(record)
                file.write(tensor)

    def read(fs: Any, options: dict[str, int]) -> None:
        into = bytearray(TENSOR)
        with fs.open("/model.pt", "rb", **options) as file:
            for _ in range(count):
                assert file.read(len(record)) == record and file.readinto(into) == TENSOR
        assert into == tensor

    # The daemons are slow until their code is compiled, which would fall on whoever goes first.
    for fs, _ in clients.values():
        fs.pipe_file("/warm", tensor * 8)
        fs.cat_file("/warm")
    rows = []
    for work in (write, read):
        trials = {name: partial(seconds, partial(work, *one)) for name, one in clients.items()}
        times = medians(trials, rounds)
        ratio = times["howdah"] / min(times["fsspec"], times["fsspec, tuned"])
        cells = [f"{time:.2f} s" for time in times.values()]
        rows.append(
            [f"{work.__name__} {mebibytes} MiB", *cells, f"{ratio:.2f}", verdict(ratio <= 1)]
        )
    print_table(["", *clients, "ratio to the faster", "at most 1"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["function", "checkpoint"])
    parser.add_argument("--mib", type=int, default=1024, help="the checkpoint's size")
    parser.add_argument("--rounds", type=int, default=3, help="for the checkpoint")
    arguments = parser.parse_args()
    compileall.compile_dir(ROOT / "python", quiet=1)  # as pip would have
    # fsspec's WebHDFS needs requests, which the peers' environment has.
    sys.path += [str(ROOT / "python"), *map(str, tools("fsspec").glob("lib/*/site-packages"))]
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HOWDAH_PROGRAM=HOWDAH, HOWDAH_STORE=f"{folder}/store", no_proxy="*")
        if arguments.part != "checkpoint":
            round_trip(rounds=60)
        if arguments.part != "function":
            with hdfs(f"{folder}/clusters"):
                checkpoint(arguments.mib, arguments.rounds)


if __name__ == "__main__":
    main()
