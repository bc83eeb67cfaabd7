"""Kept files on real HDFS and S3."""

import hashlib
import os
import re
import time

import pytest
from keeping import fetched, job, kill_run, meet, stored, told, wait_for_snapshot
from records import names_in
from servers import Place, needs_s3, place_on
from support import wait_for

COUNTS = """
    path = CHECKPOINTS / f"shard-{RANK}"
    seen = [int(one.read_text()) for one in sorted(CHECKPOINTS.glob("shard-*"))]
    print(json.dumps(seen))
    barrier(f"read-{seen}")
    step = max(seen, default=0) + 1
    put(path, str(step))
    if not RANK:
        put(CHECKPOINTS / f"step-{step}/weights", str(step))
        shutil.rmtree(CHECKPOINTS / f"step-{step - 1}", ignore_errors=True)
        put(f"model-{step}.pt", str(step))
    barrier(f"written-{step}")
    sys.exit(step == 1)
"""


def restart_and_resume(howdah, *flags):
    done = howdah(*job(howdah, COUNTS, "-n", 2, "--restarts", 1, *flags))
    assert sorted(told(done.stdout)) == [[], [], [1, 1], [1, 1]]
    first = howdah.show()
    assert stored(howdah, f"{first['dir']}/outputs") == {"model-1.pt": "1", "model-2.pt": "2"}
    checkpoints = {"shard-0": "2", "shard-1": "2", "step-2/weights": "2"}
    assert stored(howdah, f"{first['dir']}/checkpoints") == checkpoints
    assert names_in(howdah, f"{first['dir']}/kept") == ["snapshots"]

    assert told(howdah("rerun", "last", "--resume").stdout) == [[2, 2], [2, 2]]
    second = howdah.show()
    models = {f"model-{step}.pt": str(step) for step in (1, 2, 3)}
    checkpoints = {"shard-0": "3", "shard-1": "3", "step-3/weights": "3"}
    assert stored(howdah, f"{second['dir']}/outputs") == models
    assert stored(howdah, second["checkpoint_dir"]) == checkpoints
    assert names_in(howdah, second["checkpoint_dir"]) == ["shard-0", "shard-1", "step-3"]
    return models | {f"checkpoints/{path}": text for path, text in checkpoints.items()}


def test_a_restart_and_a_resumed_run_go_on_from_the_checkpoint_folder(howdah, store, afar):
    files = restart_and_resume(howdah)
    howdah.env |= afar
    assert fetched(howdah) == files
    assert {one["path"]: one["size"] for one in howdah.show()["files"]} == dict.fromkeys(files, 1)
    assert ["model-3.pt", "1", "B"] in map(str.split, howdah("show").stdout.splitlines())


@pytest.mark.full
def test_the_same_with_kerberos(howdah):
    howdah.env["HOWDAH_STORE"] = str(place_on(howdah, "hdfs-kerberos"))
    files = restart_and_resume(howdah)
    assert fetched(howdah) == files


@pytest.mark.full
def test_the_same_on_yarn_with_kerberos(howdah, yarn_kerberos):
    files = restart_and_resume(howdah, "--on", "yarn", "--memory", "512m", "--pyenv", "none")
    assert fetched(howdah) == files


PLAIN = ["a b+c&d=e#f?g%20h", "é/日本 語", " spaces ", "back\\slash", "line\nbreak\x01", "x" * 255]
REFUSED = [
    "run 12:30/é:1.pt",
    "run 12:30/plain",
    "a:b",
    "a%3Ab",
    "a%253Ab",
    os.fsdecode(b"caf\xe9"),
    ".snapshot/weights",
    " ../weights",
]
TOO_LONG = [":" * 254 + "1", ":" * 254 + "2", "/".join(["folder" * 30] * 7)]


def test_names_that_a_store_refuses_come_back(howdah, store):
    files = {name: str(index) for index, name in enumerate(PLAIN + REFUSED + TOO_LONG)}
    script = f"""
        if os.path.exists("a:b"):
            tell()
        for name, text in {files!a}.items():
            put(name, text)
        os.mkdir("empty:folder")
    """
    howdah(*job(howdah, script), env={"HOWDAH_SAVE_TIMEOUT": "1s"})
    assert fetched(howdah) == files
    plain = stored(howdah, f"{howdah.show()['dir']}/outputs")
    assert len(plain) == len(files) and all(plain[name] == files[name] for name in PLAIN)
    colon = "%3A" if store.root.startswith("hdfs") else ":"
    assert f"run 12{colon}30/é{colon}1.pt" in plain
    assert told(howdah("rerun", "last", "--resume").stdout) == [files]
    assert fetched(howdah) == files


def test_two_runs_in_a_row_share_a_checkpoint_folder(howdah, store):
    folder = Place(howdah, store.root)
    howdah("fs", "put", "-", folder / "by hand", input="theirs")
    script = """
        seen = sorted(str(p.relative_to(CHECKPOINTS)) for p in CHECKPOINTS.rglob("*"))
        print(json.dumps(seen))
        step = int(sys.argv[1])
        put(CHECKPOINTS / f"at 12:0{step}/weights", str(step))
        put(CHECKPOINTS / "last.pt", str(step))
        shutil.rmtree(CHECKPOINTS / f"at 12:0{step - 1}", ignore_errors=True)
        step == 2 and wait("never")
    """
    words = job(howdah, script, "--checkpoint-dir", folder)

    def before(step):
        return [[f"at 12:0{step - 1}", f"at 12:0{step - 1}/weights", "by hand", "last.pt"]]

    assert told(howdah(*words, 1).stdout) == [["by hand"]]
    # This one is killed before it has put its files there.
    client = howdah.start(*words, 2)
    assert told(client.stdout.readline()) == before(2)
    wait_for_snapshot(howdah, "checkpoints/at 12:02/weights")
    kill_run(howdah)
    assert told(howdah(*words, 3).stdout) == before(3)
    newest = "at 12%3A03" if store.root.startswith("hdfs") else "at 12:03"
    assert names_in(howdah, folder) == [newest, "by hand", "last.pt"]
    assert stored(howdah, folder) == {f"{newest}/weights": "3", "by hand": "theirs", "last.pt": "3"}


@needs_s3
@pytest.mark.full
def test_a_checkpoint_folder_may_be_on_another_kind_of_store(howdah, hdfs, s3):
    howdah.env["HOWDAH_STORE"] = str(hdfs)
    script = "put(CHECKPOINTS / f'at 12:0{len(os.listdir(CHECKPOINTS))}', 'weights')"
    for _ in range(2):
        howdah(*job(howdah, script, "--checkpoint-dir", s3))
    assert stored(howdah, s3) == {"at 12:00": "weights", "at 12:01": "weights"}


SAVES_AND_WAITS = """
    if (CHECKPOINTS / "shard-0").exists():
        print(json.dumps([p.read_text() for p in sorted(CHECKPOINTS.iterdir())]))
        RANK or put("model.pt", open("model.pt").read() + ", resumed")
        sys.exit()
    put(CHECKPOINTS / f"shard-{RANK}", f"whole {RANK}")
    RANK or put("model.pt", "early")
    wait("snapshot")
    file = open(CHECKPOINTS / f"shard-{RANK}", "w")
    print("half", file=file, flush=True)
    barrier("open")
    wait("never")
"""
SHARDS = {"checkpoints/shard-0": "whole 0", "checkpoints/shard-1": "whole 1"}


@pytest.mark.full
def test_the_last_snapshot_outlives_yarns_kill(howdah, yarn):
    flags = ["--on", "yarn", "--memory", "512m", "--pyenv", "none"]
    client = howdah.start(*job(howdah, SAVES_AND_WAITS, "-n", 2, *flags))
    wait_for_snapshot(howdah, "model.pt", *SHARDS)
    (meet(howdah) / "snapshot").touch()
    wait_for(lambda: len(list(meet(howdah).glob("open-*"))) == 2)
    yarn.command("application", "-kill", howdah.show()["application"])
    assert client.wait(60) == 130
    assert fetched(howdah) == SHARDS | {"model.pt": "early"}
    assert stored(howdah, f"{howdah.show()['dir']}/outputs") == {"model.pt": "early"}
    assert told(howdah("rerun", "last", "--resume").stdout) == [["whole 0", "whole 1"]] * 2
    assert fetched(howdah) == SHARDS | {"model.pt": "early, resumed"}


SECOND_SHARD = hashlib.sha256(b"2 of 1").hexdigest()
MOMENTS = {
    "sending": f"^PUT .*{SECOND_SHARD}",
    "committing": "^PUT .*/kept/snapshots/",
    "publishing": r"^PUT .*outputs(/|%2F)step-2(/|%2F)shard-1",
}


@pytest.mark.full
@pytest.mark.parametrize("outcome", ["killed", "asleep"])
@pytest.mark.parametrize("moment", MOMENTS)
def test_a_coordinator_may_be_replaced_at_any_moment(
    howdah, store, proxy, on_hosts, moment, outcome
):
    howdah.env["HOWDAH_STORE"] = str(store.behind(proxy))
    script = """
        if ATTEMPT:
            tell()
        for step in 1, 2:
            put(f"step-{step}/shard-{RANK}", f"{step} of {RANK}")
            barrier(f"written-{step}")
            shutil.rmtree(f"step-{step - 1}", ignore_errors=True)
            wait(f"saved-{step}")
    """
    files = {"step-2/shard-0": "2 of 0", "step-2/shard-1": "2 of 1"}
    with on_hosts() as hosts:
        client = howdah.start(*job(howdah, script, "--on", "hosts", "-n", 2, "--restarts", 1))
        wait_for_snapshot(howdah, "step-1/shard-0", "step-1/shard-1")
        caught = proxy.inject(MOMENTS[moment], hold=True)
        (meet(howdah) / "saved-1").touch()
        if moment == "publishing":
            (meet(howdah) / "saved-2").touch()
        assert caught.held.wait(60)
        first = howdah.processes("howdah-commit") + howdah.processes("howdah-coord")
        for process in first:
            process.kill() if outcome == "killed" else process.suspend()
        if outcome == "asleep":
            hosts.abandon_coordinator()
        if moment == "sending":
            caught.end()
        if moment != "publishing":
            wait_for_snapshot(howdah, *files)
            hosts.slots["1-1"].stop()
        output, said = client.communicate(timeout=120)
        assert client.returncode == 0, said
        caught.end()
        for process in first if outcome == "asleep" else []:
            process.resume()
        wait_for(lambda: not howdah.processes(), 60)
    assert told(output) == ([] if moment == "publishing" else [files] * 2)
    assert fetched(howdah) == stored(howdah, f"{howdah.show()['dir']}/outputs") == files


@pytest.mark.full
@needs_s3
def test_a_coordinator_that_wakes_puts_none_of_its_older_files_in_place(howdah, s3, on_hosts):
    howdah.env["HOWDAH_STORE"] = str(s3)
    script = """
        put("step-1/done", "")
        wait("replaced")
        shutil.rmtree("step-1")
        put("step-2/done", "")
    """
    with on_hosts() as hosts:
        client = howdah.start(*job(howdah, script, "--on", "hosts"))
        wait_for_snapshot(howdah, "step-1/done")
        (uploader,) = howdah.processes("howdah-upload")  # which would tell it of its successor
        first = howdah.processes("howdah-commit") + howdah.processes("howdah-coord")
        for process in uploader, *first:
            process.suspend()
        hosts.abandon_coordinator()
        (meet(howdah) / "replaced").touch()
        assert client.wait(120) == 0
        wait_for(lambda: hosts.is_over, 60)
        for process in first:
            process.resume()
        (journal,) = hosts.folder.glob("head/am0/**/events.jsonl")
        wait_for(lambda: re.search('"finished"|cannot be saved', journal.read_text()), 60)
    assert stored(howdah, f"{howdah.show()['dir']}/outputs") == {"step-2/done": ""}


@needs_s3
@pytest.mark.wide
def test_a_node_outwaits_a_store_that_refuses_its_first_connection(howdah, s3, proxy, on_hosts):
    howdah.env["HOWDAH_STORE"] = str(s3.behind(proxy))
    with on_hosts() as hosts:
        hosts.room = 0
        client = howdah.start(*job(howdah, "put('model.pt', 'whole')", "--on", "hosts"))
        wait_for(hosts.wanted)
        with proxy.refusing():
            hosts.room = 1
            wait_for(lambda: howdah.processes("howdah-unpack"))
            time.sleep(3)  # longer than an address that has never answered is tried
        assert client.wait(120) == 0
    assert fetched(howdah) == {"model.pt": "whole"}
