"""Only what changed travels, and the same content has the same name anywhere."""

import hashlib
import os
import re
import subprocess
import tarfile
import time

import pytest
from packing import (
    compiled_by,
    greeter_wheel,
    layer_file,
    make_venv,
    make_wheel,
    manifest,
    pack,
    packer,
    python,
    run,
    save_manifest,
    site,
    stored_layers,
    uv_install,
)


@pytest.mark.unsanitized
def test_the_same_packages_at_another_path_have_the_same_digests(howdah, tmp_path):
    wheel, found = greeter_wheel(tmp_path), []
    for name in ["a", "another one/" + "long" * 40]:
        venv = make_venv(tmp_path / name)
        run(packer("pip"), "--python", venv / "bin/python", "install", "--no-index", wheel)
        store = tmp_path / f"store{len(found)}"
        reference = pack(howdah, venv, "--store", store, env={"HOWDAH_CACHE": f"{store}-cache"})
        found.append((reference, {x.name: x.read_bytes() for x in store.glob("layers/*")}))
    assert found[0] == found[1]


@pytest.mark.unsanitized
def test_an_unchanged_environment_gives_the_same_archive_later(
    howdah, venv, tmp_path, pytestconfig
):
    first = pack(howdah, venv, "-o", tmp_path / "first.tar.gz")
    time.sleep(60 if pytestconfig.getoption("full") else 1)
    later = time.time() + 60
    for path in [site(venv), venv / "bin/greet"]:
        os.utime(path, (later, later))
    assert pack(howdah, venv, "--force", "-o", tmp_path / "second.tar.gz") == first
    assert (tmp_path / "first.tar.gz").read_bytes() == (tmp_path / "second.tar.gz").read_bytes()


def test_importing_does_not_change_an_environment(howdah, venv):
    (site(venv) / "fresh.py").write_text("N = 1")
    reference = pack(howdah, venv)
    python(venv, "import fresh")
    assert list(site(venv).glob("__pycache__/fresh.*"))
    assert pack(howdah, venv) == reference


def test_a_hand_edit_is_noticed_though_it_keeps_size_and_date(howdah, venv, tmp_path):
    before = pack(howdah, venv)
    assert pack(howdah, venv) == before
    module = site(venv) / "greeter/__init__.py"
    was = module.stat()
    module.write_text(module.read_text().replace("hello", "howdy"))
    os.utime(module, ns=(was.st_atime_ns, was.st_mtime_ns))
    after = howdah.json("pack", venv)
    assert after["sent_layers"] == 1
    for reference, word in [(before, "hello"), (after["reference"], "howdy")]:
        howdah("unpack", reference, tmp_path / word)
        assert python(tmp_path / word, "import greeter; print(greeter.WORD)") == word


def test_each_kind_of_change_is_noticed(howdah, venv):
    stray = site(venv) / "greeter/stray.txt"
    seen = [pack(howdah, venv)]
    for change in [stray.touch, lambda: stray.chmod(0o755), lambda: stray.rename(f"{stray}2")]:
        change()
        seen.append(pack(howdah, venv))
    assert len(set(seen)) == 4
    os.unlink(f"{stray}2")
    assert pack(howdah, venv) == seen[0]


def test_a_new_package_sends_only_its_layers_and_one_line_says_so(howdah, venv, tmp_path):
    pack(howdah, venv)
    before = stored_layers(howdah)
    uv_install(venv, make_wheel(tmp_path, "small", {"small.py": "N = 1"}))
    said = howdah("pack", venv).stderr
    assert re.fullmatch(
        rf"howdah: reused [\d.]+ MiB in {len(before)} layers, sent [\d.]+ (Ki)?B in 2\n", said
    )
    assert len(stored_layers(howdah) - before) == 2


def test_environments_share_layers(howdah, venv, tmp_path):
    pack(howdah, venv)
    other = make_venv(tmp_path / "other", greeter_wheel(tmp_path))
    assert (
        howdah.json("pack", other, env={"HOWDAH_CACHE": tmp_path / "elsewhere"})["sent_bytes"] == 0
    )


def test_a_layer_that_the_store_lost_is_sent_again(howdah, venv):
    reference = pack(howdah, venv)
    layer_file(howdah, reference, "greeter").unlink()
    assert "has lost a layer" in howdah("pack", reference, status=125).stderr
    again = howdah.json("pack", venv)
    assert (again["reference"], again["sent_layers"]) == (reference, 1)


def test_clients_may_pack_at_once(howdah, venv, tmp_path):
    caches = [howdah.cache, howdah.cache, tmp_path / "other-cache"]
    clients = [howdah.start("pack", venv, env={"HOWDAH_CACHE": cache}) for cache in caches]
    (reference,) = {client.communicate()[0].strip() for client in clients}
    assert [client.returncode for client in clients] == [0, 0, 0]
    howdah("unpack", reference, tmp_path / "moved")
    assert compiled_by(tmp_path / "moved", "import greeter") == []


def test_digests_are_as_the_docs_define_them(howdah, venv):
    reference = pack(howdah, venv)
    assert save_manifest(howdah, manifest(howdah, reference)) == reference
    file = layer_file(howdah, reference, "other files")
    code = "import os, zstandard; os.write(1, zstandard.open(open(0, 'rb')).read())"
    digest, kinds = hashlib.sha256(), set()
    with (
        file.open("rb") as packed,
        subprocess.Popen(
            [packer("python"), "-c", code], stdin=packed, stdout=subprocess.PIPE
        ) as zstd,
        tarfile.open(fileobj=zstd.stdout, mode="r|") as tar,
    ):
        for entry in tar:
            content = tar.extractfile(entry).read() if entry.isfile() else entry.linkname.encode()
            kind = (
                "l"
                if entry.issym()
                else "d"
                if entry.isdir()
                else "x"
                if entry.mode & 0o100
                else "f"
            )
            digest.update(f"{kind} {len(content)} {entry.name}\0".encode() + content)
            kinds.add(kind)
    assert kinds == {"l", "d", "f"}
    assert file.name == f"{digest.hexdigest()}.tar.zst"


@pytest.mark.unsanitized
def test_memory_does_not_grow_with_a_file(howdah, venv, tmp_path):
    with (venv / "weights.bin").open("wb") as weights:
        weights.truncate(600 << 20)
    # The limit counts heap and stacks, so it is stricter than one on resident memory.
    limited = [
        "prlimit",
        f"--data={256 << 20}",
        "taskset",
        "-c",
        str(min(os.sched_getaffinity(0))),
        howdah.program,
    ]
    reference = run(*limited, "pack", venv, env=howdah.env)
    run(*limited, "unpack", reference, tmp_path / "moved", env=howdah.env)
    assert (tmp_path / "moved/weights.bin").stat().st_size == 600 << 20


def test_a_link_to_what_is_left_out_gets_a_warning_whose_advice_works(howdah):
    howdah.write(".gitignore", "data/")
    howdah.write("data/v1/words.txt", "hello")
    (howdah.cwd / "words").symlink_to("data/v1/words.txt")
    said = howdah("run", "--code", ".", "true").stderr
    assert 'words links to data/v1/words.txt, which is left out; to ship it, add "!/data"' in said
    howdah.write(".howdahignore", "!/data")
    done = howdah("run", "--code", ".", "cat", "words")
    assert "hello" in done.stdout
    assert "left out" not in done.stderr
