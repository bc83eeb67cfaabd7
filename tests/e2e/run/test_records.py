"""Reports, usage, and the commands that read, stop, repeat and remove runs."""

import json
import shlex
import shutil
import signal
import stat
from pathlib import Path

from gangs import lines_by_tag, read_lines, sh, the
from support import wait_for


def test_metrics_results_and_usage_appear_in_show(howdah):
    howdah.write(
        "work.py",
        """
        import json, os, time
        rank = int(os.environ["RANK"])
        held = b"x" * (100 * rank << 20)
        while rank and time.process_time() < 0.5:
            pass
        with open(os.environ["HOWDAH_REPORT"], "a") as report:
            for step in range(1000 - rank):
                print(json.dumps({"metrics": {"loss": 1 / (step + 1)}, "step": step}), file=report)
            if rank == 0:
                odd = {"zero": 0, "diverged": float("nan"), "low": -float("inf"), "big": 10**30}
                print(json.dumps({"metrics": odd}), file=report)
            report.write(json.dumps({"result": {"rank": rank, "note": "NaN \\"stays\\""}}))
        """,
    )
    howdah("run", "-n", 2, "--name", "wörk", "work.py")
    run = howdah.show()
    assert (run["format"], run["name"], run["engine"], run["attempts"]) == (1, "wörk", "local", 1)
    assert run["metrics"] == {
        "loss": 0.001,
        "zero": 0,
        "diverged": "NaN",
        "low": "-Infinity",
        "big": 1e30,
    }
    assert run["results"] == {f"worker-{i}": {"rank": i, "note": 'NaN "stays"'} for i in range(2)}
    idle, busy = run["tasks"]
    assert busy["metrics"] == {"loss": 1 / 999}
    assert idle["peak_memory_bytes"] < 100 << 20 < busy["peak_memory_bytes"] < 200 << 20
    assert busy["cpu_ms"] >= 490
    text = howdah("show").stdout
    assert all(part in text for part in ["PEAK MEMORY", "CPU TIME", "0.001", '"rank": 1'])


def test_metrics_and_usage_show_while_the_run_goes_on(howdah):
    script = """printf '{"metrics": ' >>$HOWDAH_REPORT; sleep 1.2
        echo '{"loss": 2}}' >>$HOWDAH_REPORT; sleep 600"""
    howdah("run", "--detach", *sh(script))
    run = wait_for(lambda: (run := howdah.show())["metrics"] and run)
    assert (run["status"], run["metrics"]) == ("running", {"loss": 2})
    assert run["tasks"][0]["status"] == "running" and run["tasks"][0]["peak_memory_bytes"] > 0


def test_a_bad_report_is_named_once_and_the_rest_count(howdah):
    good = '{"metrics": {"%s": 1}}\r\n'
    lines = good % "a" + "\n{'python': True}\n[1]\n" + "x" * 3_000_000 + "\n" + good % "b"
    (howdah.cwd / "lines").write_text(lines)
    done = howdah("run", *sh("cat lines >>$HOWDAH_REPORT"))
    assert (
        done.stderr.count("HOWDAH_REPORT") == 1 and "worker-0: HOWDAH_REPORT, line 3" in done.stderr
    )
    assert howdah.show()["metrics"] == {"a": 1, "b": 1}


def test_a_record_is_plain_private_files(howdah):
    printed = howdah.json("run", "echo", "hello")
    assert printed == howdah.show()
    folder = Path(printed["dir"])
    assert folder == howdah.store / "runs" / printed["id"]
    for name in ("job.json", "run.json", "lease.json"):
        assert json.loads((folder / name).read_text())["format"] == 1
    for path in (howdah.store, folder):
        assert stat.S_IMODE(path.stat().st_mode) == 0o700


def test_the_default_store_is_under_xdg_data_home(howdah):
    env = {"HOWDAH_STORE": None, "XDG_DATA_HOME": howdah.cwd}
    assert howdah.json("run", "true", env=env)["dir"].startswith(f"{howdah.cwd}/howdah/runs/")


def test_runs_are_listed_newest_first_and_found_by_prefix(howdah):
    assert howdah.json("ls") == []
    assert "has no runs" in howdah("show", status=2).stderr
    first = howdah.json("run", "--name", "one\x1b[2J", "true")["id"]
    second = howdah.json("run", "false", status=1)["id"]
    assert [run["id"] for run in howdah.json("ls")] == [second, first]
    _, newest, oldest = howdah("ls").stdout.splitlines()
    assert "failed" in newest and "exited with status 1" in newest and "\x1b" not in oldest
    assert howdah.show(first[:-2])["id"] == first
    assert "could mean" in howdah("show", first[:3], status=2).stderr
    assert 'has no run "../x"' in howdah("show", "../x", status=2).stderr


def test_a_damaged_record_hides_no_other_and_can_be_removed(howdah):
    good, bad = (howdah.json("run", "true") for _ in range(2))
    Path(bad["dir"], "run.json").write_text("{")
    listed = howdah("ls")
    assert good["id"] in listed.stdout and f"skipping {bad['id']}" in listed.stderr
    assert "--force" in howdah("rm", bad["id"], status=125).stderr
    howdah("rm", "--force", bad["id"])
    assert howdah.show()["id"] == good["id"]


def test_a_detached_run_outlives_its_client_and_can_be_attached(howdah):
    script = "echo one; until [ -e go ]; do sleep 0.01; done; echo two; exit 5"
    run = howdah("run", "--detach", *sh(script)).stdout.strip()
    watcher = howdah.start("attach", run)
    read_lines(watcher, 1)
    watcher.send_signal(signal.SIGINT)
    watcher.wait()
    watcher = howdah.start("attach", run)
    assert read_lines(watcher, 1) == ["[worker-0] one\n"]
    howdah.write("go", "")
    output, report = watcher.communicate()
    assert (output, watcher.returncode) == ("[worker-0] two\n", 5)
    assert "cause: worker-0 exited with status 5" in report


def test_stop_waits_until_nothing_is_left(howdah):
    script = "trap 'sleep 0.3; echo saved; exit' TERM; (: >up; exec sleep 600) & wait"
    run = howdah.json("run", "--detach", *sh(script))["id"]
    wait_for((howdah.cwd / "up").exists)
    assert howdah.json("stop", run)["status"] == "stopped"
    assert not howdah.processes(other_than="howdah-coord")
    assert howdah("logs").stdout == "[worker-0] saved\n"
    assert "had already ended" in howdah("stop", run).stderr


def test_stop_reaches_an_attached_run_and_force_skips_the_grace(howdah):
    run = howdah.start("run", "--grace", "10m", *sh("trap '' TERM; echo up; sleep 600"))
    read_lines(run, 1)
    howdah("stop", "last", "--force")
    assert run.wait(60) == 130
    assert "stopped by `howdah stop`" in run.stderr.read()


def test_a_detached_run_whose_coordinator_died_is_lost(howdah):
    howdah("run", "--detach", *sh("echo up; sleep 600"))
    watcher = howdah.start("attach")
    read_lines(watcher, 1)
    the(howdah, "howdah-coord").kill()
    assert watcher.wait(60) == 125
    run = howdah.show()
    assert (run["status"], run["cause"]["kind"]) == ("lost", "lost")
    assert json.loads(Path(run["dir"], "run.json").read_text())["status"] == "lost"
    wait_for(lambda: not howdah.processes())


def test_a_run_on_another_machine_is_lost_once_its_lease_expires(howdah):
    howdah("run", "--detach", "sleep", 600)
    run = wait_for(lambda: (run := howdah.show())["status"] == "running" and run)
    copy = howdah.cwd / "elsewhere"
    shutil.copytree(howdah.store, copy, ignore=shutil.ignore_patterns("*.tmp"))
    path = copy / "runs" / run["id"] / "lease.json"
    lease = json.loads(path.read_text())
    lease["handle"] |= {"host": "other", "boot": "other"}
    for expires_ms, status in [(lease["expires_ms"], "running"), (1, "lost")]:
        path.write_text(json.dumps(lease | {"expires_ms": expires_ms}))
        assert howdah.json("show", "--store", copy)["status"] == status


def test_rerun_repeats_the_job_from_anywhere_with_overrides(howdah):
    howdah("run", "-n", 2, "-e", "A=1", *sh("echo $A $WORLD_SIZE $PWD"))
    again = howdah("rerun", "last", "-n", 3, cwd="/")
    assert lines_by_tag(again.stdout)["worker-2"] == [f"1 3 {howdah.cwd}"]
    assert len(howdah.json("ls")) == 2


def test_only_resume_uses_the_checkpoints_again(howdah):
    count = sh("cd $HOWDAH_CHECKPOINT_DIR; : >$HOWDAH_RUN_ID; ls | wc -l")
    first = howdah.json("run", *count)["id"]
    assert howdah("rerun", "last", "--resume").stdout == "[worker-0] 2\n"
    assert howdah("rerun", "last", "--resume").stdout == "[worker-0] 3\n"
    assert howdah("rerun", "last").stdout == "[worker-0] 1\n"
    assert "holds the checkpoints of" in howdah("rm", first, status=2).stderr
    assert "holds the checkpoints of" in howdah("rm", first, "--store", "../store", status=2).stderr


def test_secrets_stay_out_of_the_record_and_come_from_the_caller(howdah):
    check = sh("echo $HF_TOKEN $DB | wc -c")
    flags = ["-e", "HF_TOKEN=hunter2", "-e", "DB=db://me:hunter2@host"]
    assert "hunter2" not in howdah("run", "--dry-run", *flags, *check).stdout
    assert howdah("run", *flags, *check, env={"INHERITED": "hunter2"}).stdout == "[worker-0] 29\n"
    assert not [p for p in howdah.store.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]
    refused = howdah("rerun", "last", env={"HF_TOKEN": None}, status=2)
    assert "not set: HF_TOKEN, DB" in refused.stderr
    assert howdah("rerun", "last", "-e", "DB=b", env={"HF_TOKEN": "a"}).stdout == "[worker-0] 4\n"


def test_outputs_are_saved_also_after_a_failure(howdah):
    script = """[ $RANK = 0 ] || exec sleep 600
        mkdir -p out/deep; echo w >out/deep/m; echo l >'a b'; exit 1"""
    flags = ["--output", "out", "--output", "a b", "--output", "absent"]
    done = howdah("run", "-n", 2, *flags, *sh(script), status=1)
    outputs = Path(howdah.show()["dir"], "outputs")
    saved = {str(p.relative_to(outputs)): p.read_text() for p in outputs.rglob("*") if p.is_file()}
    assert saved == {"out/deep/m": "w\n", "a b": "l\n"}
    assert done.stderr.count("an output was not saved") == 1 and "absent" in done.stderr


def test_rm_takes_all_or_none_and_spares_a_running_run(howdah):
    ended = howdah.json("run", "true")["id"]
    going = howdah("run", "--detach", "sleep", 600).stdout.strip()
    assert "still going" in howdah("rm", ended, going, status=2).stderr
    assert len(howdah.json("ls")) == 2
    assert howdah.json("rm", "--force", ended, going) == {"removed": [ended, going]}
    wait_for(lambda: not howdah.processes())
    assert not list((howdah.store / "runs").iterdir())


def test_outputs_are_saved_after_a_forced_stop_and_missed_aloud(howdah):
    run = howdah.start("run", "--output", "m", *sh("echo 1 >m; echo up; sleep 600"))
    read_lines(run, 1)
    assert Path(howdah.json("stop", "last", "--force")["dir"], "outputs", "m").read_text() == "1\n"
    done = howdah("run", "--output", "m", *sh("kill -9 $PPID; sleep 600"), status=125)
    assert "an output was not saved: m may have been on a slot that was lost" in done.stderr


def test_space_for_the_last_words_is_set_aside_and_given_back(howdah):
    howdah("run", "--detach", "sleep", 600)
    reserve = Path(howdah.show()["dir"], ".reserve")
    wait_for(lambda: reserve.exists() and reserve.stat().st_size >= 128 << 10)
    howdah("stop", "last")
    assert not reserve.exists()


def test_a_result_too_deep_to_read_back_is_refused(howdah):
    howdah.write("deep", '{"result": ' + "[" * 2047 + "]" * 2047 + "}\n")
    assert "nested more than 100 deep" in howdah("run", *sh("cat deep >$HOWDAH_REPORT")).stderr
    assert howdah.show()["results"] == {}


def test_a_suggested_command_names_a_store_that_is_not_the_usual_one(howdah):
    error = howdah("run", "--store", "other store", *sh("echo word; false"), status=1).stderr
    (command,) = (shlex.split(line) for line in error.splitlines() if "howdah logs" in line)
    assert "word" in howdah(*command[1:]).stdout


def test_any_name_of_a_parameter_can_be_rerun(howdah):
    howdah("run", "--param", "<<=1", "true")
    assert howdah.json("rerun", "last")["params"] == {"<<": 1}
