"""fsspec as a command, for bench/fs.py: `fs_peer.py ls|put|get URL [PATH]`.

It is set up as someone who cares for speed would: large blocks, and several files at once.
"""

import getpass
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fsspec

THREADS = 8
BLOCK = 32 << 20


def copy_tree(fs: Any, verb: str, remote: str, local: Path) -> None:
    """fsspec's WebHDFS takes files one by one, so the threads are ours."""
    if verb == "put":
        copy, pairs = fs.put_file, [(str(f), f"{remote}/{f.name}") for f in local.iterdir()]
    else:
        local.mkdir()
        copy, pairs = fs.get_file, [(f, str(local / Path(f).name)) for f in fs.ls(remote, False)]
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda pair: copy(*pair), pairs))


def main(verb: str, url: str, path: str = "") -> None:
    parts = urlsplit(url)
    if parts.scheme == "s3":
        fs, remote = fsspec.filesystem("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"]), url
    else:
        options = {"host": parts.hostname, "port": parts.port, "user": getpass.getuser()}
        fs, remote = fsspec.filesystem("webhdfs", **options), parts.path
    if verb == "ls":
        print(*fs.ls(remote), sep="\n")
        return
    is_tree = Path(path).is_dir() if verb == "put" else fs.isdir(remote)
    source, target = (path, remote) if verb == "put" else (remote, path)
    if parts.scheme == "s3":
        getattr(fs, verb)(source, target, recursive=is_tree)
    elif is_tree:
        copy_tree(fs, verb, remote, Path(path))
    else:
        getattr(fs, f"{verb}_file")(source, target, block_size=BLOCK)


if __name__ == "__main__":
    main(*sys.argv[1:])
