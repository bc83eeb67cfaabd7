"""Unpacking gives a whole environment or none."""

import gzip
import os
import platform
import re
import signal

import pytest
from packing import layer_file, manifest, obey_permissions, pack, run, save_manifest, site
from support import wait_for


@pytest.mark.parametrize("damage", ["cut", "flipped", "another layer", "not an archive"])
def test_a_corrupt_layer_gives_no_environment_and_force_repairs_it(howdah, venv, damage):
    reference = pack(howdah, venv)
    layer = layer_file(howdah, reference, "python")
    whole = layer.read_bytes()
    middle = len(whole) // 2
    damaged = {
        "cut": whole[:middle],
        "flipped": whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
        "another layer": layer_file(howdah, reference, "greeter").read_bytes(),
        "not an archive": gzip.compress(b"<html>"),
    }
    layer.write_bytes(damaged[damage])
    said = howdah("unpack", reference, "env", status=125).stderr
    assert f"{layer} is corrupt" in said
    assert "--force" in said
    assert list(howdah.cwd.iterdir()) == []
    pack(howdah, venv, "--force")
    howdah("unpack", reference, "env")
    assert run(howdah.cwd / "env/bin/greet").startswith("hello")


def test_a_killed_unpack_leaves_no_environment_and_the_next_one_works(howdah, venv):
    reference = pack(howdah, venv)
    layer = layer_file(howdah, reference, "greeter")
    whole = layer.read_bytes()
    # A pipe in a layer's place holds the unpack still, with other layers done.
    layer.unlink()
    os.mkfifo(layer)
    process = howdah.start("unpack", reference, "env")
    wait_for(lambda: list(howdah.cwd.glob("*/tree/howdah-python/bin/python")))
    assert "another command is unpacking" in howdah("unpack", reference, "env", status=125).stderr
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert not (howdah.cwd / "env").exists()
    layer.unlink()
    layer.write_bytes(whole)
    howdah("unpack", reference, "env")
    assert os.listdir(howdah.cwd) == ["env"]
    assert run(howdah.cwd / "env/bin/greet").startswith("hello")


def test_an_empty_directory_is_filled_and_any_other_is_left_alone(howdah, venv):
    reference = pack(howdah, venv)
    inode = howdah.cwd.stat().st_ino
    howdah("unpack", reference, ".", preexec_fn=obey_permissions)
    assert howdah.cwd.stat().st_ino == inode
    assert run(howdah.cwd / "bin/greet") == f"hello {howdah.cwd}"
    assert "is not empty" in howdah("unpack", reference, ".", status=2).stderr


def test_a_copy_can_be_edited_without_harm_to_the_next(howdah, venv, tmp_path):
    reference = pack(howdah, venv)
    howdah("unpack", reference, tmp_path / "a")
    run(
        "sh",
        "-c",
        "echo broken >> greeter/__init__.py",
        cwd=site(tmp_path / "a"),
        preexec_fn=obey_permissions,
    )
    for layer in howdah.store.glob("layers/*"):
        layer.unlink()
    howdah("unpack", reference, tmp_path / "b")
    assert run(tmp_path / "b/bin/greet").startswith("hello")


def test_a_node_with_an_older_glibc_is_told_so(howdah, venv):
    library = site(venv) / "new.so"
    run(
        "gcc",
        "-shared",
        "-fPIC",
        "-xc",
        "-",
        "-o",
        library,
        input=b"int gettid(void); int f(void) { return gettid(); }",
    )
    library.write_bytes(re.sub(rb"GLIBC_2\.30\0", b"GLIBC_2.99\0", library.read_bytes()))
    said = howdah("unpack", pack(howdah, venv), "env", status=125).stderr
    assert "needs glibc 2.99 or later" in said
    assert f"has glibc {platform.libc_ver()[1]}" in said


def test_another_architecture_a_later_format_and_a_changed_manifest_are_named(howdah, venv):
    reference = pack(howdah, venv)
    content = manifest(howdah, reference)
    assert content["platform"]["machine"] == platform.machine()
    foreign = save_manifest(howdah, content | {"platform": {"machine": "riscv64"}})
    assert "built for riscv64" in howdah("unpack", foreign, "env", status=125).stderr
    later = save_manifest(howdah, content | {"format": 2})
    assert "newer release" in howdah("unpack", later, "env", status=125).stderr
    file = howdah.store / f"envs/{reference.removeprefix('sha256:')}.json"
    file.write_text(file.read_text().replace("greeter", "another"))
    assert "is damaged" in howdah("unpack", reference, "env", status=125).stderr


def test_the_cache_and_the_store_are_private(howdah, venv):
    reference = pack(howdah, venv, preexec_fn=lambda: os.umask(0))
    assert [path.stat().st_mode & 0o077 for path in (howdah.cache, howdah.store)] == [0, 0]
    howdah.cache.chmod(0o777)
    said = howdah("unpack", reference, "env", status=125).stderr
    assert "can be written by other users" in said
    assert "HOWDAH_CACHE" in said


@pytest.mark.unsanitized
def test_a_library_that_is_broken_here_is_not_blamed_on_the_store(howdah, venv, tmp_path):
    reference = pack(howdah, venv)
    broken = howdah.write("lib/libarchive.so.13", "not a library")
    env = {"LD_LIBRARY_PATH": broken.parent, "HOWDAH_CACHE": tmp_path / "another-cache"}
    error = howdah("unpack", reference, "moved", env=env, status=125).stderr
    assert "install that library" in error and "corrupt" not in error
