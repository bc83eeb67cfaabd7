"""Gangs of thousands. `./dev bench scale` has their cost."""

import json
import resource

import pytest

DESCRIBE = """
import json, os
with open(os.environ["HOWDAH_CLUSTER_FILE"]) as file:
    workers = json.load(file)["worker"]
cluster = json.loads(os.environ["TF_CONFIG"])["cluster"]
print(json.dumps([len(set(workers)), cluster == {"worker": workers}]))
"""


@pytest.mark.full
@pytest.mark.unsanitized
def test_a_cluster_too_large_for_a_variable_reaches_a_task(howdah, on_hosts):
    howdah.write("describe.py", DESCRIBE)
    with on_hosts(real=1) as hosts:
        flags = ["--on", "hosts", "-n", 10000, "--framework", "tensorflow"]
        client = howdah.start("run", *flags, "describe.py")
        with hosts.crowd(9999):
            assert json.loads(client.stdout.readline().split(" ", 1)[1]) == [10000, True]
        assert client.wait(120) == 0


@pytest.mark.full
def test_a_coordinator_with_too_few_files_says_so(howdah, on_hosts, capfd):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with on_hosts(enter=lambda _: ["prlimit", f"--nofile={min(hard, 1024)}"]):
        howdah("run", "--on", "hosts", "-n", 500, "true", status=125)
    assert "needs 1268 open files, and its node's limit is 1024" in capfd.readouterr().err
