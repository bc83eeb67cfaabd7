"""What the next attempt sees."""

import subprocess

import pytest
from keeping import fetched, files_in, job, listed, lose_slots, meet, told, wait_for_snapshot
from support import wait_for

HALF = "file = open(path, 'w'); file.write('ha'); file.flush()"
CUTS = {
    "killed": f"{HALF}; die()",
    "raises": "with open(path, 'w') as file:\n            file.write('ha'); 1 / 0",
    "stopped": f"{HALF}; barrier('open'); wait('never')",
}


def restarted(howdah, script, *flags):
    done = howdah(*job(howdah, script, "-n", 2, "--restarts", 1, *flags))
    first, second = told(done.stdout)
    assert first == second
    return first, done.stderr


@pytest.mark.parametrize("cut", CUTS)
def test_a_file_that_was_cut_short_goes_back_to_its_last_whole_version(howdah, cut):
    script = f"""
        if ATTEMPT:
            tell()
        if RANK:
            barrier("open")
            sys.exit(1)
        path = "last.pt"
        for text in ("first", "second"):
            put(path, text)
            time.sleep(0.3)
        {CUTS[cut]}
    """
    seen, said = restarted(howdah, script)
    assert seen == {"last.pt": "second"}
    assert "cut short" in said and "last.pt" in said
    assert fetched(howdah) == {"last.pt": "second"}
    assert fetched(howdah, "set-aside") == {"set-aside/0/outputs/last.pt": "ha"}


def test_the_same_holds_for_a_program_that_is_not_python(howdah):
    howdah.write("project/empty", "")
    script = """
        [ $HOWDAH_ATTEMPT = 0 ] || exec cat last.pt
        echo whole >last.pt; sleep 0.3
        exec 3>last.pt; echo half >&3; sleep 0.3; kill -9 $$
    """
    done = howdah("run", "--code", "project", "--restarts", 1, "--", "sh", "-c", script)
    assert done.stdout == "[worker-0] whole\n"


def test_a_file_that_was_closed_just_before_a_kill_is_whole(howdah):
    script = """
        if ATTEMPT:
            tell()
        log = open("history", "a")
        print("line", file=log, flush=True)
        time.sleep(1.3)
        barrier("logged")
        RANK and wait("never")
        for step in range(20):
            put("last.pt", str(step))
        die()
    """
    assert restarted(howdah, script)[0] == {"last.pt": "19", "history": "line\n"}


@pytest.mark.parametrize("cut", ["killed", "between files"])
def test_a_folder_that_was_cut_short_is_set_aside(howdah, cut):
    script = f"""
        if ATTEMPT:
            tell()
        for step in (1, 2):
            os.makedirs(f"out/step-{{step}}")
            time.sleep(0.1)
            if (step, RANK) == (2, 1):
                wait("written-0-0")
                path = "out/step-2/shard-1"
                {CUTS.get(cut, "die()")}
            put(f"out/step-{{step}}/shard-{{RANK}}", str(step))
            barrier("written" if step == 2 else "first")
    """
    seen, said = restarted(howdah, script)
    assert seen == {"out/step-1/shard-0": "1", "out/step-1/shard-1": "1"}
    assert "out/step-2" in said
    assert "set-aside/0/outputs/out/step-2/shard-0" in listed(howdah)


def test_shards_that_are_written_over_go_back_together(howdah):
    script = f"""
        if ATTEMPT:
            tell()
        path = f"shard-{{RANK}}"
        put(path, "1")
        wait("snapshot")
        if RANK:
            wait("written-0-0")
            {CUTS["killed"]}
        put(path, "2")
        barrier("written")
    """
    client = howdah.start(*job(howdah, script, "-n", 2, "--restarts", 1))
    wait_for_snapshot(howdah, "shard-0", "shard-1")
    (meet(howdah) / "snapshot").touch()
    assert told(client.communicate()[0]) == [{"shard-0": "1", "shard-1": "1"}] * 2


@pytest.mark.parametrize("pause", [0, 0.8])
def test_other_tasks_shards_follow_a_folder_that_is_renamed_or_removed(howdah, pause):
    script = f"""
        if ATTEMPT:
            tell()
        for step in (1, 2, 3):
            put(f"tmp-{{step}}/shard-{{RANK}}", str(step))
            barrier(f"written{{step}}")
            if not RANK:
                os.rename(f"tmp-{{step}}", f"step-{{step}}")
                shutil.rmtree(f"step-{{step - 2}}", ignore_errors=True)
            barrier(f"renamed{{step}}")
            time.sleep({pause})
        sys.exit(1)
    """
    expected = {f"step-{step}/shard-{rank}": str(step) for step in (2, 3) for rank in (0, 1)}
    assert restarted(howdah, script)[0] == expected


def test_changes_to_shipped_files_reach_every_task(howdah):
    for name in ("edited", "deleted", "folder/deleted", "cut"):
        howdah.write(f"project/{name}", "shipped")
    script = f"""
        if ATTEMPT:
            tell()
        RANK and wait("never")
        put("edited", "new")
        os.remove("deleted")
        shutil.rmtree("folder")
        path = "cut"
        {CUTS["killed"]}
    """
    assert restarted(howdah, script)[0] == {"edited": "new", "cut": "shipped"}


def test_after_a_loss_all_start_from_the_last_snapshot(howdah):
    script = """
        if ATTEMPT:
            tell()
        log = open(f"out-{RANK}.log", "w")
        put(f"out/step-1/shard-{RANK}", "1")
        wait("snapshot")
        if not RANK:  # the gang is quiet, but this save is not over
            put("out/step-2/shard-0", "2")
            time.sleep(2)
        barrier("waited")
        wait("never")
    """
    client = howdah.start(*job(howdah, script, "-n", 2, "--restarts", 1))
    wait_for_snapshot(howdah, "out/step-1/shard-0", "out/step-1/shard-1")
    (meet(howdah) / "snapshot").touch()
    wait_for((meet(howdah) / "waited-0-0").exists)
    lose_slots(howdah)
    output, said = client.communicate()
    expected = {
        "out/step-1/shard-0": "1",
        "out/step-1/shard-1": "1",
        "out-0.log": "",
        "out-1.log": "",
    }
    assert told(output) == [expected] * 2
    assert "starts from the last snapshot" in said


def test_what_survivors_wrote_since_is_set_aside(howdah, on_hosts):
    script = """
        if ATTEMPT:
            tell()
        put(f"shard-{RANK}", "1")
        wait("snapshot")
        file = open(f"shard-{RANK}", "w")
        print(2, file=file, flush=True)
        RANK or file.close()
        barrier("written")
        wait("never")
    """
    with on_hosts() as hosts:
        client = howdah.start(*job(howdah, script, "--on", "hosts", "-n", 2, "--restarts", 1))
        wait_for_snapshot(howdah, "shard-0", "shard-1")
        (meet(howdah) / "snapshot").touch()
        wait_for(lambda: len(list(meet(howdah).glob("written-*"))) == 2)
        hosts.slots["1-1"].stop()
        assert told(client.communicate()[0]) == [{"shard-0": "1", "shard-1": "1"}] * 2
    assert fetched(howdah, "set-aside") == {"set-aside/0/outputs/shard-0": "2\n"}
    assert "set aside" in howdah.show()["warnings"][0]


def test_what_another_host_saves_at_rank_0s_absolute_path_is_kept(howdah, on_hosts, tmp_path):
    script = """
        RANK or put(MEET / "folder", os.path.abspath("saved"))
        barrier("sent")
        put(f"{(MEET / 'folder').read_text()}/shard-{ATTEMPT}-{RANK}", "whole")
        barrier("saved")
        sys.exit(RANK and not ATTEMPT)
    """
    first, others = tmp_path / "cluster/node0", tmp_path / "node0-as-others-see-it"
    others.mkdir()
    hide = ["unshare", "-Urm", "sh", "-c", f'mount --bind {others} {first} && exec "$@"', "sh"]
    with on_hosts(enter=lambda node: hide if node in ("node1", "node2") else []):
        first.mkdir()
        howdah(*job(howdah, script, "--on", "hosts", "-n", 3, "--restarts", 1))
    shards = [f"saved/shard-{attempt}-{rank}" for attempt in range(2) for rank in range(3)]
    assert fetched(howdah) == dict.fromkeys(shards, "whole")
    assert list(others.iterdir()) == []


@pytest.mark.parametrize("step_s", [0.05, pytest.param(0, marks=pytest.mark.full)])
def test_a_script_that_saves_without_pause_gets_whole_snapshots(howdah, step_s):
    script = f"""
        for step in range(10**9):
            with open("last.pt", "w") as file:
                for _ in range(4):
                    print(step, file=file, flush=True)
            time.sleep({step_s})
    """
    howdah(*job(howdah, script, "--detach"))
    wait_for_snapshot(howdah, "last.pt")
    first = fetched(howdah)["last.pt"]
    later = wait_for(lambda: (now := fetched(howdah)["last.pt"]) != first and now, 60)
    assert [len(set(text.split())) * text.count("\n") for text in (first, later)] == [4, 4]
    howdah("stop", "last")


def test_a_file_whose_next_write_has_sent_no_event_yet_is_not_taken_for_whole(howdah):
    """The watcher sees this when a busy disk stalls a truncation."""
    script = """
        open("last.pt", "w").close()
        with open("last.pt", "r+") as file:
            time.sleep(3)
            file.write("whole")
        time.sleep(600)
    """
    howdah(*job(howdah, script, "--detach"))
    wait_for_snapshot(howdah, "last.pt")
    assert fetched(howdah) == {"last.pt": "whole"}
    howdah("stop", "last")


def limited(howdah, words, setup):
    """Runs the job in namespaces of its own, after a shell command there."""
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{setup} && exec "$@"', "sh"]
    command = [*wrapper, howdah.program, *map(str, words)]
    done = subprocess.run(command, env=howdah.env, cwd=howdah.cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("limit", ["instances", "watches"])
def test_files_are_kept_past_the_limits_of_inotify(howdah, limit):
    script = """
        if ATTEMPT:
            tell()
        put(f"a/b/shard-{RANK}", "1")
        while not list(Path(os.environ["HOWDAH_RUN_DIR"]).glob("kept/snapshots/*")):
            time.sleep(0.05)
        put(f"a/b/shard-{RANK}", "2")
        barrier("written")
        sys.exit(1)
    """
    words = job(howdah, script, "-n", 2, "--restarts", 1)
    done = limited(howdah, words, f"echo 0 >/proc/sys/user/max_inotify_{limit}")
    assert told(done.stdout) == [{"a/b/shard-0": "2", "a/b/shard-1": "2"}] * 2


def test_old_folders_that_do_not_fit_a_node_stay_in_the_store(howdah):
    script = """
        print(*sorted(os.listdir("out")) if os.path.isdir("out") else [])
        for step in range(0 if os.path.isdir("out") else 6):
            put(f"out/step-{step}/weights", str(step) * 2**20)
            time.sleep(0.02)
    """
    howdah(*job(howdah, script))
    setup = f"mount -t tmpfs -o size=4m tmpfs {howdah.cache}"
    done = limited(howdah, ["rerun", "last", "--resume"], setup)
    assert done.stdout == "[worker-0] step-4 step-5\n"
    assert "stay in the store: out/step-0, out/step-1, out/step-2, out/step-3" in done.stderr
    assert len(files_in(howdah.show()["dir"] + "/outputs")) == 6
