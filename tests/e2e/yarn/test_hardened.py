"""Runs on a cluster with Kerberos, privacy, no WebHDFS, and the home in an encryption zone. It has
two ResourceManagers with the FairScheduler, and tokens that last seconds instead of days."""

import shutil
import time
from pathlib import Path

import pytest
from applications import ended, in_container, places, running, sh, until
from servers import Yarn, own_cluster
from support import tools, wait_for

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

RENEW_S, MAX_S = 40, 120
BRIEF = {
    "hadoop.kms.authentication.delegation-token.renew-interval.sec": RENEW_S,
    "hadoop.kms.authentication.delegation-token.max-lifetime.sec": MAX_S,
}
HOME = "hdfs:///user/tester"
TRAIN = """
    import os, sys
    import fsspec, torch, torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel

    dist.init_process_group("gloo")
    with fsspec.open(sys.argv[1], "rt") as file:
        x, y = torch.tensor([[float(word) for word in line.split()] for line in file]).split(1, 1)
    x, y = (part[dist.get_rank() :: dist.get_world_size()] for part in (x, y))
    model = DistributedDataParallel(torch.nn.Linear(1, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    path, first = f"{os.environ['HOWDAH_CHECKPOINT_DIR']}/last.pt", 0
    if os.path.exists(path):
        first, state = torch.load(path)
        model.load_state_dict(state)
    for step in range(first, 100):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
        if step == 49:
            if dist.get_rank() == 0:
                torch.save((50, model.state_dict()), path)
            dist.barrier()
            raise RuntimeError("half way")
    print(f"from {first}: y = {model.module.weight.item():.2f} x + {model.module.bias.item():.2f}")
"""


@pytest.fixture(scope="module")
def hardened_cluster():
    with own_cluster("yarn-hardened", BRIEF) as variables:
        yield variables


@pytest.fixture
def hardened(howdah, hardened_cluster):
    with Yarn(howdah, hardened_cluster) as yarn:
        yarn.store = yarn.store.under("/user/tester")
        howdah.env["HOWDAH_STORE"] = str(yarn.store)
        yield yarn


@pytest.mark.micromamba("PyTorch")
def test_pytorch_trains_and_resumes(howdah, hardened):
    del howdah.env["HOWDAH_STORE"]
    assert "failed" not in howdah("doctor").stdout
    rows = "".join(f"{x / 10} {3 * x / 10 + 1}\n" for x in range(-10, 10))
    howdah("fs", "put", "-", f"{HOME}/rows.txt", input=rows)
    howdah.write("train.py", TRAIN)
    flags = ["--on", "yarn", "-n", 2, "--memory", "1g", "--restarts", 1, "--pyenv", "none"]
    flags += ["--python", tools("torch") / "bin/python"]
    result = howdah("run", *flags, "train.py", f"{HOME}/rows.txt", timeout=600)
    assert result.stdout.count("from 50: y = 3.00 x + 1.00") == 2
    run = howdah.show()
    assert "/user/tester/.howdah/" in run["dir"]
    assert ended(hardened, run)["finalStatus"] == "SUCCEEDED"
    assert howdah("logs").stdout.count("from 50") == 2
    saved = f"{run['dir']}/checkpoints/last.pt"
    assert howdah("fs", "cat", saved, text=False).stdout.startswith(b"PK")
    raw = saved.replace("/user/", "/.reserved/raw/user/")
    assert not howdah("fs", "cat", raw, text=False).stdout.startswith(b"PK\3\4")

    def is_aggregated():
        listed = howdah("fs", "ls", "-r", f"{HOME}/logs").stdout
        return run["application"] in listed and "127.0.0." in listed and ".tmp" not in listed

    wait_for(is_aggregated, 120)
    assert "from 50" in hardened.command("logs", "-applicationId", run["application"])


def test_a_run_outlives_its_kms_tokens_and_a_resourcemanager(howdah, hardened, tmp_path):
    no_ticket = {"KRB5CCNAME": f"FILE:{tmp_path}/no-tickets"}

    def can_decrypt(tokens):
        env = no_ticket | {"HADOOP_TOKEN_FILE_LOCATION": tokens}
        result = howdah("fs", "cat", hardened.store / "secret", env=env, status=None)
        assert result.stdout == "secret" or "KMS at localhost" in result.stderr, result.stderr
        return result.returncode == 0

    howdah("fs", "put", "-", hardened.store / "secret", input="secret")
    read = f"howdah fs cat {hardened.store / 'secret'}"
    # The ResourceManager must renew the token of a run that has no keytab.
    beside = howdah("run", "-d", *sh(f"sleep {RENEW_S + 1}; {read}")).stdout.strip()
    flags = ["--keytab", howdah.env["HOWDAH_TEST_KEYTAB"]]
    howdah("run", "-d", *sh(f"{until(tmp_path / 'gate')}; {read}", *flags), env=no_ticket)
    began = time.monotonic()
    run = running(howdah)
    current = Path(in_container(run, "super", places(run)[0]).cwd(), "tokens")
    first = shutil.copy(current, tmp_path / "first")
    assert can_decrypt(first)
    wait_for(lambda: current.read_bytes() != first.read_bytes(), MAX_S)
    replaced = time.monotonic()
    second = shutil.copy(current, tmp_path / "second")
    howdah("attach", beside)
    hardened.kill_daemon(hardened.active())
    time.sleep(max(0, replaced + RENEW_S + 1 - time.monotonic()))
    assert can_decrypt(second)  # which only the coordinator can have renewed
    time.sleep(max(0, began + MAX_S + 1 - time.monotonic()))
    assert not can_decrypt(first)
    (tmp_path / "gate").touch()
    assert howdah.json("attach")["attempts"] == 1
    assert howdah("logs").stdout == "[worker-0] secret\n"
