"""Shorthand for the filesystem tests."""

import contextlib
import http.server
import random
import signal
import threading

MIB = 1 << 20


def noise(size, seed=0):
    """Bytes in which a piece that is lost, repeated or moved shows."""
    block = random.Random(seed).randbytes(min(size, 100_003))
    return (block * (size // max(len(block), 1) + 1))[:size]


def make_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def save(howdah, url, content, **options):
    return howdah("fs", "put", "-", url, input=content, text=False, **options)


def load(howdah, url, *flags, **options):
    return howdah("fs", "cat", *flags, url, text=False, **options).stdout


def names(howdah, url, *flags, **options):
    return [entry["name"] for entry in howdah.json("fs", "ls", *flags, url, **options)]


def fails(howdah, *args, status=125, **options):
    """The error of a command under `fs`."""
    return howdah("fs", *args, status=status, **options).stderr


def allow_ctrl_c():
    """A preexec_fn, since tests that run as a shell's background job inherit an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextlib.contextmanager
def serving(handler):
    """The URL of an HTTP server on loopback."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
