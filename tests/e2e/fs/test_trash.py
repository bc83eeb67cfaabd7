"""`fs rm` and HDFS's trash. On hdfs-three only the NameNode knows that the trash is on."""

import getpass
import uuid

import pytest
from fs_support import fails, load, names, save
from hadoop_settings import add_hadoop_settings
from servers import hadoop, place_on

TRASH = f"hdfs:///user/{getpass.getuser()}/.Trash/Current"


@pytest.fixture(params=["the NameNode's setting", "the client's setting", "WebHDFS"])
def place(howdah, request):
    if request.param == "the NameNode's setting":
        found = place_on(howdah, "hdfs-three")
    else:
        found = place_on(howdah, "hdfs")
        add_hadoop_settings(howdah, {"fs.trash.interval": "0.5"})
    # As one of a trash's parents, it would be made private.
    howdah("fs", "mkdir", "hdfs:///user")
    howdah("fs", "chmod", "755", "hdfs:///user")
    return found.at(howdah.env["HOWDAH_TEST_WEBHDFS"]) if request.param == "WebHDFS" else found


def test_what_is_removed_can_be_had_back_and_replaces_nothing(howdah, place):
    kept = TRASH + place.path
    for content in (b"first", b"second"):
        save(howdah, place / "a b", content)
        said = howdah("fs", "rm", place / "a b").stderr
        assert f"/.Trash/Current{place.path}/a b" in said
    assert [load(howdah, f"{kept}/{name}") for name in names(howdah, kept)] == [b"first", b"second"]
    # A file in the trash has the name of this one's directory.
    save(howdah, place / "a b/inner", b"third")
    (moved,) = howdah.json("fs", "rm", place / "a b/inner")["trash"]
    assert load(howdah, moved) == b"third" and load(howdah, f"{kept}/a b") == b"first"
    assert howdah.json("fs", "stat", TRASH)["mode"] == "0700"
    assert "trash" not in howdah.json("fs", "rm", "-r", kept)
    fails(howdah, "ls", kept)


def test_the_trash_changes_none_of_rms_refusals(howdah, place):
    save(howdah, place / "folder/file", b"")
    assert "-r" in fails(howdah, "rm", place / "folder")
    assert "final slash" in fails(howdah, "rm", place / "folder/file/")
    assert "ends in" in fails(howdah, "rm", "-r", place / "folder/.", status=2)
    fails(howdah, "rm", place / "missing")
    howdah("fs", "rm", "-f", place / "missing")
    assert "trash" not in howdah.json("fs", "rm", "-r", "--skip-trash", place / "folder")
    assert names(howdah, place) == []
    fails(howdah, "ls", TRASH + place.path)


def test_nothing_is_deleted_if_it_cannot_go_to_the_trash(howdah, place):
    user = f"u{uuid.uuid4().hex[:8]}"
    howdah("fs", "mkdir", place)
    howdah("fs", "chmod", "777", place)
    howdah.env["HADOOP_USER_NAME"] = user
    save(howdah, place / "file", b"kept")
    # This user has no home, and may not make one. -f forgives only a missing file.
    assert "--skip-trash" in fails(howdah, "rm", "-f", place / "file")
    assert load(howdah, place / "file") == b"kept"
    home = f"{place.root}/user/{user}"
    howdah("fs", "mkdir", home, env={"HADOOP_USER_NAME": None})
    assert "holds the trash" in fails(howdah, "rm", "-r", home, status=2)


def test_the_trash_takes_nothing_that_may_not_be_deleted(howdah, place):
    user = f"u{uuid.uuid4().hex[:8]}"
    save(howdah, place / "folder/private/file", b"kept")
    howdah("fs", "mkdir", f"{place.root}/user/{user}")
    howdah("fs", "chmod", "777", place, place / "folder", f"{place.root}/user/{user}")
    error = fails(howdah, "rm", "-r", place / "folder", env={"HADOOP_USER_NAME": user})
    assert "Permission denied" in error
    assert load(howdah, place / "folder/private/file") == b"kept"


def test_without_a_trash_files_are_deleted(howdah, hdfs):
    save(howdah, hdfs / "file", b"")
    assert howdah.json("fs", "rm", hdfs / "file") == {"removed": [hdfs / "file"]}
    fails(howdah, "ls", TRASH + hdfs.path)


@pytest.mark.parametrize("peer", [False, pytest.param(True, marks=pytest.mark.full)])
def test_an_encryption_zone_has_a_trash_of_its_own(howdah, peer):
    place = place_on(howdah, "hdfs-three").under("/zone")
    save(howdah, place / "file", b"secret")
    if peer:
        hadoop("hdfs-three", "fs.FsShell", "-rm", f"{place.path}/file")
    else:
        howdah("fs", "rm", place / "file")
    kept = f"hdfs:///zone/.Trash/{getpass.getuser()}/Current{place.path}/file"
    assert load(howdah, kept) == b"secret"
