"""What holds on every filesystem that can be written."""

import json
import signal
import subprocess
import time
import unicodedata

import pytest
from fs_support import MIB, fails, files_in, load, make_files, names, noise, save
from hadoop_settings import add_hadoop_settings
from servers import Place, needs_s3, place_on

ODD_NAMES = [
    *("with space", " edges ", "100%", "%20", "%zz", "a+b", "what?x=1&y", "#1", "a;b=c", "-r"),
    *("naïve 数据 🐘", unicodedata.normalize("NFD", "café"), "<a>&'\"", "{b}[c]*~$", "back\\slash"),
]


@pytest.fixture(
    params=[
        *("path", "file", "hdfs"),
        pytest.param("webhdfs", marks=pytest.mark.wide),
        pytest.param("httpfs", marks=pytest.mark.wide),
        # These differ from "hdfs" only in ways that their own tests show to the sanitizers.
        *(
            pytest.param(name, marks=pytest.mark.unsanitized)
            for name in ("viewfs", "kerberos", "ha")
        ),
        pytest.param("s3", marks=[needs_s3, pytest.mark.quick]),
    ]
)
def place(request, howdah, tmp_path):
    match request.param:
        case "path" | "file":
            return Place(howdah, "file://" * (request.param == "file"), str(tmp_path / "there"))
        case "viewfs":
            behind = place_on(howdah, "hdfs")
            add_hadoop_settings(howdah, {"fs.viewfs.mounttable.view.link./a/b": "hdfs:///mounted"})
            return behind.at("viewfs://view/a/b")
        case "kerberos":
            return place_on(howdah, "hdfs-kerberos")
        case "webhdfs":
            return place_on(howdah, "hdfs").at(howdah.env["HOWDAH_TEST_WEBHDFS"])
        case "ha":
            return place_on(howdah, "hdfs-ha").at("hdfs://herd")
        case "httpfs":
            return place_on(howdah, "hdfs-ha").at(howdah.env["HOWDAH_TEST_HTTPFS"])
    return place_on(howdah, request.param)


def has_modes(place):
    return not place.root.startswith("s3")


def test_a_file_is_written_replaced_and_described(howdah, place):
    save(howdah, place / "new/parents/file", b"the old content")
    save(howdah, place / "new/parents/file", b"new\0\xff")
    assert load(howdah, place / "new/parents/file") == b"new\0\xff"
    entry = howdah.json("fs", "stat", place / "new/parents/file")
    assert (entry["name"], entry["type"], entry["size"]) == ("file", "file", 5)
    assert abs(entry["mtime_ms"] / 1000 - time.time()) < 600
    assert howdah.json("fs", "stat", place / "new")["type"] == "directory"
    assert names(howdah, place / "new/parents", "--all") == ["file"]
    assert names(howdah, place / "new/parents/file") == ["file"]


def test_odd_names_and_empty_files_make_the_round_trip(howdah, place):
    files = {name: name.encode() for name in ODD_NAMES}
    files |= {f"dir {name}/{name}": b"" for name in ("%20+?#é;", ODD_NAMES[11])}
    make_files(howdah.cwd / "tree", files)
    (howdah.cwd / "tree/hollow").mkdir()
    result = howdah.json("fs", "put", "tree", place)
    assert (result["files"], result["bytes"]) == (len(files), sum(map(len, files.values())))
    listed = howdah.json("fs", "ls", "-r", place)
    assert {e["name"]: e["size"] for e in listed if e["type"] == "file"} == {
        name: len(content) for name, content in files.items()
    }
    howdah("fs", "mv", place / "%20", place / "a+b", place / "to %41+?#&é/")
    howdah("fs", "mv", place / "to %41+?#&é/%20", place / "to %41+?#&é/a+b", place)
    howdah("fs", "get", place, "back")
    assert files_in(howdah.cwd / "back") == files
    assert (howdah.cwd / "back/hollow").is_dir()
    howdah("fs", "rm", "-r", place)
    fails(howdah, "stat", place)


def test_ranges(howdah, place):
    content = noise(300_000)
    save(howdah, place / "file", content)
    for offset, length in [
        (0, 1),
        (7, 200_000),
        (299_990, 100),
        (300_000, 5),
        (1 << 40, 5),
        (9, 0),
    ]:
        got = load(howdah, place / "file", "--offset", offset, "--length", length)
        assert got == content[offset : offset + length]
    assert load(howdah, place / "file", "--offset", "1k") == content[1024:]


def test_a_large_file_from_disk_and_from_a_pipe(howdah, place):
    content = noise(70 * MIB + 13)
    (howdah.cwd / "large").write_bytes(content)
    howdah("fs", "put", "large", place / "from disk")
    howdah("fs", "get", place / "from disk", "back")
    assert (howdah.cwd / "back").read_bytes() == content
    save(howdah, place / "from a pipe", content)
    assert howdah("fs", "get", place / "from a pipe", "-", text=False).stdout == content
    howdah("fs", "rm", "-r", place)


def test_modes_are_kept_where_there_are_any(howdah, place):
    tree = make_files(howdah.cwd / "tree", {"run.sh": b"", "data": b"1", "private/key": b"2"})
    wanted = {"run.sh": 0o755, "data": 0o644, "private/key": 0o600, "private": 0o700}
    for name, mode in wanted.items():
        (tree / name).chmod(mode)
    howdah("fs", "put", "tree", place, umask=0o022)
    howdah("fs", "get", place, "back", umask=0o022)
    modes = {name: (howdah.cwd / "back" / name).stat().st_mode & 0o777 for name in wanted}
    if not has_modes(place):
        assert modes == dict.fromkeys(wanted, 0o644) | {"private": 0o755}
        assert "files on s3 have no mode" in fails(howdah, "chmod", "755", place / "data")
        return
    assert modes == wanted
    howdah("fs", "chmod", "604", place / "data")
    howdah("fs", "chmod", "-R", "g=rX,o-x", place)
    assert {e["name"]: e["mode"] for e in howdah.json("fs", "ls", "-r", place)} == {
        "run.sh": "0754",
        "data": "0644",
        "private": "0750",
        "private/key": "0640",
    }


def test_mkdir_and_rm(howdah, place):
    howdah("fs", "mkdir", place / "a/b", place / "a/b", place / "ab")
    save(howdah, place / "a/file", b"kept")
    assert names(howdah, place / "a/b") == []
    assert "add -r" in fails(howdah, "rm", place / "a")
    assert "add -r" in fails(howdah, "rm", place / "a/b")
    assert "final slash" in fails(howdah, "rm", "-r", place / "a/file/")
    for dots in ("a/b/..", "a/./"):
        assert "own name" in fails(howdah, "rm", "-r", place / dots, status=2)
    assert "directory" in fails(howdah, "mkdir", place / "a/file")
    assert load(howdah, place / "a/file") == b"kept"
    removed = howdah.json("fs", "rm", "-rf", place / "a", place / "missing")
    assert removed == {"removed": [place / "a"]}
    assert names(howdah, place) == ["ab"]


def test_mv(howdah, place):
    make_files(howdah.cwd / "tree", {"a": b"a", "b": b"b", "d/e/f": b"f", "full/d/g": b"g"})
    howdah("fs", "put", "tree", place)
    howdah("fs", "mv", place / "a", place / "b")
    howdah("fs", "mv", place / "b", place / "b")
    fails(howdah, "mv", place / "d", place / "d/e")
    fails(howdah, "mv", place / "d", place / "full")
    fails(howdah, "mv", place / "d", place / "b")
    howdah("fs", "mv", place / "d", place / "new/name")
    howdah("fs", "mv", place / "b", place / "full")
    howdah("fs", "get", place, "back")
    assert files_in(howdah.cwd / "back") == {"full/b": b"a", "full/d/g": b"g", "new/name/e/f": b"f"}


def test_an_error_names_the_operation_and_the_url(howdah, place):
    howdah("fs", "mkdir", place / "dir")
    missing = place / "dir/missing"
    for args, doing in [
        (["cat", missing], "reading"),
        (["ls", missing], "listing"),
        (["get", missing, "here"], "looking up"),
        (["rm", missing], "removing"),
        (["mv", missing, place / "other"], "moving"),
    ]:
        error = fails(howdah, *args)
        assert f"{doing} {missing}" in error
        assert "No such file" in error or "does not exist" in error or "not found" in error
    assert "Is a directory" in fails(howdah, "cat", place / "dir")
    assert not (howdah.cwd / "here").exists()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_writer_that_ends_early_leaves_the_old_file(howdah, place, how):
    save(howdah, place / "file", b"old")
    writer = howdah.start("fs", "put", "-", place / "file", stdin=subprocess.PIPE, text=False)
    # More than any driver holds in memory, so the server has some of it once this returns.
    writer.stdin.write(bytes(65 * MIB))
    writer.stdin.flush()
    assert load(howdah, place / "file") == b"old"
    writer.send_signal(how)
    writer.communicate(timeout=60)
    assert writer.returncode == (130 if how == signal.SIGTERM else -how)
    assert load(howdah, place / "file") == b"old"
    assert names(howdah, place, *["--all"] * (how == signal.SIGTERM)) == ["file"]
    howdah("fs", "rm", "-r", place)


def test_ls_prints_one_line_for_each_entry(howdah, place):
    save(howdah, place / "sub/file", b"12345")
    directory, file = howdah("fs", "ls", "-r", place).stdout.splitlines()
    assert directory.startswith("d") and directory.endswith(" sub/")
    assert file.startswith("-") and file.endswith(" sub/file") and " 5 " in file
    assert json.loads(howdah("fs", "ls", "--json", place).stdout)[0]["url"] == place / "sub"
