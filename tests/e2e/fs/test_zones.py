"""Encryption zones, with a real KMS."""

import sys
from pathlib import Path

import pytest
from fs_support import MIB, fails, files_in, load, make_files, names, noise, save
from servers import hadoop, place_on

sys.path.append(str(Path(__file__).parents[1] / "yarn"))
from probing import Probe


@pytest.fixture
def zone(howdah):
    return place_on(howdah, "hdfs-three").under("/zone")


def test_hadoop_reads_what_we_encrypted_and_appended_and_we_read_any_range(howdah, zone):
    content = noise(3 * MIB + 77)
    save(howdah, zone / "file", content[: MIB + 5])
    for part in content[MIB + 5 : MIB + 8], content[MIB + 8 :]:
        (howdah.cwd / "more").write_bytes(part)
        Probe(howdah).do("append", url=zone / "file", path=howdah.cwd / "more")
    stored = load(howdah, f"hdfs:///.reserved/raw{zone.path}/file")
    assert len(stored) == len(content) and content[:64] not in stored
    hadoop("hdfs-three", "fs.FsShell", "-get", f"{zone.path}/file", howdah.cwd / "back")
    assert (howdah.cwd / "back").read_bytes() == content
    for offset in (0, 1, 15, 16, MIB - 1, 3 * MIB + 70):
        part = load(howdah, zone / "file", "--offset", offset, "--length", 33)
        assert part == content[offset : offset + 33]


def test_each_of_many_files_has_its_own_key(howdah, zone):
    files = {f"{index}": noise(index * 7, index) for index in range(40)}
    howdah("fs", "put", make_files(howdah.cwd / "tree", files), zone)
    howdah("fs", "get", zone, "back")
    assert files_in(howdah.cwd / "back") == files


def test_a_user_whom_the_kms_refuses_gets_and_leaves_nothing(howdah, zone):
    save(howdah, zone / "file", b"secret")
    howdah("fs", "chmod", "777", zone)
    stranger = {"HADOOP_USER_NAME": "stranger"}
    read = howdah("fs", "cat", zone / "file", status=125, env=stranger)
    written = fails(howdah, "put", "-", zone / "other", input="secret", env=stranger)
    assert read.stdout == "" and names(howdah, zone, "--all") == ["file"]
    for error in (read.stderr, written):
        assert "encryption zone" in error and "stranger not allowed" in error


def test_a_file_cannot_be_moved_out_of_its_zone(howdah, zone):
    save(howdah, zone / "file", b"secret")
    assert "encryption zone" in fails(howdah, "mv", zone / "file", f"hdfs://{zone.path[5:]}/file")
    assert load(howdah, zone / "file") == b"secret"
