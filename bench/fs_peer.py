"""s3fs as a command, for bench/fs.py: `fs_peer.py ls|put|get URL [PATH]`."""

import os
import sys
from pathlib import Path

import fsspec


def main(verb: str, url: str, path: str = "") -> None:
    fs = fsspec.filesystem("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
    if verb == "ls":
        print(*fs.ls(url), sep="\n")
    elif verb == "put":
        fs.put(path, url, recursive=Path(path).is_dir())
    else:
        fs.get(url, path, recursive=fs.isdir(url))


if __name__ == "__main__":
    main(*sys.argv[1:])
