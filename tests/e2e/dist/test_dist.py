"""What ./dev dist builds, on a machine that has glibc 2.28 and no other library."""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile

import pytest
from servers import needs_s3, place_on
from support import ROOT, tools

GLIBC = ["ld-linux*", "libc", "libm", "libdl", "libpthread", "librt", "libresolv", "libnss_*"]

pytestmark = [
    pytest.mark.full,
    pytest.mark.unsanitized,
    pytest.mark.micromamba("dist"),
    pytest.mark.timeout(1800),
]


@pytest.fixture(scope="module")
def dist():
    subprocess.run([ROOT / "dev", "dist", "--no-check"], check=True)
    return ROOT / "dist"


@pytest.fixture(scope="module")
def unpacked(dist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    subprocess.run(["tar", "xf", *dist.glob("*.tar.gz"), "-C", folder], check=True)
    return next(folder.iterdir())


@pytest.fixture
def bare(howdah, unpacked, tmp_path):
    """Makes `howdah` the tarball's, under a root whose only libraries are AlmaLinux 8's glibc."""
    glibc, root = tools("dist") / "x86_64-conda-linux-gnu/sysroot/lib64", tmp_path / "root"
    (root / "lib64").mkdir(parents=True)
    for name in GLIBC:
        for file in glibc.glob(f"{name}.so.*"):
            shutil.copy(file, root / "lib64")
    assert b"release version 2.28" in (root / "lib64/libc.so.6").read_bytes()
    (root / "etc").mkdir()
    for name in ("passwd", "hosts"):
        shutil.copy(f"/etc/{name}", root / "etc")
    shared = {"/proc", "/dev", "/tmp", os.environ["HOWDAH_DEV_CACHE"], str(tmp_path.parent)}
    howdah.program = howdah.write(
        "../bare",
        f"""
        #!/bin/sh
        [ "$INSIDE" ] || INSIDE=1 exec unshare --map-root-user --mount "$0" "$@"
        for folder in {shlex.join(sorted(shared))}; do
            mkdir -p {root}$folder && mount --rbind $folder {root}$folder || exit
        done
        exec unshare --root={root} --wd="$PWD" {unpacked}/bin/howdah "$@"
        """,
    )
    howdah.program.chmod(0o755)
    return root


def test_it_ships_files_and_runs_a_gang(howdah, bare, unpacked):
    with tarfile.open(howdah.cwd / "data.tar.xz", "w:xz") as archive:
        entry = tarfile.TarInfo("word")
        entry.size = 6
        archive.addfile(entry, io.BytesIO(b"hello\n"))
    task = [unpacked / "bin/howdah", "fs", "cat", "data/word"]
    shown = howdah("run", "-n", 2, "--archive", "data.tar.xz#data", *task).stdout
    assert sorted(shown.splitlines()) == ["[worker-0] hello", "[worker-1] hello"]
    howdah("run", "/bin/sh", status=127)


def test_it_logs_in_with_kerberos_and_finds_the_systems_files(howdah, bare, yarn_kerberos):
    for variable, usual in [
        ("KRB5_CONFIG", "etc/krb5.conf"),
        ("HOWDAH_CA_BUNDLE", "etc/pki/tls/certs/ca-bundle.crt"),
    ]:
        (bare / usual).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(howdah.env[variable], bare / usual)
    plain = {"KRB5_CONFIG": None, "HOWDAH_CA_BUNDLE": None, "SSL_CERT_FILE": None}
    howdah("fs", "put", "-", yarn_kerberos.store / "file", input="content", env=plain)
    assert howdah("fs", "cat", yarn_kerberos.store / "file", env=plain).stdout == "content"
    assert "default" in howdah("doctor", env=plain).stdout


@needs_s3
def test_it_reaches_s3(howdah, bare):
    place = place_on(howdah, "s3")
    howdah("fs", "put", "-", place / "file", input="content")
    assert howdah("fs", "cat", place / "file").stdout == "content"


def test_it_takes_its_libraries_to_yarns_nodes(howdah, unpacked, yarn_kerberos):
    howdah.program = unpacked / "bin/howdah"
    script = "howdah fs ls hdfs:/// >/dev/null && grep -o '/.*libssl.*' /proc/$PPID/maps"
    shown = howdah("run", "--on", "yarn", "--pyenv", "none", "sh", "-c", script).stdout
    assert "usercache" in shown


def test_nothing_needs_a_newer_glibc_or_names_the_builders_folders(unpacked):
    files = [unpacked / "bin/howdah", *unpacked.glob("lib/howdah/*")]
    needs = subprocess.check_output(["objdump", "-p", *files], text=True)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 28
    for file in files:
        assert bytes(tools("dist")) not in file.read_bytes()
    assert "krb5" in (unpacked / "share/licenses/howdah/BUNDLED").read_text()


def test_what_travels_to_each_node_stays_small(dist):
    (tarball,) = dist.glob("*.tar.gz")
    assert tarball.stat().st_size < 10_000_000


def test_the_wheel_gives_the_command_the_package_and_the_manual(howdah, dist, tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    (wheel,) = dist.glob("howdah-*-py3-none-manylinux_2_28_x86_64.whl")
    subprocess.run([venv / "bin/pip", "install", "-q", wheel], check=True)
    assert (venv / "share/man/man1/howdah.1").read_text().startswith(".TH")
    howdah.program = venv / "bin/howdah"
    maps = "grep -o '/.*libevent.*' /proc/$PPID/maps"
    assert f"{venv}/lib/howdah" in howdah("run", "sh", "-c", maps).stdout
    howdah.program = venv / "bin/python"
    script = f"""
import howdah
assert howdah.run(lambda: howdah.context().rank, n=2, ship=True) == [0, 1]
howdah.run(["sh", "-c", {maps!r}])
"""
    assert f"{venv}/lib/howdah" in howdah("-c", script).stdout
