"""bundle.py WHEEL OUT: adds the libraries of this Python's conda environment to a wheel that was
built in it, and writes that and a tarball of the program."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT, PREFIX = Path(__file__).resolve().parents[1], Path(sys.prefix)
PLATFORM = "manylinux_2_28_x86_64"
# From bin/, from site-packages/howdah/bin/, and from howdah/bin/ after `pip install --target`.
RPATH = ":".join(f"$ORIGIN/{'../' * depth}lib/howdah" for depth in (1, 5, 2))


def ask(*command: str | Path) -> list[str]:
    return subprocess.check_output(command, text=True).split()


def loaded_late() -> set[str]:
    sources = "".join(path.read_text() for path in ROOT.glob("src/**/*.c"))
    return set(re.findall(r'HD_LATE_DEFINE\(\w+, \w+, "([^"]+)"', sources))


def libraries_of(program: Path) -> set[str]:
    """What the environment lacks is glibc's, as the check will show."""
    found: set[str] = set()
    wanted = loaded_late() | set(ask("patchelf", "--print-needed", program))
    while wanted := {name for name in wanted - found if (PREFIX / "lib" / name).exists()}:
        found |= wanted
        wanted = set(ask("patchelf", "--print-needed", *(PREFIX / "lib" / name for name in wanted)))
    return found


def detach(binary: Path, rpath: str) -> None:
    """Turns PREFIX/etc/krb5.conf and its like into paths that only root can create."""
    ask("patchelf", "--remove-rpath", binary)
    prefix = bytes(PREFIX)
    binary.write_bytes(
        re.sub(
            re.escape(prefix) + b"[^\0]*",
            lambda text: text[0].replace(prefix, b"").ljust(len(text[0]), b"\0"),
            binary.read_bytes(),
        )
    )
    ask("patchelf", "--force-rpath", "--set-rpath", rpath, binary)


def copy_licences(libraries: set[str], folder: Path) -> None:
    files = {str((PREFIX / "lib" / name).resolve().relative_to(PREFIX)) for name in libraries}
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "LICENSE", folder)
    lines = ["The libraries in lib/howdah are conda-forge's builds of:"]
    for path in sorted(PREFIX.glob("conda-meta/*.json")):
        package = json.loads(path.read_text())
        if files & set(package["files"]):
            lines += [f"{package['name']} {package['version']}: {package['license']}"]
            texts = Path(package["extracted_package_dir"], "info/licenses")
            if texts.exists():
                shutil.copytree(texts, folder / package["name"])
    (folder / "BUNDLED").write_text("\n".join(lines) + "\n")


def main(wheel: str, out: Path, work: Path) -> None:
    ask(sys.executable, "-m", "wheel", "unpack", "-d", work, wheel)
    (tree,) = work.iterdir()
    data, program = tree / f"{tree.name}.data/data", tree / "howdah/bin/howdah"
    (data / "lib/howdah").mkdir(parents=True)
    libraries = libraries_of(program)
    for name in libraries:
        copy = Path(shutil.copy(PREFIX / "lib" / name, data / "lib/howdah"))
        ask("strip", "--strip-unneeded", copy)
        detach(copy, "$ORIGIN")
    copy_licences(libraries, data / "share/licenses/howdah")
    detach(program, RPATH)
    shutil.copy(program, data.with_name("scripts"))

    tags = tree / f"{tree.name}.dist-info/WHEEL"
    tags.write_text(tags.read_text().replace("linux_x86_64", PLATFORM))
    out.mkdir()
    ask(sys.executable, "-m", "wheel", "pack", "-d", out, tree)

    def as_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(out / f"{tree.name}-linux-x86_64.tar.gz", "w:gz", compresslevel=6) as archive:
        archive.add(data, tree.name, filter=as_root)
        archive.add(program, f"{tree.name}/bin/howdah", filter=as_root)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(sys.argv[2]), Path(folder))
