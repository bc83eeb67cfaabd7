"""The faults of bench/faults, in real jobs of DDP, Hugging Face's Trainer and Lightning."""

import runpy

import pytest
from support import ROOT, tools

pytestmark = [pytest.mark.micromamba("PyTorch"), pytest.mark.unsanitized]
FAULTS = runpy.run_path(str(ROOT / "bench/faults/suite.py"))["FAULTS"]
IN_CI = {"raise-barrier"}
HINTS = {"full-disk": "a disk is full", "full-shm": "/dev/shm"}


@pytest.mark.parametrize(
    "fault",
    [pytest.param(f, id=f.name, marks=[] if f.name in IN_CI else pytest.mark.full) for f in FAULTS],
)
def test_the_right_rank_and_reason_are_named(howdah, fault):
    words = ["-n", fault.ranks, "--grace", 2, "--python", tools("trainers") / "bin/python"]
    env = fault.variables | {"PYTHONDONTWRITEBYTECODE": 1}
    run = howdah.json("run", *words, fault.script, env=env, status=None, timeout=280)
    cause = run["cause"]
    assert (cause["task"], cause["kind"]) == (f"worker-{fault.rank}", fault.kind), cause
    assert fault.is_explained_by(
        "\n".join([cause["message"], *cause["lines"], cause["hint"] or ""])
    )
    assert HINTS.get(fault.name, "") in (cause["hint"] or "")
    assert not run["warnings"] and not howdah.processes()


def test_a_rank_whose_failure_is_still_being_reported_counts_where_it_gave_up(howdah):
    script = """
        import contextlib, os, resource, sys, time
        import torch.distributed as dist

        class SlowToReport(RuntimeError):
            is_slow = os.environ["RANK"] == "1"
            def __str__(self):  # which the hook is the first to call
                while self.is_slow and not os.stat(os.environ["HOWDAH_STACK"]).st_size:
                    time.sleep(0.01)
                time.sleep(0.2 if self.is_slow else 0)
                self.is_slow = False
                return "[gloo/transport/tcp/pair.cc:547] Connection closed by peer"

        def leave_early():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            print("gloo::EnforceNotMet: op.preamble.length <= op.nbytes. 4 vs 2", file=sys.stderr)
            os.abort()

        dist.init_process_group("gloo")
        with contextlib.suppress(RuntimeError):
            dist.barrier()
            if dist.get_rank() == 0:
                leave_early()
            dist.barrier()  # until rank 0 is gone
        raise SlowToReport
    """
    words = ["-n", 3, "--python", tools("torch") / "bin/python", howdah.write("train.py", script)]
    cause = howdah.json("run", *words, status=None)["cause"]
    assert (cause["task"], cause["kind"]) == ("worker-0", "mismatch")
    assert "leave_early" in cause["message"]


@pytest.mark.parametrize(
    "joins, warnings", [(False, 1), pytest.param(True, 0, marks=pytest.mark.full)]
)
def test_workers_that_train_without_a_group_get_a_warning(howdah, joins, warnings):
    script = f"""
        import os
        if os.environ["RANK"] == "0" or {joins}:
            import torch
            optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), 0.1)
            optimizer.step()
            if {joins}:
                torch.distributed.init_process_group("gloo")
            for _ in range(60):
                optimizer.step()
    """
    words = ["-n", 2, "--python", tools("torch") / "bin/python", howdah.write("train.py", script)]
    found = howdah.json("run", *words)["warnings"]
    assert ["init_process_group" in one for one in found] == [True] * warnings


@pytest.mark.full
@pytest.mark.parametrize("raises", [True, False])
def test_a_barrier_after_a_raise_is_named_before_the_timeout_but_a_handler_may_wait(howdah, raises):
    script = f"""
        import time, torch
        import torch.distributed as dist

        dist.init_process_group("gloo")  # whose timeout is half an hour
        try:
            if {raises} and dist.get_rank() == 1:
                raise ValueError("label 12 is out of range")
            if {raises}:
                dist.all_reduce(torch.ones(4))
            try:
                open("last.pt")
            except FileNotFoundError:
                time.sleep(0 if dist.get_rank() else 13)
                dist.all_reduce(torch.ones(4))
        finally:
            dist.barrier()
        dist.destroy_process_group()
    """
    words = ["-n", 2, "--python", tools("torch") / "bin/python", howdah.write("train.py", script)]
    cause = howdah.json("run", *words, status=int(raises))["cause"]
    if raises:
        assert (cause["task"], cause["kind"]) == ("worker-1", "mismatch")
        assert (
            "raised ValueError: label 12 is out of range, and then entered barrier"
            in cause["message"]
        )
