"""Tasks, services and sidecars."""

import json
import os
from pathlib import Path

from gangs import lines_by_tag, statuses


def write_job(howdah, **roles):
    for role in roles.values():
        role["command"] = ["sh", "-c", role["command"]]
    howdah.write("job.json", json.dumps({"roles": roles}))


def test_a_service_is_stopped_when_the_tasks_finish(howdah):
    write_job(
        howdah,
        worker={
            "instances": 2,
            "command": "until [ -e up ]; do sleep 0.01; done; echo $WORLD_SIZE",
        },
        store={
            "kind": "service",
            "command": "echo ${RANK:-none} $HOWDAH_CLUSTER; : >up; sleep 600",
        },
    )
    lines = lines_by_tag(howdah("run", "-f", "job.json").stdout)
    assert lines["worker-1"] == ["2"]
    rank, cluster = lines["store-0"][0].split()
    assert rank == "none" and json.loads(cluster).keys() == {"worker", "store"}
    assert statuses(howdah.show()) == {
        "worker-0": "succeeded",
        "worker-1": "succeeded",
        "store-0": "stopped",
    }
    assert not howdah.processes()


def test_a_failing_service_fails_the_attempt(howdah):
    write_job(
        howdah,
        worker={"instances": 2, "command": ": >up.$HOWDAH_INDEX; cat from-ps"},
        ps={"command": "until [ -e up.0 ] && [ -e up.1 ]; do sleep 0.01; done; exit 1"},
    )
    os.mkfifo(howdah.cwd / "from-ps")
    assert "cause: ps-0 exited with status 1" in howdah("run", "-f", "job.json", status=1).stderr


def test_a_sidecar_cannot_fail_the_run(howdah):
    write_job(
        howdah,
        worker={"command": "echo $HOWDAH_CLUSTER; until [ -e failing ]; do sleep 0.01; done"},
        watcher={"kind": "sidecar", "command": ": >failing; exit 9"},
    )
    done = howdah("run", "-f", "job.json", "--linger", "1m")
    assert "watcher" not in done.stdout
    assert "the sidecar watcher-0 failed with status 9" in done.stderr
    assert statuses(howdah.show()) == {"worker-0": "succeeded", "watcher-0": "failed"}


def test_a_sidecar_may_finish_after_the_tasks(howdah):
    write_job(howdah, chief={"command": "true"}, evaluator={"command": "sleep 0.5; echo scored"})
    assert howdah("run", "-f", "job.json", "--linger", "10m").stdout == "[evaluator-0] scored\n"


def test_a_sidecar_that_waits_for_ever_is_stopped_and_the_run_succeeds(howdah):
    write_job(howdah, chief={"command": "true"}, evaluator={"command": "sleep 600", "linger": 0.2})
    assert "stopping the sidecar evaluator-0, 200ms after" in howdah("run", "-f", "job.json").stderr
    assert statuses(howdah.show())["evaluator-0"] == "stopped"
    assert not howdah.processes()


def test_flags_and_a_program_override_the_file_for_the_workers(howdah):
    write_job(
        howdah, worker={"instances": 5, "command": "echo file"}, chief={"command": "echo $RANK"}
    )
    lines = lines_by_tag(howdah("run", "-f", "job.json", "-n", 2, "echo", "flag").stdout)
    assert lines == {"chief-0": ["0"], "worker-0": ["flag"], "worker-1": ["flag"]}


def test_a_program_is_found_beside_its_job_file(howdah):
    howdah.write("project/train.py", "import os; print(os.getcwd())")
    howdah.write("project/job.yaml", "command: train.py")
    assert howdah("run", "-f", "project/job.yaml").stdout == f"[worker-0] {howdah.cwd}\n"
    howdah.write("project/job.yaml", "command: train.py\nworkdir: .")
    assert howdah("run", "-f", "project/job.yaml").stdout == f"[worker-0] {howdah.cwd}/project\n"


def test_a_sidecar_that_cannot_start_says_why(howdah):
    howdah.write("watch", "#!/no/such/shell").chmod(0o755)
    howdah.write("job.yaml", "roles: {worker: {command: sleep 0.3}, evaluator: {command: ./watch}}")
    assert "the sidecar evaluator-0 could not start" in howdah("run", "-f", "job.yaml").stderr


def test_the_first_tasks_outputs_are_the_runs_whichever_role_comes_first(howdah):
    write_job(howdah, ps={"command": "sleep 600"}, worker={"command": "echo weights >model"})
    done = howdah("run", "-f", "job.json", "--file", "job.json", "--output", "model")
    assert "not saved" not in done.stderr
    assert Path(howdah.show()["dir"], "outputs/model").read_text() == "weights\n"


def test_a_rerun_says_which_role_a_size_is_for(howdah):
    write_job(howdah, worker={"command": "true"}, evaluator={"command": "true"})
    howdah("run", "-f", "job.json", "--memory", "1g")
    assert "--memory is for the role worker" in howdah("rerun", "last", "--memory", "2g").stderr
