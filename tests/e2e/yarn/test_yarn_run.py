"""Submitting, following and ending runs on a real YARN."""

import hashlib
import signal
from pathlib import Path

import pytest
from applications import SMALL, places, roles, running, sh, until
from hadoop_settings import add_hadoop_settings
from servers import needs_s3
from support import ROOT, tools, wait_for

full = pytest.mark.full


@pytest.mark.unsanitized
@pytest.mark.parametrize("form", [pytest.param("yarn", marks=pytest.mark.quick), "yarn_kerberos"])
def test_the_xgboost_example_trains_in_the_active_environment(howdah, request, form):
    yarn = request.getfixturevalue(form)
    venv = tools("xgboost")
    active = {"VIRTUAL_ENV": venv, "PATH": f"{venv}/bin:{howdah.env['PATH']}"}
    job = ROOT / "examples" / "xgboost_digits.yaml"
    run = howdah.json("run", "-f", job, "--on", "yarn", env=active, timeout=280)
    assert len(run["results"]) == 4
    assert len({result["model_sha256"] for result in run["results"].values()}) == 1
    assert run["metrics"]["accuracy"] > max(0.94, run["metrics"]["shard_accuracy"] + 0.02)
    assert run["dir"].startswith(str(yarn.store))
    assert yarn.report(run["application"])["finalStatus"] == "SUCCEEDED"


@full
@pytest.mark.micromamba("PyTorch")
@pytest.mark.unsanitized
@pytest.mark.timeout(900)
def test_the_ddp_example_trains(howdah, yarn):
    flags = ["--on", "yarn", "-n", 2, "--memory", "1500m", "--pyenv", tools("torch")]
    run = howdah.json("run", *flags, ROOT / "examples" / "torch_ddp.py", timeout=850)
    first, second = (result["weights_sha256"] for result in run["results"].values())
    assert first == second
    assert run["metrics"]["accuracy"] > 0.95
    again = howdah("rerun", "last", "--resume", timeout=400).stdout
    assert again.count("resuming after step 300") == 2 and first[:16] in again


def test_yarn_gets_what_each_role_asks_for_and_hears_the_truth(howdah, yarn, tmp_path):
    gate = tmp_path / "gate"
    howdah.write(
        "job.yaml",
        """
        on: yarn
        name: two roles; $(true) <LOG_DIR>
        queue: default
        tag: [nightly]
        framework: none
        pyenv: none
        env: {API_TOKEN: hunter2-hunter2}
        roles:
          worker:
            instances: 2
            memory: 384m
            cores: 2
            command: [sh, work.sh]
          ps:
            memory: 256m
            gpus: 1
            env: [CUDA_VISIBLE_DEVICES=0]  # the cluster only counts them
            label: fast
            command: sleep 600
        """,
    )
    howdah.write(
        "work.sh",
        f"""
        echo '{{"metrics": {{"progress": 0.25}}}}' >> "$HOWDAH_REPORT"
        [ "$API_TOKEN" = hunter2-hunter2 ] && [ -z "$UNNAMED" ] && echo "line of $HOWDAH_PROCESS"
        {until(gate)}
        [ "$HOWDAH_INDEX" = 0 ] || exit 3
        """,
    )
    client = howdah.start("run", "-f", "job.yaml", env={"UNNAMED": "stays here"})
    assert "line of" in client.stdout.readline()
    run = running(howdah)
    application = run["application"]
    wait_for(lambda: yarn.report(application)["progress"] == 25)
    # YARN may grant a request twice, and the container that is not needed must go back.
    wait_for(lambda: len(yarn.containers(application)) == 4)
    report = yarn.report(application)
    assert (report["name"], report["applicationType"]) == (run["name"], "HOWDAH")
    assert set(report["applicationTags"].split(",")) == {"nightly", run["id"]}
    granted = {c["containerId"]: c for c in yarn.containers(application)}
    assert len(granted) == 4
    sizes = [(granted[p]["allocatedMB"], granted[p]["allocatedVCores"]) for p in places(run)]
    assert [tuple(map(int, size)) for size in sizes] == [(384, 2), (384, 2), (256, 1)]
    assert run["tasks"][2]["host"] == yarn.NODES["node2"]
    used = report["resourceInfo"]["resourceUsagesByPartition"]
    amounts = [a for p in used for a in p["used"]["resourceInformations"]["resourceInformation"]]
    assert sum(a["value"] for a in amounts if a["name"] == "yarn.io/gpu") == 1

    gate.touch()
    assert client.wait(60) == 3
    report = yarn.report(application)
    assert report["finalStatus"] == "FAILED"
    assert "worker-1 exited with status 3" in report["diagnostics"]
    wait_for(lambda: yarn.report(application)["logAggregationStatus"] == "SUCCEEDED", 90)
    logs = yarn.command("logs", "-applicationId", application)
    assert "line of worker-0" in logs and "line of worker-1" in logs
    assert "hunter2" not in logs
    assert not roles(run)


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--memory", "9g"], ["9 GiB", "8 GiB", "--memory"]),
        (["--cores", 9], ["9 cores", "8 cores", "--cores"]),
        (["--gpus", 5], ["5 GPUs", "4 GPUs", "--gpus"]),
        (["--queue", "smal"], ['unknown queue "smal"', "small"]),
        (["--queue", "root"], ["only holds other queues", "default, small"]),
        (["--queue", "root.absent"], ["unknown queue", "absent"]),
        (["--label", "fats"], ['unknown node label "fats"', "fast"]),
        (["--label", "fast", "--queue", "small"], ["may not use the nodes labelled fast"]),
        (["--store", "/tmp/store"], ["cannot reach the store", "hdfs://"]),
        (["--principal", "me"], ["--keytab"]),
    ],
)
def test_what_can_never_run_is_refused_and_leaves_no_run(howdah, yarn, flags, words):
    stderr = howdah("run", *sh("true", *flags), status=2).stderr
    assert all(word in stderr for word in words), stderr
    assert howdah.json("ls") == []


def test_a_refusal_after_the_upload_removes_the_runs_folder(howdah, yarn):
    howdah.write("data", "shipped")
    done = howdah("run", *sh("true", "--file", "data", "--queue", "root.absent"), status=2)
    assert "unknown queue" in done.stderr
    assert howdah.json("fs", "ls", yarn.store / "layers")  # named by content, and freed by gc
    assert howdah.json("fs", "ls", "--all", yarn.store / "runs") == []


def test_a_missing_script_or_configuration_is_named(howdah, yarn):
    howdah.write("train.py", "")
    assert "train.py" in howdah("run", *SMALL, "trian.py", status=127).stderr
    assert "would not reach" in howdah("run", *SMALL, "--code", "none", "train.py", status=2).stderr
    bare = {"HADOOP_CONF_DIR": None, "HOWDAH_STORE": None}
    assert "HADOOP_CONF_DIR" in howdah("run", *SMALL, "train.py", status=2, env=bare).stderr


@full
def test_a_queues_own_limit_fails_the_run_with_its_numbers(howdah, yarn):
    run = howdah.json("run", *sh("true", "--queue", "small", "--memory", "3g"), status=125)
    assert run["cause"]["kind"] == "engine"
    assert "3 GiB" in run["cause"]["message"] and "2 GiB" in run["cause"]["message"]


@full
def test_another_machine_finds_a_run_in_the_default_store(howdah, yarn, tmp_path):
    def machine(name):
        own = {"XDG_DATA_HOME": tmp_path / name, "HOWDAH_CACHE": tmp_path / name / "cache"}
        return {"env": own | {"HOWDAH_STORE": None}}

    edge, other = machine("edge"), machine("other")
    client = howdah.start("run", *sh("echo first; sleep 600"), **edge)
    assert client.stdout.readline() == "[worker-0] first\n"
    client.send_signal(signal.SIGHUP)  # as when ssh drops
    client.wait()
    run = howdah.json("show", "last", **edge)
    try:
        assert run["dir"].endswith(f"/user/{yarn.user}/.howdah/runs/{run['id']}")
        assert run["id"] in [listed["id"] for listed in howdah.json("ls", **edge)]
        assert howdah.json("show", run["id"], **other)["application"] == run["application"]
        followers = [
            howdah.start(*words, run["application"], **other)
            for words in (["attach"], ["logs", "-f"])
        ]
        assert [f.stdout.readline() for f in followers] == ["[worker-0] first\n"] * 2
    finally:
        howdah("stop", run["application"], **other)
    assert [follower.wait(60) for follower in followers] == [130, 0]
    assert yarn.report(run["application"])["finalStatus"] == "KILLED"
    howdah("rerun", run["id"], "--timeout", "1s", status=124, **other)
    howdah("rm", run["application"], "last", **other)
    howdah("show", run["application"], status=2, **other)


@full
def test_a_flood_arrives_whole_in_the_client_and_the_store(howdah, yarn):
    expected = "".join(f"{number}\n" for number in range(1, 2_000_001))
    live = howdah("run", *sh("seq 2000000", "-n", 2)).stdout
    assert live.count("\n") == 4_000_000
    for task in ("worker-0", "worker-1"):
        stored = howdah("logs", "last", task, "--raw").stdout
        assert (
            hashlib.sha256(stored.encode()).digest() == hashlib.sha256(expected.encode()).digest()
        )


@full
def test_a_client_that_loses_the_store_and_the_coordinator_finds_the_run_again(
    howdah, yarn, proxy, tmp_path
):
    script = f"echo one; {until(tmp_path / 'gate')}; echo two"
    howdah("run", "-d", *sh(script))
    run = running(howdah)
    client = howdah.start(
        "attach", run["id"], "--store", yarn.store.behind(proxy), env={"HOWDAH_FS_TIMEOUT": "1s"}
    )
    assert client.stdout.readline() == "[worker-0] one\n"
    outage = proxy.go_away()
    roles(run, "coord")[0].kill()
    assert "out of sight" in client.stderr.readline()
    (tmp_path / "gate").touch()
    outage.end()
    assert client.communicate(timeout=120)[0] == "[worker-0] two\n"
    assert client.returncode == 0


@full
@needs_s3
def test_the_store_can_be_on_s3(howdah, s3, yarn):
    run = howdah.json("run", "--store", s3, *sh("echo hello"))
    assert run["dir"].startswith("s3://")
    assert howdah("logs", "--store", s3).stdout == "[worker-0] hello\n"


@full
@needs_s3
def test_nodes_get_what_they_need_for_checkpoints_on_s3(howdah, s3, yarn):
    words = sh('echo saved > "$HOWDAH_CHECKPOINT_DIR/model"', "--checkpoint-dir", s3)
    assert "temporary AWS keys" not in howdah("run", *words).stderr
    assert howdah("fs", "cat", s3 / "model").stdout == "saved\n"
    # The variables' keys come first, so no metadata service is asked.
    more = {"HOWDAH_AWS_METADATA": "true", "AWS_SESSION_TOKEN": "token"}
    told = howdah("run", "--dry-run", "--json", *words, env=more)
    assert "HOWDAH_AWS_METADATA" in told.stdout and "temporary AWS keys" in told.stderr


@full
@needs_s3
@pytest.mark.parametrize("role", ["", "role_arn = arn:aws:iam::000000000000:role/any"])
def test_nodes_get_the_aws_profile_in_use_and_no_other(howdah, s3, yarn, role):
    key, secret, region, endpoint = (
        howdah.env.pop(f"AWS_{name}")
        for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "REGION", "ENDPOINT_URL")
    )
    Path(howdah.env["AWS_SHARED_CREDENTIALS_FILE"]).write_text(
        f"[work]\naws_access_key_id = {key}\naws_secret_access_key = {secret}\n"
        "[default]\naws_access_key_id = other\naws_secret_access_key = private\n"
    )
    Path(howdah.env["AWS_CONFIG_FILE"]).write_text(
        f"[profile work]\nregion = {region}\nendpoint_url = {endpoint}\n"
        f"source_profile = work\n{role}\n"
    )
    howdah.env["AWS_PROFILE"] = "work"
    script = "grep -c role_arn $AWS_CONFIG_FILE; grep -c private $AWS_CONFIG_FILE; true"
    result = howdah("run", "--store", s3, *sh(script))
    assert result.stdout == f"[worker-0] {int(bool(role))}\n[worker-0] 0\n"
    assert "temporary AWS keys" not in result.stderr
    record = howdah.json("show", "--store", s3)["dir"]
    assert secret not in howdah("fs", "cat", f"{record}/job.json").stdout


@full
def test_a_client_that_reaches_hdfs_only_through_its_stores_gateway(howdah, yarn):
    store = yarn.store.at(howdah.env["HOWDAH_TEST_WEBHDFS"])
    add_hadoop_settings(howdah, {"fs.defaultFS": "file:///"})
    assert howdah("run", "--store", store, *sh("echo hello")).stdout == "[worker-0] hello\n"


@full
def test_tmpdir_is_short_enough_for_unix_sockets(howdah, yarn):
    script = "import multiprocessing as m; print(m.Manager().list([1])[0])"
    assert howdah("run", *SMALL, "python3", "-c", script).stdout == "[worker-0] 1\n"
