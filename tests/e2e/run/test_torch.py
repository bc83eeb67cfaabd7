"""Real DDP over Gloo."""

import os
import signal
import subprocess

import pytest
from support import ROOT, tools, wait_for

pytestmark = [pytest.mark.micromamba("PyTorch"), pytest.mark.unsanitized]
EXAMPLE = ROOT / "examples" / "torch_ddp.py"


@pytest.fixture(scope="module")
def python():
    return tools("torch") / "bin" / "python"


def weights(run):
    """The digest on which both ranks agree."""
    first, second = (result["weights_sha256"] for result in run["results"].values())
    assert first == second
    return first


def test_a_killed_job_resumes_and_ends_with_the_weights_of_an_undisturbed_one(howdah, python):
    job = ["-n", 2, "--cores", 1, "--python", python, "--restarts", 1, EXAMPLE]
    # Together, so that they must also find ports of their own.
    undisturbed = howdah("run", "--detach", *job).stdout.strip()
    disturbed = howdah.start("run", "--json", *job, "--pause", 0.02)
    while "step 100" not in (line := disturbed.stderr.readline()):
        assert line
    pids = wait_for(lambda: howdah.show()["tasks"][1]["pids"])
    os.kill(pids[0], signal.SIGKILL)
    assert "resuming after step" in disturbed.communicate(timeout=200)[1]
    assert disturbed.returncode == 0

    resumed, reference = howdah.show(), howdah.json("attach", undisturbed)
    assert [cause["message"] for cause in resumed["restarts"]] == ["worker-1 was killed by SIGKILL"]
    assert (resumed["attempts"], reference["attempts"]) == (2, 1)
    assert weights(resumed) == weights(reference)
    assert resumed["metrics"]["accuracy"] > 0.95


def test_a_script_gives_the_same_weights_as_under_torchrun(howdah, python):
    launcher = [python, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    theirs = subprocess.check_output(
        [*launcher, *loopback, EXAMPLE, "--steps=30"],
        cwd=howdah.cwd,
        env=howdah.env | {"GLOO_SOCKET_IFNAME": "lo"},
        text=True,
    )
    howdah("run", "--procs", 2, "--cores", 2, "--python", python, EXAMPLE, "--steps=30")
    assert f"weights {weights(howdah.show())[:16]}" in theirs


def test_a_rank_that_raised_is_blamed_not_its_peers(howdah, python):
    howdah.write(
        "fail.py",
        """
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        rank = dist.get_rank()
        try:
            for step in range(10**6):
                assert (rank, step) != (1, 5), "bad batch"
                dist.all_reduce(torch.ones(4))
        finally:
            dist.destroy_process_group()
            time.sleep(3 if rank == 1 else 0)
        """,
    )
    done = howdah("run", "-n", 3, "--python", python, "fail.py", status=1)
    assert done.stderr.index("RuntimeError") < done.stderr.index("AssertionError: bad batch")
    assert howdah.show()["cause"]["message"] == "worker-1 raised AssertionError: bad batch"


def test_a_lost_master_port_costs_no_restart(howdah, python):
    howdah.write(
        "stolen.py",
        """
        import os, socket, torch.distributed as dist
        if os.environ["HOWDAH_ATTEMPT"] == "0":
            thief = socket.create_server(("", int(os.environ["MASTER_PORT"])))
        dist.init_process_group("gloo")
        """,
    )
    howdah("run", "--python", python, "stolen.py")
    assert [cause["kind"] for cause in howdah.show()["restarts"]] == ["port"]
