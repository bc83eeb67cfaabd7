"""`howdah torchrun`, with plain scripts for the wiring, and beside the real torchrun."""

import re
import subprocess

import pytest
from support import ROOT, tools
from torchruns import EXAMPLE, SHOW, digests, places, seen, with_torch


def test_flags_are_spelled_as_torchrun_allows(howdah):
    howdah.write("show.py", SHOW)
    for words, env in [
        (["--standalone", "--nnodes=1:1", "--nproc_per_node", "2", "show.py"], {}),
        (["--nproc=2", "--rdzv_endpoint=localhost:0", "--rdzv-backend", "c10d", "-m", "show"], {}),
        (["--no_python", "python", "show.py"], {"PET_NPROC_PER_NODE": 2, "PET_MODULE": 0}),
        (["--nproc-per-node=cpu", "--cores=2", "--run-path", "--no-python", "show.py"], {}),
    ]:
        output = howdah("torchrun", *words, "--nnodes", "-m", env=env).stdout
        assert places(output) == ["0 2 0 2 0 1", "1 2 1 2 0 1"]
        assert seen(output)[1]["ARGV"] == ["--nnodes", "-m"]


@pytest.mark.parametrize(
    "words",
    [
        "--nnodes=1:4",
        "--nnodes=two",
        "--node-rank=1",
        "--nproc-per-node=xpu",
        "--nproc-per-node=gpu",
        "--rdzv-backend=etcd",
        "--rdzv-conf=read_timeout=5",
        "--rdzv-endpoint=localhost:http",
        "--master-port=1 --rdzv-endpoint=localhost:2",
        "--master-addr=127.0.0.1 --on=local",
        "--standalone --nnodes=2",
        "--detach --nnodes=2",
        "--secret-file=absent --nnodes=2",
        "--secret-file=/dev/null --nnodes=2",
        "--secret-file=secret --on=local",
        "--start-method=fork",
        "--event-log-handler=console",
        "--logs-specs=mine",
        "--numa-binding=node",
        "--duplicate-stdout-filters=loss",
        "--duplicate-stderr-filters=loss",
        "--signals-to-handle=SIGTERM,SIGUSR1",
        "--monitor-interval=often",
        "--redirects=4",
        "--tee=0:1,2",
        "--local-ranks-filter=first",
        "--log-dir=/dev/null",
        "--module --no-python",
        "--max-restarts=-1",
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(howdah, words):
    done = howdah("torchrun", *words.split(), "x.py", status=2, env={"CUDA_VISIBLE_DEVICES": ""})
    assert re.match(r"[\w-]+", words)[0] in done.stderr.splitlines()[0]
    assert not howdah.store.exists()


def test_one_node_uses_a_given_port_unless_that_is_only_a_rendezvous(howdah):
    howdah.write("show.py", SHOW)

    def master(*flags):
        return places(howdah("torchrun", *flags, "show.py").stdout, ["MASTER_ADDR", "MASTER_PORT"])

    assert master("--master-addr=[::1]", "--master-port=1234") == ["::1 1234"]
    assert master("--rdzv-endpoint=localhost:1234") == ["localhost 1234"]
    (free,) = master("--rdzv-endpoint=localhost:1234", "--rdzv-backend=c10d")
    assert re.fullmatch(r"127.0.0.1 \d{5}", free)


def test_streams_that_are_not_shown_are_still_recorded(howdah):
    def shown(*flags):
        script = ["--no-python", "sh", "-c", "echo out$RANK; echo err$RANK >&2"]
        done = howdah("torchrun", "--nproc-per-node=2", *flags, *script)
        return sorted(re.findall(r"\] (\w+)", done.stdout + done.stderr))

    assert shown("-r", 1) == ["err0", "err1"]
    assert shown("--redirects=0:3,1:2", "--tee=0:1") == ["out0", "out1"]
    assert shown("-t3", "--local-ranks-filter=1", "--log-dir=logs") == ["err1", "out1"]
    (log,) = howdah.cwd.glob("logs/runs/*/logs/0/worker-0.0.stdout")
    assert log.read_text() == "out0\n"


def test_a_virtual_local_rank_has_one_device(howdah):
    howdah.write("show.py", SHOW)
    for visible, expected in [("5, 7", ["0 5", "0 7"]), (None, ["0 0", "0 1"])]:
        words = ["torchrun", "--nproc=2", "--virtual-local-rank", "show.py"]
        output = howdah(*words, env={"CUDA_VISIBLE_DEVICES": visible}).stdout
        assert places(output, ["LOCAL_RANK", "CUDA_VISIBLE_DEVICES"]) == expected


@with_torch
@pytest.mark.unsanitized
def test_every_flag_and_variable_of_the_real_torchrun_is_known(howdah):
    howdah.write("show.py", SHOW)
    flags = ["--nproc-per-node=2", "--role=trainer", "--max-restarts=2", "--rdzv-id=job"]
    flags += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    script = """if True:
        import sys, torch.distributed.run as run
        print(*run.get_args_parser()._option_string_actions, flush=True)
        run.main(sys.argv[1:])"""
    command = [tools("torch") / "bin" / "python", "-c", script, *flags, "show.py"]
    names, theirs = subprocess.check_output(
        command, cwd=howdah.cwd, env=howdah.env, text=True
    ).split("\n", 1)

    offered = howdah("torchrun", "--help").stdout
    manual = (ROOT / "docs" / "torchrun.md").read_text()
    for name in {name.replace("_", "-") for name in names.split()} - {"-h", "--help"}:
        assert re.search(f" {name}[ ,]", offered) and re.search(f"`{name}[ `]", manual), name
    own = {"MASTER_PORT", "TORCHELASTIC_USE_AGENT_STORE", "TORCHELASTIC_ERROR_FILE"}
    own |= {"TORCHELASTIC_SIGNALS_TO_HANDLE"}
    added = {
        name for name in seen(theirs)[0] if re.match("TORCH|MASTER|OMP|.*(RANK|SIZE|ROLE)", name)
    }
    compared = sorted(added - own - {"TORCHINDUCTOR_CACHE_DIR"})
    assert len(compared) >= 14
    assert places(howdah("torchrun", *flags, "show.py").stdout, compared) == places(
        theirs, compared
    )


@with_torch
@pytest.mark.full
@pytest.mark.timeout(900)
def test_an_engine_starts_the_nodes(howdah, engine):
    howdah.write("ddp.py", EXAMPLE.read_text())
    script = ["ddp.py", "--steps=20", "--checkpoints=."]
    both = howdah("torchrun", *engine.flags("torch"), "--nnodes=2", *script, timeout=800).stdout
    alone = howdah("torchrun", "--python", tools("torch") / "bin" / "python", *script).stdout
    first, second = digests(both)
    assert first == second != digests(alone)[0]


def test_a_range_of_nodes_is_a_range_of_workers_on_an_engine(howdah):
    howdah.write("show.py", SHOW)
    assert len(seen(howdah("torchrun", "--on", "local", "--nnodes=1:3", "show.py").stdout)) == 3
    assert len(seen(howdah("torchrun", "--standalone", "--nnodes=1:3", "show.py").stdout)) == 1
