"""Erasure-coded files, which Hadoop's own client writes."""

import contextlib
import random
from pathlib import Path

import pytest
from fs_support import MIB, fails, load, save
from servers import Place, dev_cluster, own_cluster, place_on, run_class


def put_with_hadoop(howdah, place, content, *settings):
    (howdah.cwd / "original").write_bytes(content)
    words = ["-put", "-d", howdah.cwd / "original", place.path]
    run_class(howdah.env, "fs.FsShell", *(f"-D{one}" for one in settings), *words)


def block_starting(howdah, start):
    """The DataNodes' file for one block of a group. Only those have negative numbers."""
    for path in Path(howdah.env["HOWDAH_TEST_CLUSTER"]).glob("datanode*/**/finalized/**/blk_-*"):
        with contextlib.suppress(FileNotFoundError), path.open("rb") as block:
            if block.read(len(start)) == start:
                return path
    raise AssertionError("no DataNode has that block")


def flip_a_bit(path, offset):
    with path.open("r+b") as block:
        block.seek(offset)
        byte = block.read(1)[0]
        block.seek(offset)
        block.write(bytes([byte ^ 1]))


def assert_reads(howdah, place, content):
    assert load(howdah, place) == content
    for offset, length in [
        (MIB - 3, 7),
        (MIB + 5, 9),
        (2 * MIB - 1, 3 * MIB),
        (len(content) - 1, 5),
    ]:
        part = load(howdah, place, "--offset", offset, "--length", length)
        assert part == content[offset : offset + length]


def test_a_coded_file_is_read_whole_or_damaged_and_never_wrongly(howdah):
    place = place_on(howdah, "hdfs-three").under("/coded")
    content = random.Random(place.path).randbytes(7 * MIB + 12345)
    put_with_hadoop(howdah, place, content, "dfs.blocksize=2m")
    assert_reads(howdah, place, content)
    # The second group's first block is found corrupt in the middle of a read.
    flip_a_bit(block_starting(howdah, content[4 * MIB :][:64]), MIB + 5)
    flip_a_bit(block_starting(howdah, content[MIB:][:64]), 5)
    howdah("fs", "get", place, "back")
    assert (howdah.cwd / "back").read_bytes() == content
    assert_reads(howdah, place, content)


@pytest.mark.full
def test_a_group_that_has_lost_too_much_is_an_error(howdah):
    place = place_on(howdah, "hdfs-three").under("/coded")
    content = random.Random(place.path).randbytes(2 * MIB)
    put_with_hadoop(howdah, place, content)
    for at in (0, MIB):
        flip_a_bit(block_starting(howdah, content[at:][:64]), 100)
    error = fails(howdah, "get", place, "back", env={"HOWDAH_FS_TIMEOUT": "2s"})
    assert "2 of an erasure-coded group's 3 blocks cannot be read" in error
    assert not (howdah.cwd / "back").exists()


def test_a_coded_folder_can_be_written_without_webhdfs(howdah):
    place = place_on(howdah, "hdfs-three").under("/coded")
    save(howdah, place / "file", b"content")
    assert load(howdah, place / "file") == b"content"


@pytest.mark.full
@pytest.mark.timeout(900)
def test_reed_solomon_files_in_a_zone_are_read_with_two_datanodes_dead(howdah, monkeypatch):
    monkeypatch.setenv("HOWDAH_DEV_DATANODES", "5")
    with own_cluster("hdfs-three") as variables:
        howdah.env |= variables
        for words in (["-enablePolicy"], ["-setPolicy", "-path", "/zone"]):
            run_class(variables, "hdfs.tools.ECAdmin", *words, "-policy", "RS-3-2-1024k")
        place = Place(howdah, "hdfs://").under("/zone")
        content = random.Random(0).randbytes(17 * MIB + 999)
        put_with_hadoop(howdah, place, content, "dfs.blocksize=2m")
        assert_reads(howdah, place, content)
        folder = Path(variables["HOWDAH_TEST_CLUSTER"])
        stored = load(howdah, f"hdfs:///.reserved/raw{place.path}")
        for at in (0, 2 * MIB):
            name = block_starting(howdah, stored[at:][:64]).relative_to(folder).parts[0]
            env = howdah.env | {"HOWDAH_DEV_CLUSTERS": str(folder.parent)}
            dev_cluster("kill", folder.name, name, env=env)
            assert_reads(howdah, place, content)
