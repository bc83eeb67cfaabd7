"""Sweeps, as a user runs them. The search's own decisions are in tests/unit/search_test.c."""

import json
import signal
from pathlib import Path

import psutil
import pytest
from engines import on_every_engine
from gangs import events, lines_by_tag, sh, the
from support import ROOT, tools, wait_for

SAY = """say() { echo "{\\"metrics\\": {\\"loss\\": $1}, \\"step\\": ${2:-0}}" >>$HOWDAH_REPORT; }
"""


def script(text):
    """Has `say LOSS [STEP]`."""
    return sh(SAY + text)


def trials(howdah, run="last"):
    return howdah.show(run)["trials"]


def column(howdah, key):
    return [trial[key] for trial in trials(howdah)]


def until(path):
    return f"until [ -e {path} ]; do sleep 0.02; done"


def test_a_grid_ends_with_a_table_and_the_best_trial(howdah):
    body = 'echo {n} > $HOWDAH_LOGDIR/n; echo "$1" $HOWDAH_PARAMS; say $(({n} * {n}))'
    flags = ["--vary", "n=-1..1", "--vary", "word=a b; c", "--minimize", "loss", "--parallel", 2]
    result = howdah("sweep", *flags, *script(body), "sh", "{word}/{trial}")
    assert '[trial-2] a b; c/2 {"n":1,"word":"a b; c"}' in result.stdout
    table = result.stdout[result.stdout.index("TRIAL") :].splitlines()
    assert [row.split()[:4] for row in table[:3]] == [
        ["TRIAL", "STATUS", "loss", "n"],
        ["1", "succeeded", "0", "0"],
        ["0", "succeeded", "1", "-1"],
    ]
    run = howdah.show()
    best = run["sweep"]["best"]
    assert (best["params"], run["metrics"]) == ({"n": 0, "word": "a b; c"}, {"loss": 0})
    assert Path(best["dir"], "n").read_text() == "0\n"
    assert f"dir          {best['dir']}" in table and "params       n=0 word=a b; c" in table
    assert list(lines_by_tag(howdah("logs", "last", "trial-1").stdout)) == ["trial-1"]
    assert "3 succeeded" in howdah("show").stdout


def test_a_trial_that_fails_has_its_cause_and_the_search_goes_on(howdah):
    body = """case {how} in
        exit) echo why >&2; exit 3;; nan) say 1; say NaN;; mute) ;; *) say 1;;
    esac"""
    flags = ["--vary", "how=exit,nan,mute,well", "--maximize", "loss", "--parallel", 2]
    howdah("sweep", *flags, *script(body))
    exited, nan, mute, well = column(howdah, "cause")
    assert (exited["process"], exited["exit_status"], exited["lines"]) == ("trial-0", 3, ["why"])
    assert "loss = NaN" in nan["message"] and "HOWDAH_REPORT" in mute["hint"]
    assert (well, howdah.show()["sweep"]["best"]["trial"]) == (None, 3)


def test_each_trial_has_its_own_timeout(howdah):
    howdah("sweep", "--trials", 2, "--trial-timeout", "50ms", "sleep", 600, status=124)
    assert [cause["hint"] for cause in column(howdah, "cause")] == ["raise --trial-timeout"] * 2


def test_a_sweep_fails_if_all_trials_do_and_each_has_its_restarts(howdah):
    body = "echo $HOWDAH_ATTEMPT; exit 4"
    result = howdah("sweep", "--trials", 2, "--restarts", 1, *sh(body), status=4)
    assert "no trial succeeded; the first to fail: trial-0.retry-1 exited" in result.stderr
    assert "[trial-1] 0\n[trial-1.retry-1] 1\n" in result.stdout
    assert column(howdah, "attempts") == [2, 2]


def test_trials_run_side_by_side_up_to_the_limit_and_leave_nothing(howdah):
    body = f"""
        touch {{trial}}; [ {{trial}} -lt 3 ] && {until("0 -a -e 1 -a -e 2")}
        setsid sleep 600 >/dev/null 2>&1 &
        echo $! > pid{{trial}}
        [ {{trial}} != 0 ] || {{ {until("pid6")}; while kill -0 $(cat pid1); do sleep 0.02; done; }}
    """
    howdah("sweep", "--trials", 7, "--parallel", 3, *sh(body))
    spans = [(trial["started_ms"], trial["ended_ms"]) for trial in trials(howdah)]
    assert max(sum(a <= start < b for a, b in spans) for start, _ in spans) == 3
    assert column(howdah, "status") == ["succeeded"] * 7
    assert not howdah.processes()


def test_halving_stops_the_worse_trials(howdah):
    # Only a trial that is pruned ends from here. Its value at the rung is not its last.
    body = "say {x} 2; say 0 3; [ {x} -lt 7 ] || exec sleep 600"
    flags = ["--vary", "x=5,6,9,1,8", "--minimize", "loss", "--halve-after", 2]
    howdah("sweep", *flags, *script(body))
    assert column(howdah, "status") == ["succeeded", "succeeded", "pruned", "succeeded", "pruned"]
    assert column(howdah, "rungs") == [[5], [6], [9], [1], [8]]


def test_a_trial_raises_while_halving_has_too_little_data(howdah):
    howdah.write("bad.py", "raise KeyError('mine')")
    body = "[ {x} != 0 ] || exec python bad.py; say {x} 2; [ {x} -lt 7 ] || exec sleep 600"
    flags = ["--vary", "x=5,0,6,9", "--minimize", "loss", "--halve-after", 2]
    done = howdah("sweep", *flags, *script(body))
    # 6 is worse than 5, but only two have reached the rung by then.
    assert column(howdah, "status") == ["succeeded", "failed", "succeeded", "pruned"]
    assert column(howdah, "cause")[1]["kind"] == "exception"
    assert "2 succeeded, 1 pruned, 1 failed" in done.stdout


def test_a_version_is_not_silently_taken_for_a_number(howdah):
    def sweep(values, **options):
        return howdah("sweep", "--vary", f"v={values}", "echo", "{v}", **options)

    assert "3.1 and 3.10 are the same number" in sweep("3.1,3.10", status=2).stderr
    assert "3.10 is read as the number 3.1" in sweep("3.9,3.10").stderr
    assert "is read as" not in sweep("0.10,1.0,2.5e-10").stderr
    assert "[trial-0] 3.10" in sweep('["3.10"]').stdout


@on_every_engine
def test_trials_are_gangs_in_the_slots_of_one_run(howdah, engine):
    body = """
        echo $RANK/$WORLD_SIZE $MASTER_PORT $PPID
        [ {x}$RANK = 21 ] && { echo broke >&2; exit 9; }
        [ {x} = 2 ] && exec sleep 600
        echo {x} > $HOWDAH_LOGDIR/x$RANK; say {x}
    """
    lanes = 2 if engine.name in ("local", "yarn") else 1  # the other clusters have few cores
    flags = ["--vary", "x=1..6", "--maximize", "loss", "-n", 2, "--parallel", lanes]
    small = ["--memory", "256m"] if engine.name == "yarn" else []
    result = howdah("sweep", *engine.flags(), *small, *flags, *script(body), timeout=280)
    said = lines_by_tag(result.stdout[: result.stdout.index("\nTRIAL")])
    for trial in (0, 2, 3, 4, 5):
        first, second = (said[f"trial-{trial}.worker-{i}"][0].split() for i in (0, 1))
        assert ({first[0], second[0]}, first[1]) == ({"0/2", "1/2"}, second[1])
    assert len({lines[0].split()[2] for lines in said.values()}) <= 2 * lanes  # the agents
    run = howdah.show()
    assert (run["attempts"], len(run["tasks"]), run["sweep"]["succeeded"]) == (1, 2 * lanes, 5)
    assert run["trials"][1]["cause"]["lines"][-1] == "broke"
    assert howdah("fs", "cat", run["sweep"]["best"]["dir"] + "/x1").stdout == "6\n"


def test_each_trial_has_its_own_barrier_and_the_true_cause(howdah):
    howdah.write(
        "train.py",
        """
        import howdah, os, time
        trial, rank = os.environ["HOWDAH_TRIAL"], howdah.context().rank
        if rank == 0:
            howdah.kv.set("trial", trial)
        howdah.barrier()
        assert howdah.kv.wait("trial") == trial
        if (trial, rank) == ("1", 1):
            raise KeyError("mine")
        howdah.barrier()
        """,
    )
    env = {"PYTHONPATH": ROOT / "python"}
    howdah("sweep", "--trials", 3, "--parallel", 2, "--procs", 2, "train.py", env=env)
    assert column(howdah, "status") == ["succeeded", "failed", "succeeded"]
    cause = trials(howdah)[1]["cause"]
    assert (cause["process"], cause["kind"]) == ("trial-1.1", "exception")


def test_services_and_sidecars_come_and_go_with_each_trial(howdah):
    job = {
        "trials": 3,
        "parallel": 2,
        "roles": {
            "worker": {"command": ["sh", "-c", until("ps{trial}")]},
            "ps": {"command": ["sh", "-c", "touch ps{trial}; exec sleep 600"]},
            "evaluator": {"command": "sleep 600", "linger": "10ms"},
        },
    }
    howdah("sweep", "-f", "-", input=json.dumps(job))
    assert column(howdah, "status") == ["succeeded"] * 3
    assert not howdah.processes()


SUMS = {
    "torch": """
import torch, torch.distributed as d
d.init_process_group("gloo")
d.all_reduce(total := torch.tensor([x]))
d.barrier()
d.destroy_process_group()""",
    "xgboost": """
import numpy, xgboost.collective as c
uri, port, task = (os.environ[f"DMLC_{key}"] for key in ("TRACKER_URI", "TRACKER_PORT", "TASK_ID"))
with c.CommunicatorContext(dmlc_tracker_uri=uri, dmlc_tracker_port=int(port), dmlc_task_id=task):
    total = c.allreduce(numpy.array([x]), c.Op.SUM)""",
    "mpi": """
from mpi4py import MPI
total = [MPI.COMM_WORLD.allreduce(x)]""",
}


@pytest.mark.full
@pytest.mark.parametrize(
    ("framework", "environment"),
    [
        pytest.param("torch", "torch", marks=pytest.mark.micromamba("PyTorch")),
        ("xgboost", "xgboost"),
        pytest.param("mpi", "mpi4py-openmpi5", marks=pytest.mark.micromamba("MPI")),
    ],
)
def test_real_frameworks_work_in_trials_side_by_side(howdah, framework, environment):
    howdah.write(
        "train.py",
        f"import json, os, sys\nx = float(sys.argv[1]){SUMS[framework]}\n"
        "with open(os.environ['HOWDAH_REPORT'], 'a') as file:\n"
        "    print(json.dumps({'result': float(total[0])}), file=file)",
    )
    flags = ["--framework", framework, "--python", tools(environment) / "bin/python", "-n", 2]
    search = ["--vary", "x=1..3", "--parallel", 2, "--maximize", "result"]
    howdah("sweep", *flags, *search, "train.py", "{x}", timeout=280)
    assert column(howdah, "value") == [2, 4, 6]


@on_every_engine
def test_an_interrupted_sweep_resumes_without_repeating_a_trial(howdah, engine, tmp_path):
    log, gate = tmp_path / "ran", tmp_path / "gate"
    body = f"echo {{trial}} >> {log}; [ {{trial}} != 5 ] || {until(gate)}; say {{x}}"
    search = ["--vary", "x=0.0..1", "--minimize", "loss", "--method", "evolution"]
    words = [*engine.flags(), *search, "--population", 4, "--generations", 2]
    client = howdah.start("sweep", *words, *script(body))
    wait_for(lambda: log.exists() and "5" in log.read_text(), 200)
    assert "still going" in howdah("sweep", "--resume", "last", status=2).stderr
    client.send_signal(signal.SIGINT)
    stdout, stderr = client.communicate(timeout=120)
    first = howdah.show()
    assert (client.returncode, first["trials"][5]["status"]) == (130, "stopped")
    assert "5 succeeded, 7 not finished" in stdout and f"--resume {first['id']}" in stderr
    assert "`seed` differs" in howdah("sweep", "--resume", "last", "--seed", 10**7, status=2).stderr
    gate.touch()
    howdah("sweep", "--resume", "last", "--parallel", 2, timeout=280)
    assert sorted(map(int, log.read_text().split())) == sorted([*range(12), 5])
    second = howdah.show()
    assert second["trials"][:5] == first["trials"][:5]
    for key in ("params", "checkpoint_dir"):
        assert second["trials"][5][key] == first["trials"][5][key]
    if not engine.cluster:
        howdah("sweep", *words, "--seed", first["sweep"]["seed"], *script(body))
        assert column(howdah, "params") == [trial["params"] for trial in second["trials"]]


def test_a_sweep_whose_coordinator_was_killed_resumes_with_a_new_command(howdah):
    flags = ["--vary", "x=1..3", "--minimize", "loss"]
    howdah("sweep", "-d", *flags, *script("say {x}; [ {x} = 1 ] || exec sleep 600"))
    wait_for(lambda: howdah.processes("sleep"))
    the(howdah, "howdah-coord").kill()
    wait_for(lambda: not howdah.processes())
    howdah("sweep", "--resume", "last", *flags, *script("say 1{x}"))
    assert column(howdah, "value") == [1, 12, 13]


@on_every_engine
def test_a_lost_slot_is_replaced_and_a_trial_that_keeps_losing_it_fails(howdah, engine):
    body = "case {x}$HOWDAH_ATTEMPT in 10 | 2?) kill -9 $PPID; sleep 600;; esac"
    flags = [*engine.flags(), "--env", "TEST_MARK", "--vary", "x=1..3"]
    howdah("sweep", *flags, *sh(body), timeout=280)
    assert column(howdah, "status") == ["succeeded", "failed", "succeeded"]
    assert trials(howdah)[1]["cause"]["message"].startswith("trial-1.retry-1 ")
    assert trials(howdah)[1]["cause"]["kind"] == "lost"
    assert not howdah.processes("sleep")


def test_a_successor_runs_only_the_trials_that_were_not_finished(howdah):
    howdah.program = howdah.program.parent / "tests" / "howdah-durable"
    body = "echo {trial} >> ran; [ {trial}$HOWDAH_ATTEMPT != 10 ] || exec sleep 600"
    howdah("sweep", "--on", "durable", "-d", "--trials", 3, *sh(body))
    wait_for(lambda: howdah.processes("sleep"))
    the(howdah, "howdah-coord").kill()
    howdah("attach")
    assert (howdah.cwd / "ran").read_text().split() == ["0", "1", "1", "2"]
    assert [event["grant"] for event in events(howdah) if event["event"] == "joined"] == [1, 1]


@pytest.mark.full
@pytest.mark.timeout(600)
def test_a_hundred_trials_on_yarn_are_one_application_that_outlives_its_master(
    howdah, yarn, tmp_path
):
    log = tmp_path / "ran"
    body = f"echo $CONTAINER_ID >> {log}; [ {{trial}}$HOWDAH_ATTEMPT != 500 ] || exec sleep 600"
    flags = ["--on", "yarn", "--memory", "256m", "--pyenv", "none", "--parallel", 2]
    run_id = howdah("sweep", "-d", *flags, "--trials", 100, *sh(body)).stdout.strip()
    wait_for(lambda: howdah.show().get("sweep", {}).get("finished") == 99, 200)
    processes = psutil.process_iter(["cmdline"])
    title = ["howdah-coord", run_id]
    (master,) = (p for p in processes if " ".join(p.info["cmdline"] or []).split() == title)
    master.kill()
    howdah("attach", timeout=280)
    containers = log.read_text().split()
    assert (len(containers), len(set(containers))) == (101, 2)
    assert column(howdah, "status") == ["succeeded"] * 100


def test_a_stalled_trial_fails_alone(howdah):
    flags = ["--trials", 2, "--stall-timeout", "2s", "--stall-startup", "2s", "--parallel", 2]
    body = "[ {trial} = 0 ] && { echo $$ > pid; exec sleep 600; }; " + until("pid")
    howdah("sweep", *flags, *sh(body + "; while kill -0 $(cat pid); do echo .; sleep 0.02; done"))
    stalled, other = trials(howdah)
    assert (stalled["cause"]["kind"], other["status"]) == ("stall", "succeeded")


def test_bad_usage_starts_nothing(howdah):
    assert "nothing to vary" in howdah("sweep", "true", status=2).stderr
    refused = howdah("sweep", "--vary", "lr=1..0", "true", status=2).stderr
    assert '--vary: "lr=1..0": the range is empty' in refused
    assert "has no {lr}" in howdah("sweep", "--dry-run", "--vary", "lr=1,2", "true").stderr
    assert not howdah.store.exists()
    howdah("run", "true")
    assert "not a sweep" in howdah("sweep", "--resume", "last", status=2).stderr
