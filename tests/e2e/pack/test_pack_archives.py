"""Archives that users bring and take away, and hostile ones."""

import functools
import http.server
import io
import os
import random
import tarfile
import threading
import zipfile

import pytest
from packing import (
    compiled_by,
    greeter_wheel,
    move,
    on_bare_node,
    pack,
    packer,
    python,
    run,
    save_manifest,
)


@pytest.mark.parametrize("name", ["env.tar.gz", "env.zip"])
def test_one_archive_works_wherever_any_tool_unpacks_it(howdah, venv, tmp_path, name):
    pack(howdah, venv, "-o", archive := tmp_path / name)
    (target := tmp_path / "node/a b").mkdir(parents=True)
    run("cmake", "-E", "tar", "xf", archive, cwd=target, env=os.environ)
    assert compiled_by(target, "import greeter") == []
    assert run(target / "bin/greet") == f"hello {target}"
    assert run("bash", "-c", ". bin/activate; greet", cwd=target) == f"hello {target}"
    assert (
        on_bare_node(
            target.parent, target / "bin/python", "-c", "import greeter, ssl; greeter.main()"
        )
        == f"hello {target}"
    )
    assert run(move(howdah, archive, tmp_path / "again") / "bin/greet") == f"hello {tmp_path}/again"


def test_an_output_of_no_known_kind_is_refused_at_once(howdah, venv):
    assert ".tar.gz" in howdah("pack", venv, "-o", "env.rar", status=2).stderr
    assert not howdah.store.exists()


@pytest.mark.unsanitized
def test_a_pex_by_url_gives_a_python(howdah, tmp_path):
    wheel = greeter_wheel(tmp_path / "site")
    env = {"PATH": "/usr/bin:/bin", "PEX_ROOT": tmp_path / "pex"}
    run(
        packer("pex"),
        "--no-index",
        "--pre-resolved-dists",
        wheel.parent,
        "-o",
        wheel.parent / "app.pex",
        "greeter",
        env=env,
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=wheel.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        moved = move(
            howdah, f"http://127.0.0.1:{server.server_port}/app.pex?key=1", tmp_path / "moved"
        )
        server.shutdown()
    env["PATH"] = f"{moved}/bin:{env['PATH']}"
    assert (
        run(moved / "bin/python", "-c", "import greeter; print(greeter.WORD)", env=env) == "hello"
    )
    assert list((howdah.cache / "tmp").iterdir()) == []


def test_an_archive_may_hold_the_environment_in_a_folder(howdah, venv, tmp_path):
    run("tar", "-czf", archive := tmp_path / "env.tgz", "-C", venv.parent, venv.name)
    assert (
        python(move(howdah, archive, tmp_path / "moved"), "import greeter; print(greeter.WORD)")
        == "hello"
    )


def test_an_archive_from_venv_pack_uses_the_nodes_python(howdah, venv, tmp_path):
    run(packer("venv-pack"), "-q", "-p", venv, "-o", archive := tmp_path / "env.tar.gz")
    said = howdah("run", "--pyenv", archive, "greet").stdout
    assert said.startswith(f"[worker-0] hello {howdah.cache}/envs/")


def make_tar(path, *entries):
    """An entry is (name, content) or (name, type, target)."""
    with tarfile.open(path, "w:gz") as tar:
        for name, *rest in [("bin/python", b"#!/bin/sh\n"), *entries]:
            info = tarfile.TarInfo(name)
            if len(rest) == 2:
                info.type, info.linkname = rest
            else:
                info.size, info.mode = len(rest[0]), 0o6777
            tar.addfile(info, io.BytesIO(rest[0]) if info.size else None)
    return path


def escapes(outside):
    victim = f"{outside}/victim"
    return {
        "dots": [("a/../../../../outside/victim", b"owned")],
        "absolute": [(victim, b"owned")],
        "through a link": [("a", tarfile.SYMTYPE, str(outside)), ("a/victim", b"owned")],
        "hard link": [("a", tarfile.LNKTYPE, victim)],
        "hard link through a link": [
            ("a", tarfile.SYMTYPE, str(outside)),
            ("b", tarfile.LNKTYPE, "a/victim"),
        ],
        "listed for relocation": [
            ("a", tarfile.SYMTYPE, str(outside)),
            (".howdah-prefixes", b"a/victim\0"),
        ],
    }


@pytest.fixture
def outside(tmp_path):
    (folder := tmp_path / "outside").mkdir()
    (folder / "victim").write_text("/@HOWDAH_PREFIX@")
    yield folder
    assert [path.name for path in folder.iterdir()] == ["victim"]
    assert (folder / "victim").read_text() == "/@HOWDAH_PREFIX@"
    assert (folder / "victim").stat().st_nlink == 1


@pytest.mark.parametrize("way", escapes(""))
def test_an_archive_cannot_write_outside(howdah, tmp_path, outside, way):
    archive = make_tar(tmp_path / "bad.tar.gz", *escapes(outside)[way])
    assert "names that stay inside" in howdah("unpack", archive, "target", status=2).stderr
    assert list(howdah.cwd.iterdir()) == []


def test_a_file_replaces_a_link_of_its_name_and_loses_odd_modes(howdah, tmp_path, outside):
    entries = [
        ("a", tarfile.SYMTYPE, f"{outside}/victim"),
        ("a", b"new"),
        ("pipe", tarfile.FIFOTYPE, ""),
    ]
    howdah("unpack", make_tar(tmp_path / "odd.tar.gz", *entries), target := tmp_path / "target")
    assert (target / "a").read_text() == "new"
    assert (target / "a").stat().st_mode & 0o7022 == 0
    assert not (target / "pipe").exists()


def test_a_zip_cannot_write_outside(howdah, tmp_path, outside):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr("../../../outside/victim", "owned")
    assert "leads outside" in howdah("unpack", tmp_path / "bad.zip", "target", status=2).stderr


def test_a_bomb_is_refused(howdah, tmp_path):
    header = tarfile.TarInfo("zeros")
    header.size = 1 << 40
    (tmp_path / "huge.tar").write_bytes(header.tobuf(tarfile.GNU_FORMAT) + bytes(4096))
    said = howdah("pack", tmp_path / "huge.tar", status=2).stderr
    assert "more than the limit of 64" in said
    assert "HOWDAH_UNPACK_LIMIT" in said

    reference = pack(
        howdah, make_tar(tmp_path / "many.tar.gz", *[(str(i), bytes(1 << 19)) for i in range(3)])
    )
    said = howdah(
        "unpack", reference, "target", env={"HOWDAH_UNPACK_LIMIT": "1 MiB"}, status=2
    ).stderr
    assert "more than the limit of 1" in said
    layer = {"name": "huge", "digest": "0" * 64, "size": 1 << 62}
    reference = save_manifest(howdah, {"format": 1, "kind": "venv", "layers": [layer] * 4})
    assert "more than the limit" in howdah("unpack", reference, "target", status=2).stderr
    assert list(howdah.cwd.iterdir()) == []


def test_an_archive_that_was_cut_short_or_is_no_environment_is_refused(howdah, tmp_path):
    archive = make_tar(tmp_path / "env.tar.gz", ("data", random.Random(1).randbytes(300_000)))
    archive.write_bytes(archive.read_bytes()[:200_000])
    assert "damaged" in howdah("pack", archive, status=2).stderr
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as data:
        data.writestr("données.csv", "1,2")
    assert "--archive" in howdah("pack", tmp_path / "data.zip", status=2).stderr
