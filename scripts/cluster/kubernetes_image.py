"""Container images made of this machine's own files, so that nothing is pulled from a registry."""

import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import sysconfig
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

PROGRAMS = """
    sh bash cat tar gzip echo env sleep true false touch rm mv mkdir ls head seq stty id df
    ldd setsid sha256sum tr grep sed hostname uname date
""".split()  # noqa: SIM905
# What environments expect of a stock image, and Howdah never ships.
LIBRARIES = """
    libstdc++.so.6 libgomp.so.1 libdl.so.2 libpthread.so.0 librt.so.1 libutil.so.1 libresolv.so.2
    libm.so.6
""".split()  # noqa: SIM905
PYTHON = Path("/usr/bin/python3")
PATH = "/usr/local/bin:/usr/bin:/bin"


def with_libraries(binaries: Iterable[Path]) -> set[Path]:
    found = set(binaries)
    listing = subprocess.run(["ldd", *found], capture_output=True, text=True).stdout
    return found | {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}


def stock_files() -> dict[str, Path]:
    """A small Debian with Python, by path in the image."""
    library = Path(sysconfig.get_path("stdlib"))
    shared = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
    binaries = [Path(shutil.which(name, path="/usr/bin:/bin") or name) for name in PROGRAMS]
    binaries += [PYTHON, *library.glob("lib-dynload/*.so")]
    paths = with_libraries([*binaries, *(shared / name for name in LIBRARIES)])
    unwanted = re.compile(r"test|config-.*|lib2to3|idlelib|pydoc_data|ensurepip")
    for top in library.iterdir():
        if not unwanted.fullmatch(top.name):
            paths |= {path for path in [top, *top.rglob("*")] if path.is_file()}
    return {str(path): path for path in paths} | {"/usr/bin/python": PYTHON}


def add_bytes(archive: tarfile.TarFile, name: str, content: bytes) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = len(content)
    archive.addfile(entry, io.BytesIO(content))


def make_layer(files: Mapping[str, Path]) -> bytes:
    """As in Debian, /bin and /lib are links into /usr."""
    merged = {re.sub(r"^/(usr/)?", "usr/", name): source for name, source in files.items()}
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as archive:
        for name in ("bin", "lib", "lib64"):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            archive.addfile(link)
        folder = tarfile.TarInfo("tmp")
        folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
        archive.addfile(folder)
        add_bytes(archive, "etc/passwd", b"root:x:0:0:root:/root:/bin/sh\n")
        for name, source in sorted(merged.items()):
            archive.add(source, name)
    return layer.getvalue()


def describe(diff_ids: Sequence[str], command: Sequence[str] = ()) -> bytes:
    machine = platform.machine()
    return json.dumps(
        {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine),
            "os": "linux",
            "config": {"Env": [f"PATH={PATH}"], "Entrypoint": list(command)},
            "rootfs": {"type": "layers", "diff_ids": list(diff_ids)},
        }
    ).encode()


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def save(path: Path, name: str, files: Mapping[str, Path], command: Sequence[str] = ()) -> None:
    """Writes an image of one layer, in the format of `docker save`."""
    layer = make_layer(files)
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    with tarfile.open(path, "w") as archive:
        add_bytes(archive, "layer.tar", layer)
        add_bytes(archive, "config.json", describe([digest(layer)], command))
        add_bytes(archive, "manifest.json", json.dumps(manifest).encode())
