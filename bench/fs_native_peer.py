"""hdfs-native as a command, for bench/fs.py: `fs_native_peer.py ls|put|get URL [PATH]`.

It is set up as someone who cares for speed would: several files, or parts of a file, at once.
"""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from hdfs_native import Client

THREADS = 8
PART = 128 << 20
client = Client()


def put(local: Path, remote: str) -> None:
    with local.open("rb") as source, client.create(remote) as target:
        shutil.copyfileobj(source, target, 1 << 20)


def get(remote: str, local: Path) -> None:
    with client.read(remote) as source, local.open("wb") as target:

        def copy_part(offset: int) -> None:
            for piece in source.read_range_stream(offset, min(PART, source.size - offset)):
                offset += os.pwrite(target.fileno(), piece, offset)

        if source.size <= PART:
            target.write(source.read())
            return
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(copy_part, range(0, source.size, PART)))


def main(verb: str, url: str, path: str = "") -> None:
    remote, local = urlsplit(url).path, Path(path)
    with ThreadPoolExecutor(THREADS) as pool:
        if verb == "ls":
            print(*(status.path for status in client.list_status(remote)), sep="\n")
        elif verb == "put" and local.is_dir():
            list(pool.map(lambda file: put(file, f"{remote}/{file.name}"), local.iterdir()))
        elif verb == "put":
            put(local, remote)
        elif client.get_file_info(remote).isdir:
            local.mkdir()
            files = [status.path for status in client.list_status(remote)]
            list(pool.map(lambda file: get(file, local / Path(file).name), files))
        else:
            get(remote, local)


if __name__ == "__main__":
    main(*sys.argv[1:])
