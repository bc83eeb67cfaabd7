"""HDFS's own protocols, on three DataNodes without WebHDFS, and the way back to WebHDFS."""

import re
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from damage import damaged, seeds
from fs_support import MIB, fails, files_in, load, make_files, names, noise, save
from hadoop_settings import add_hadoop_settings, hadoop_setting
from relay import READ, WRITE, Relay
from servers import Place, hadoop, own_cluster, place_on, run_class
from support import wait_for

sys.path.append(str(Path(__file__).parents[1] / "yarn"))
from probing import Probe, Refused

HELD = 32 * MIB  # a longer stream cannot be sent again


@pytest.fixture
def three(howdah):
    place = place_on(howdah, "hdfs-three")
    add_hadoop_settings(howdah, {"dfs.blocksize": "2m"})
    return place


@pytest.fixture
def relay():
    faults = Relay()
    yield faults
    faults.close()


def replicas_of(howdah, block):
    """The DataNodes' files that hold exactly these bytes."""
    files = Path(howdah.env["HOWDAH_TEST_CLUSTER"]).glob("datanode*/**/finalized/**/blk_*[0-9]")

    def matches(path):
        try:
            return path.stat().st_size == len(block) and path.read_bytes() == block
        except FileNotFoundError:
            return False

    return list(filter(matches, files))


def flip_bit(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


def start_stream(howdah, url, content, **options):
    writer = howdah.start("fs", "put", "-", url, stdin=subprocess.PIPE, text=False, **options)
    writer.stdin.write(content)
    writer.stdin.flush()
    return writer


def test_hadoop_and_howdah_read_what_the_other_wrote(howdah, three):
    sizes = [0, 1, 511, 512, 513, 2049, MIB // 2 + 1, 2 * MIB, 4 * MIB + 777]
    files = {str(size): noise(size, size) for size in sizes}
    make_files(howdah.cwd / "tree", files)
    howdah("fs", "put", "tree", three / "ours")
    hadoop("hdfs-three", "fs.FsShell", "-get", f"{three.path}/ours", howdah.cwd / "by-hadoop")
    assert files_in(howdah.cwd / "by-hadoop") == files
    odd = ["-Ddfs.checksum.type=CRC32", "-Ddfs.bytes-per-checksum=100", "-Ddfs.blocksize=1500000"]
    hadoop("hdfs-three", "fs.FsShell", *odd, "-put", howdah.cwd / "tree", f"{three.path}/theirs")
    for folder in ("ours", "theirs"):
        howdah("fs", "get", three / folder, folder)
        assert files_in(howdah.cwd / folder) == files
        name = str(sizes[-1])
        for offset, length in (1, 1), (2 * MIB - 3, 7), (1499999, 3 * MIB), (5 * MIB, 1):
            part = load(howdah, three / f"{folder}/{name}", "--offset", offset, "--length", length)
            assert part == files[name][offset : offset + length]


def test_corrupt_replicas_are_passed_over_and_never_read_as_content(howdah, three, relay):
    content = three.path.encode() + noise(MIB)
    save(howdah, three / "file", content)
    replicas = replicas_of(howdah, content)
    assert len(replicas) == 3
    relay.before(howdah)
    # Each is damaged elsewhere, so no one of them would do.
    for index, path in enumerate(replicas):
        flip_bit(path, 100_000 + index * 300_000)
    assert load(howdah, three / "file") == content
    for path in replicas:
        flip_bit(path, 900_000)
    result = howdah("fs", "cat", three / "file", text=False, status=125)
    assert content.startswith(result.stdout) and len(result.stdout) <= 900_000
    assert b"wrong checksum" in result.stderr and b"hdfs fsck" in result.stderr


def test_a_corrupt_replica_is_reported(howdah, three, relay):
    content = noise(100_000)
    save(howdah, three / "file", content)

    def spoil_first(link, way, data):
        return data.replace(content[50_000:50_008], bytes(8)) if link.number == 0 else data

    relay.before(howdah).on_data = spoil_first
    assert load(howdah, three / "file") == content
    assert relay.calls.count("reportBadBlocks") == 1


def test_dead_silent_and_cut_datanodes_are_passed_over(howdah, three, relay):
    content = noise(5 * MIB)
    save(howdah, three / "file", content)
    fates = {}

    def harm(link, way, data):
        fate = fates.setdefault(link.port, ["dead", "silent", "cut", ""][len(fates)])
        if fate == "dead" or (fate == "cut" and link.number == 2 and link.passed[way] > MIB):
            return None
        return b"" if fate == "silent" else data

    relay.before(howdah).on_data = harm
    assert load(howdah, three / "file", env={"HOWDAH_FS_TIMEOUT": "2s"}) == content
    assert sorted(fates.values()) == ["cut", "dead", "silent"]


def test_a_file_that_is_replaced_during_a_read_is_not_mixed(howdah, three, relay):
    save(howdah, three / "file", b"a" * MIB)
    direct = dict(howdah.env)
    direct["HADOOP_CONF_DIR"] = str(Path(direct["HOWDAH_TEST_CLUSTER"]) / "conf")
    replaced = threading.Event()

    def cut_and_replace(link, way, data):
        if link.number == 0 and link.passed["down"] < 300_000:
            return data
        if not replaced.is_set():
            replaced.set()
            save(howdah, three / "file", b"b" * MIB, env=direct)
        return None

    relay.before(howdah).on_data = cut_and_replace
    result = howdah("fs", "cat", three / "file", status=125)
    assert set(result.stdout) == {"a"} and "replaced while it was being read" in result.stderr


@pytest.mark.parametrize("position", [0, 1, 2], ids=["first", "middle", "last"])
@pytest.mark.parametrize("moment", ["setting up", "streaming", "closing"])
def test_a_write_goes_on_without_a_datanode_that_fails(howdah, three, relay, position, moment):
    content = three.path.encode() + noise(3 * MIB)
    (howdah.cwd / "file").write_bytes(content)
    # The bytes before a block's last packet: its data, the checksums, and a little more.
    limit = {"setting up": 0, "streaming": MIB, "closing": 2 * MIB + 2 * MIB // 128}[moment]

    def cut(link, way, data):
        is_due = link.passed["up"] >= limit and (moment != "closing" or len(data) == 31)
        return None if link.number == position and way == "up" and is_due else data

    relay.before(howdah).on_data = cut
    howdah("fs", "put", "file", three / "file")
    assert relay.calls.count("create") == 1
    assert ("abandonBlock" if moment == "setting up" else "updatePipeline") in relay.calls
    failed = next(link.port for link in relay.links if link.number == position)
    later = [link.port for link in relay.links if link.operation == WRITE and link.number > 2]
    assert later and failed not in later
    assert len(replicas_of(howdah, content[: 2 * MIB])) >= 2
    assert load(howdah, three / "file") == content


def test_a_stream_outlives_a_cut_to_its_only_datanode(howdah, hdfs, relay):
    content = noise(HELD + 3 * MIB)
    relay.before(howdah).on_data = lambda link, way, data: (
        None if link.operation == WRITE and link.passed["up"] > HELD + MIB else data
    )
    save(howdah, hdfs / "file", content)
    assert relay.calls.count("create") == relay.calls.count("updatePipeline") == 1
    assert load(howdah, hdfs / "file") == content


def test_a_file_is_sent_again_if_all_its_datanodes_fail(howdah, three, relay):
    def cut(link, way, data):
        return None if relay.calls.count("create") == 1 and link.passed["up"] > 1000 else data

    relay.before(howdah).on_data = cut
    save(howdah, three / "file", noise(MIB))
    assert relay.calls.count("create") == 2
    assert load(howdah, three / "file") == noise(MIB)
    assert names(howdah, three, "--all") == ["file"]


def test_every_call_survives_a_lost_reply(howdah, three, relay):
    def lose_first(method, frame):
        return None if relay.calls.count(method) == 1 else frame

    relay.before(howdah).on_reply = lose_first
    save(howdah, three / "file", noise(3 * MIB))
    (howdah.cwd / "more").write_bytes(b"more")
    Probe(howdah).do("append", url=three / "file", path=howdah.cwd / "more")
    assert load(howdah, three / "file") == noise(3 * MIB) + b"more"
    assert names(howdah, three, "--all") == ["file"]
    assert {"create", "addBlock", "complete", "rename2", "append"} <= set(relay.calls)


def test_appends_fill_chunks_and_blocks_and_recover(howdah, three, relay):
    save(howdah, three / "file", b"")
    probe, content = Probe(howdah), b""

    def append(size):
        nonlocal content
        (howdah.cwd / "more").write_bytes(noise(size, size))
        probe.do("append", url=three / "file", path=howdah.cwd / "more")
        content += noise(size, size)

    for size in 1, 0, 510, 1, 700, 2 * MIB - 1212, 5, 2 * MIB:
        append(size)
    relay.before(howdah).on_data = lambda link, way, data: None if link.number == 1 else data
    probe = Probe(howdah)
    append(1000)
    assert relay.calls.count("updateBlockForPipeline") == 2
    assert load(howdah, three / "file") == content
    with pytest.raises(Refused, match="non-existent"):
        probe.do("append", url=three / "missing", path=howdah.cwd / "more")


def test_an_open_file_is_read_as_far_as_it_is_written_and_its_lease_renewed(howdah, hdfs, relay):
    add_hadoop_settings(howdah, {"dfs.client.socket-timeout": 400})
    relay.before(howdah)
    content = noise(HELD + MIB)
    writer = start_stream(howdah, hdfs / "file", content)
    renewals = relay.calls.count("renewLease")
    wait_for(lambda: relay.calls.count("renewLease") > renewals + 2)
    (draft,) = howdah.json("fs", "ls", "--all", hdfs)
    assert draft["size"] < len(content)
    assert load(howdah, draft["url"], "--offset", HELD) == content[HELD:]
    writer.communicate(b"end", timeout=60)
    assert writer.returncode == 0 and "updatePipeline" not in relay.calls
    assert load(howdah, hdfs / "file", "--offset", HELD) == content[HELD:] + b"end"


@pytest.mark.parametrize("silent", ["NameNode", "DataNode"])
def test_a_stop_ends_a_wait_and_removes_the_draft(howdah, hdfs, relay, silent):
    is_waiting, is_over = threading.Event(), threading.Event()

    def hold(*args):
        if silent == "DataNode" or args[0] == "complete":
            is_waiting.set()
            is_over.wait(60)
        return args[-1]

    setattr(relay.before(howdah), "on_data" if silent == "DataNode" else "on_call", hold)
    make_files(howdah.cwd, {"file": b"content"})
    writer = howdah.start("fs", "put", "file", hdfs / "file", env={"HOWDAH_FS_TIMEOUT": "1h"})
    assert is_waiting.wait(60)
    writer.send_signal(signal.SIGTERM)
    assert writer.wait(30) == 130
    is_over.set()
    assert names(howdah, hdfs, "--all") == []


def test_damaged_replies_end_in_an_error_or_the_right_bytes(howdah, three, relay, request):
    content = noise(3000)
    save(howdah, three / "file", content)
    relay.before(howdah)
    hurry = {"HOWDAH_FS_TIMEOUT": "500ms"}
    add_hadoop_settings(howdah, {"dfs.replication": 1})
    for rng in seeds(request.config, 8):
        relay.on_data = lambda link, way, data, rng=rng: (
            damaged(rng, data) if way == "down" and rng.random() < 0.3 else data
        )
        read = howdah("fs", "cat", three / "file", env=hurry, text=False, status=None)
        assert (read.returncode, read.stdout) in ((0, content), (125, b""), (125, content))
        written = save(howdah, three / "new", content, env=hurry, status=None)
        assert written.returncode in (0, 125)
        relay.on_data = lambda link, way, data: data
        assert written.returncode or load(howdah, three / "new") == content


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def test_webhdfs_serves_where_the_rpc_port_is_out_of_reach(howdah, hdfs, closed_port):
    add_hadoop_settings(howdah, {"fs.defaultFS": f"hdfs://localhost:{closed_port}"})
    save(howdah, hdfs / "file", b"content")
    howdah("fs", "mv", hdfs / "file", hdfs / "moved")
    assert names(howdah, hdfs) == ["moved"] and load(howdah, hdfs / "moved") == b"content"
    add_hadoop_settings(howdah, {"dfs.webhdfs.enabled": "false"})
    error = fails(howdah, "ls", hdfs)
    assert f"no NameNode can be reached: localhost:{closed_port}: Connection refused" in error


def test_webhdfs_serves_where_the_datanodes_own_ports_are_out_of_reach(howdah, hdfs, relay):
    content = noise(HELD + MIB)
    relay.before(howdah).on_data = lambda *_: None
    save(howdah, hdfs / "file", content)
    assert names(howdah, hdfs, "--all") == ["file"]
    assert load(howdah, hdfs / "file") == content
    assert {link.operation for link in relay.links} == {READ, WRITE}
    add_hadoop_settings(howdah, {"dfs.webhdfs.enabled": "false"})
    error = fails(howdah, "cat", hdfs / "file", env={"HOWDAH_FS_TIMEOUT": "200ms"})
    assert "DataNode 127.0.0.1:" in error and "HttpFS" in error


def test_a_web_port_that_may_be_another_namenodes_is_not_guessed(howdah, hdfs, closed_port):
    """The address could be a router's, beside one subcluster's NameNode."""
    web = urlsplit(howdah.env["HOWDAH_TEST_WEBHDFS"]).netloc
    assert hadoop_setting(howdah, "dfs.namenode.http-address") == web
    add_hadoop_settings(howdah, {"dfs.namenode.rpc-address.fed": f"localhost:{closed_port}"})
    assert "webhdfs://HOST:PORT" in fails(howdah, "ls", "hdfs://fed/")


@pytest.mark.full
def test_a_write_rides_out_a_failover_in_the_middle_of_a_block(howdah):
    herd = place_on(howdah, "hdfs-ha")
    add_hadoop_settings(howdah, {"dfs.webhdfs.enabled": "false", "dfs.blocksize": "34m"})

    def change(state, name):
        hadoop("hdfs-ha", "hdfs.tools.DFSHAAdmin", f"-transitionTo{state}", name)

    content = noise(HELD + 3 * MIB)
    writer = start_stream(
        howdah, herd / "file", content[: -2 * MIB], env={"HOWDAH_FS_TIMEOUT": "2m"}
    )
    change("Standby", "nn2")
    try:
        error = fails(howdah, "ls", herd, env={"HOWDAH_FS_TIMEOUT": "200ms"})
        change("Active", "nn1")
        _, problem = writer.communicate(content[-2 * MIB :], timeout=120)
        assert writer.returncode == 0, problem
        assert load(howdah, herd / "file") == content
    finally:
        change("Standby", "nn1")
        change("Active", "nn2")
    assert "state standby" in error and "no NameNode is active" in error


@pytest.mark.full
def test_a_stream_may_pause_for_longer_than_a_lease_and_a_link_last(howdah):
    limits = {"dfs.namenode.lease-hard-limit-sec": 3, "dfs.client.socket-timeout": 2000}
    with own_cluster("hdfs", limits | {"dfs.namenode.lease-recheck-interval-ms": 200}) as variables:
        howdah.env |= variables
        content = noise(HELD + MIB)
        writer = start_stream(howdah, "hdfs:///file", content)
        time.sleep(10)
        _, problem = writer.communicate(b"end", timeout=60)
        assert writer.returncode == 0, problem
        assert load(howdah, "hdfs:///file") == content + b"end"


@pytest.mark.full
@pytest.mark.parametrize(
    "settings",
    [
        {"dfs.data.transfer.protection": "integrity"},
        {"dfs.data.transfer.protection": "privacy"},
        {
            "dfs.encrypt.data.transfer": "true",
            "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
            "dfs.encrypt.data.transfer.cipher.key.bitlength": 256,
        },
    ],
    ids=["integrity", "privacy by SASL", "AES with the NameNode's key"],
)
def test_the_data_link_is_protected_as_the_cluster_demands(howdah, settings):
    with own_cluster("hdfs-kerberos", settings) as variables:
        howdah.env |= variables
        add_hadoop_settings(howdah, {"dfs.webhdfs.enabled": "false"})
        place, content = Place(howdah, "hdfs://"), noise(MIB + 1)
        save(howdah, place / "file", content)
        assert load(howdah, place / "file", "--offset", 7) == content[7:]
        run_class(variables, "fs.FsShell", "-get", f"{place.path}/file", howdah.cwd / "copy")
        assert (howdah.cwd / "copy").read_bytes() == content
        if settings.get("dfs.data.transfer.protection") == "integrity":
            add_hadoop_settings(howdah, {"dfs.data.transfer.protection": "privacy"})
            error = fails(howdah, "cat", place / "file")
            assert re.search("asks for privacy, and the server offers less", error)
