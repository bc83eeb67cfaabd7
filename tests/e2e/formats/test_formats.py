"""What a release stored. The files beside this one are never changed or made again."""

import shutil
import subprocess
from pathlib import Path

import pytest

RUN, SWEEP = "20261230-021056-152x4n", "20261230-021056-4839mj"
ENVIRONMENT = "sha256:2e11ac1afe60d8813a3d89209320530d756c8910e96bcfb39ab979a82c280b80"


@pytest.fixture
def stored(howdah):
    shutil.copytree(Path(__file__).with_name("1"), howdah.store)


def test_a_run_of_format_1_opens_whole(howdah, stored):
    run = howdah.show(RUN)
    assert (run["name"], run["status"], run["attempts"]) == ("fixture", "succeeded", 2)
    assert (run["params"], run["metrics"]) == ({"lr": 0.1}, {"loss": 0.25})
    assert run["results"] == {"worker-0": {"best": 7}, "worker-1": {"best": 7}}
    assert run["restarts"][0]["message"] == "worker-1 exited with status 3"
    logs = howdah("logs", RUN)
    assert logs.stdout.splitlines() == [
        f"[worker-{rank}] rank {rank}, attempt {attempt}, activated yes"
        for attempt in (0, 1)
        for rank in (1, 0)
    ]
    assert "[worker-1] bad batch" in logs.stderr
    assert [one["id"] for one in howdah.json("ls", "--where", "lr=0.1")] == [RUN]


def test_it_runs_again_with_its_code_and_environment(howdah, stored):
    howdah("rerun", RUN, "--workdir", howdah.cwd)
    again = howdah.show()
    assert again["id"] != RUN and again["attempts"] == 2
    assert Path(again["dir"], "outputs/model").read_text() == "hello\n"


def test_a_sweep_of_format_1_resumes_without_repeating(howdah, stored):
    done = howdah("sweep", "--resume", SWEEP, "--workdir", howdah.cwd)
    assert "best         trial 0, with loss=1" in done.stdout
    assert not list(Path(howdah.show()["dir"]).glob("reports/*"))


def test_an_environment_of_format_1_unpacks_anywhere(howdah, stored, tmp_path):
    howdah("unpack", ENVIRONMENT, target := tmp_path / "env")
    assert subprocess.check_output([target / "bin/hello"], text=True) == f"hello from {target}\n"
