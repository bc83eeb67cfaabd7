"""Exports to a real MLflow server and real OpenSearch. The proxy only injects faults."""

import functools
import json
import math
import signal
import socket
import subprocess
import sys
import urllib.request
import uuid
from pathlib import Path
from urllib.parse import urlencode

import pytest
from damage import damaged, seeds
from engines import on_every_engine
from servers import cluster
from support import ROOT, tools, wait_for

full = pytest.mark.full
PATIENT = {"HOWDAH_EXPORT_TIMEOUT": "2m", "MLFLOW_DISABLE_TELEMETRY": "true", "no_proxy": "*"}
STEPS = """for i in $(seq %d); do echo '{"metrics": {"loss": '$i'}}' >> "$HOWDAH_REPORT"; done"""
AWAIT_GATE = "until [ -e gate ]; do sleep 0.05; done"


def call(url, body=None, method=None):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)


def pairs(run, kind):
    return {pair["key"]: pair.get("value") for pair in run["data"].get(kind, [])}


def behind(proxy, url):
    host, slash, path = url.removeprefix("http://").partition("/")
    return f"http://{proxy.address_for(host)}{slash}{path}"


class Mlflow:
    """An experiment of the test's own."""

    def __init__(self):
        self.url = cluster("mlflow")["HOWDAH_TEST_MLFLOW"]
        self.api = f"{self.url}/api/2.0/mlflow"
        self.experiment = f"test & {uuid.uuid4().hex}"

    def runs(self):
        query = urlencode({"experiment_name": self.experiment})
        found = call(f"{self.api}/experiments/get-by-name?{query}")["experiment"]
        search = {"experiment_ids": [found["experiment_id"]]}
        return call(f"{self.api}/runs/search", search).get("runs", [])

    def run(self):
        (only,) = self.runs()
        return only

    def history(self, key):
        query = {"run_id": self.run()["info"]["run_id"], "metric_key": key, "max_results": 25000}
        points = call(f"{self.api}/metrics/get-history?{urlencode(query)}").get("metrics", [])
        return sorted((point["step"], point["value"], point["timestamp"]) for point in points)

    def values(self, key):
        return [value for _, value, _ in self.history(key)]


@pytest.fixture
def mlflow(howdah):
    server = Mlflow()
    howdah.env |= {"MLFLOW_TRACKING_URI": server.url, "MLFLOW_EXPERIMENT_NAME": server.experiment}
    howdah.env |= PATIENT
    return server


@pytest.fixture
def index(howdah):
    url = f"{cluster('opensearch')['HOWDAH_TEST_OPENSEARCH']}/runs-{uuid.uuid4().hex}"
    howdah.env |= PATIENT | {"HOWDAH_ELASTIC_URL": url}
    return url


def search(index, query=None):
    call(f"{index}/_refresh", method="POST")
    hits = call(f"{index}/_search", {"query": query or {"match_all": {}}})["hits"]["hits"]
    return [hit["_source"] for hit in hits]


@pytest.fixture
def port():
    """One that refuses connections, until it is told to listen."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def url_of(port):
    return f"http://127.0.0.1:{port.getsockname()[1]}"


@pytest.mark.parametrize("variable", ["MLFLOW_TRACKING_URI", "HOWDAH_ELASTIC_URL"])
def test_a_tracker_that_is_down_fails_no_run_and_the_user_is_told(howdah, port, variable):
    env = PATIENT | {variable: url_of(port).replace("//", "//me:hunter2@")}
    done = howdah("run", "echo", "trained", env=env)
    assert done.stdout == "[worker-0] trained\n"
    assert f"`howdah export {howdah.show()['id']}` sends what it lacks" in done.stderr
    assert not howdah.processes()
    assert "not all exported: 127.0.0.1" in howdah("show").stdout
    assert not any(b"hunter2" in p.read_bytes() for p in howdah.store.rglob("*") if p.is_file())
    later = howdah("export", env=env | {"HOWDAH_FS_TIMEOUT": "100ms"}, status=125)
    assert "that the server is running" in later.stderr
    assert "hunter2" not in done.stderr + later.stderr


def test_a_tracker_that_is_silent_is_waited_for_only_so_long(howdah, port):
    port.listen()
    env = PATIENT | {"MLFLOW_TRACKING_URI": url_of(port), "HOWDAH_EXPORT_TIMEOUT": "50ms"}
    done = howdah("run", "sh", "-c", "echo ${MLFLOW_RUN_ID:-none}", env=env, timeout=25)
    assert done.stdout == "[worker-0] none\n"
    assert "MLflow has not answered in 50" in done.stderr and "in the background" in done.stderr
    port.close()
    wait_for(lambda: not howdah.processes())


def test_nothing_is_exported_unasked_or_to_what_is_no_server(howdah, port):
    port.listen()
    port.setblocking(False)
    howdah("run", "--no-export", "true", env={"MLFLOW_TRACKING_URI": url_of(port)})
    with pytest.raises(BlockingIOError):
        port.accept()
    done = howdah("run", "true", env={"MLFLOW_TRACKING_URI": "file:///mlruns"})
    assert "not exported to MLflow: MLFLOW_TRACKING_URI is no http" in done.stderr
    assert "set MLFLOW_TRACKING_URI" in howdah("export", status=2).stderr
    assert "https:// address" in howdah("export", "--mlflow", "sqlite:///a", status=2).stderr
    env = {"MLFLOW_TRACKING_TOKEN": "a\r\nHost: b"}
    assert "several lines" in howdah("export", "--mlflow", url_of(port), env=env, status=2).stderr


@pytest.mark.parametrize(
    ("flag", "env", "header"),
    [
        ("--mlflow", {"MLFLOW_TRACKING_TOKEN": "t0"}, "Bearer t0"),
        (
            "--mlflow",
            {"MLFLOW_TRACKING_USERNAME": "a", "MLFLOW_TRACKING_PASSWORD": "b"},
            "Basic YTpi",
        ),
        ("--elastic", {"HOWDAH_ELASTIC_API_KEY": "k0"}, "ApiKey k0"),
    ],
)
def test_logins_are_sent(howdah, port, flag, env, header):
    howdah("run", "true")
    port.listen()
    port.settimeout(30)
    export = howdah.start("export", flag, url_of(port), env=PATIENT | env)
    with port.accept()[0] as connection:
        assert f"\r\nAuthorization: {header}\r\n" in connection.recv(65536).decode()
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n<html>")
        assert "HTTP 200, but not in JSON" in export.communicate(timeout=30)[1]


@full
def test_the_record_and_the_tasks_own_logging_meet_in_one_mlflow_run(howdah, mlflow):
    script = """
        import time, mlflow, howdah
        rank = howdah.context().rank
        for step in range(3):
            howdah.report(step=step * 10, loss=step + rank / 2, note="text")
        howdah.report(**{"nan": float("nan"), "../top@1 é/": True})
        time.sleep(1.5)
        with mlflow.start_run():
            mlflow.log_params({"lr": 1e-5, "amp": True, f"own{rank}": rank})
    """
    howdah.write("train.py", script)
    for words in [
        "init -q",
        "add .",
        "-c user.name=T -c user.email=t@example.org commit -qm first",
    ]:
        subprocess.run(["git", *words.split()], cwd=howdah.cwd, check=True)
    flags = ["--python", tools("mlflow") / "bin/python", "--param=lr=1e-5", "--param=amp=true"]
    done = howdah("run", "-n", 2, *flags, "train.py", env={"PYTHONPATH": ROOT / "python"})
    run, summary = mlflow.run(), howdah.show()
    assert (run["info"]["status"], run["info"]["run_name"]) == ("FINISHED", "train.py")
    assert run["info"]["end_time"] == summary["ended_ms"]
    assert pairs(run, "params") == {"lr": "1e-05", "amp": "True", "own0": "0", "own1": "1"}
    assert pairs(run, "tags")["mlflow.source.git.commit"] == summary["git"]["commit"]
    assert [point[:2] for point in mlflow.history("loss")] == [(0, 0), (10, 1), (20, 2)]
    assert mlflow.values("worker-1/loss") == [0.5, 1.5, 2.5]
    metrics = pairs(run, "metrics")
    assert math.isnan(float(metrics["nan"])) and metrics["_./top_1 c3a9_"] == 1
    assert metrics["system/worker-1/memory_mib"] > 1 and "note" not in metrics
    link = f"{mlflow.url}/#/experiments/{run['info']['experiment_id']}/runs/{run['info']['run_id']}"
    assert link in done.stderr and f"{link}\n" in howdah("show").stdout
    assert not howdah.processes()


@full
def test_a_sweep_is_one_mlflow_run_that_its_trials_do_not_share(howdah, mlflow):
    script = """echo ${MLFLOW_RUN_ID:-none}; echo '{"metrics": {"loss": {x}}}' >>$HOWDAH_REPORT"""
    done = howdah("sweep", "--vary", "x=2,1", "--minimize", "loss", "sh", "-c", script)
    assert "[trial-0] none\n[trial-1] none\n" in done.stdout
    assert pairs(mlflow.run(), "params")["best.x"] == "1"


@full
@on_every_engine
def test_every_engine_exports(howdah, engine, mlflow, index):
    script = STEPS % 3 + "; echo $MLFLOW_RUN_ID $MLFLOW_TRACKING_URI; exit 3"
    done = howdah("run", *engine.flags(), "--restarts", 1, "sh", "-c", script, status=3)
    run = mlflow.run()
    assert f"{run['info']['run_id']} {mlflow.url}" in done.stdout
    assert run["info"]["status"] == "FAILED" and "status 3" in pairs(run, "tags")["howdah.cause"]
    assert mlflow.values("loss") == [1, 1, 2, 2, 3, 3]
    (document,) = search(index)
    assert (document["status"], document["attempts"]) == ("FAILED", 2)
    assert document["app_id"] == howdah.show().get("application", document["id"])


@full
@pytest.mark.parametrize("ending", ["stop", "death"])
def test_a_detached_run_is_exported_as_it_goes_and_however_it_ends(howdah, mlflow, ending):
    howdah("run", "--detach", "sh", "-c", STEPS % 2 + "; sleep 1000")
    wait_for(lambda: mlflow.values("loss") == [1, 2])
    assert mlflow.run()["info"]["status"] == "RUNNING"
    assert "another process is exporting it" in howdah("export").stderr
    if ending == "stop":
        howdah("stop", "last")
    else:
        (coordinator,) = howdah.processes("howdah-coord")
        coordinator.send_signal(signal.SIGKILL)
    wait_for(lambda: not howdah.processes())
    assert mlflow.run()["info"]["status"] == {"stop": "KILLED", "death": "FAILED"}[ending]
    assert mlflow.values("loss") == [1, 2]


@full
def test_an_export_after_an_outage_sends_each_point_once(howdah, mlflow, proxy):
    howdah.env["MLFLOW_TRACKING_URI"] = behind(proxy, mlflow.url)
    outage = proxy.go_away()
    torn = """; printf '{"metrics": {"loss": 2501}}' >> "$HOWDAH_REPORT" """
    assert "howdah export" in howdah("run", "sh", "-c", STEPS % 2500 + torn).stderr
    outage.end()
    del howdah.env["MLFLOW_EXPERIMENT_NAME"]  # the record knows it
    faults = [
        proxy.inject("runs/create", lose_reply=True),
        proxy.inject("log-batch", skip=1, lose_reply=True),
        proxy.inject("log-batch", skip=1, status=503),
    ]
    howdah("export")
    assert [fault.hits for fault in faults] == [1, 1, 1]
    assert mlflow.values("loss") == list(range(1, 2502))
    # The server would hide exact copies, so the requests are counted too.
    proxy.requests.clear()
    Path(howdah.show()["dir"], "exports/mlflow.json").unlink()
    howdah("export", env={"MLFLOW_EXPERIMENT_NAME": mlflow.experiment})
    assert proxy.matching("get-history") and not proxy.matching("log-batch|runs/create")
    proxy.requests.clear()
    assert howdah("export", "--all").stdout == "" and not proxy.requests


@full
def test_a_server_that_refuses_a_long_parameter_gets_its_start(howdah, mlflow, proxy):
    howdah("run", "--no-export", "--param", f"long={'x' * 600}", "--param", "lr=1", "true")
    howdah.env["MLFLOW_TRACKING_URI"] = behind(proxy, mlflow.url)
    refusal = {"error_code": "INVALID_PARAMETER_VALUE", "message": "exceeded length limit of 500"}
    proxy.inject("log-batch", status=400, body=json.dumps(refusal).encode())
    howdah("export")
    assert pairs(mlflow.runs()[0], "params") == {"long": "x" * 250, "lr": "1"}


# A child starts with its parent's peak, so the parent must be small.
PEAK_KIB = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(status != 0)
"""


@full
@pytest.mark.unsanitized
def test_exporting_again_takes_no_more_memory_for_more_points(howdah, mlflow, proxy):
    howdah.env["MLFLOW_TRACKING_URI"] = behind(proxy, mlflow.url)
    peaks_kib = []
    for names in 4, 40:
        lines = [
            {"metrics": dict.fromkeys(map(str, range(names)), 1), "step": n} for n in range(2000)
        ]
        howdah.write("report", "".join(f"{json.dumps(line)}\n" for line in lines))
        howdah("run", "--no-export", "sh", "-c", "cat report >>$HOWDAH_REPORT")
        howdah("export", timeout=600)
        proxy.requests.clear()
        Path(howdah.show()["dir"], "exports/mlflow.json").unlink()
        again = [sys.executable, "-Sc", PEAK_KIB, howdah.program, "export"]
        done = subprocess.run(again, env=howdah.env, capture_output=True, check=True)
        assert len(proxy.matching("get-history")) >= names and not proxy.matching("log-batch")
        peaks_kib.append(int(done.stdout.split()[-1]))
    assert peaks_kib[1] < peaks_kib[0] + 2048


@full
def test_a_tracker_that_comes_back_is_caught_up_with(howdah, mlflow, proxy):
    howdah.env["MLFLOW_TRACKING_URI"] = behind(proxy, mlflow.url)
    client = howdah.start("run", "sh", "-c", f"{STEPS % 2}; {AWAIT_GATE}; {STEPS % 3}")
    wait_for(lambda: proxy.matching("log-batch") and mlflow.values("loss") == [1, 2])
    outage = proxy.go_away()
    wait_for(lambda: "not all exported" in howdah("show").stdout)
    outage.end()
    howdah.write("gate", "")
    assert "howdah export" not in client.communicate(timeout=60)[1]
    assert mlflow.values("loss") == [1, 2, 1, 2, 3]


@full
def test_earlier_runs_are_exported_and_a_rerun_is_a_run_of_its_own(howdah, mlflow):
    howdah("run", "--no-export", "true")
    howdah("run", "true")
    howdah("rerun", "last")
    assert len(mlflow.runs()) == 2
    assert len(howdah("export", "--all").stdout.splitlines()) == 1
    ours = {pairs(run, "tags")["howdah.run_id"] for run in mlflow.runs()}
    assert ours == {run["id"] for run in howdah.json("ls")} and len(mlflow.runs()) == 3


@full
def test_a_sweep_is_exported_with_its_trials_and_its_best(howdah, mlflow, index):
    script = """echo '{"metrics": {"loss": {x} }}' >> "$HOWDAH_REPORT" """
    howdah("sweep", "--vary", "x=3,1,2", "--minimize", "loss", "sh", "-c", script)
    run = mlflow.run()
    assert pairs(run, "params") == {"best.x": "1"}
    losses = {name: value for name, value in pairs(run, "metrics").items() if "loss" in name}
    assert losses.pop("best.loss") == 1 and sorted(losses.values()) == [1, 2, 3]
    assert all(name.startswith("trial-") for name in losses)
    (document,) = search(index)
    assert (float(document["metric"]), document["hyperparameter"]) == (1, "x=1")
    assert "x=3,1,2" in document["hyperparameter_space"]


@full
def test_tf_yarn_shares_its_callers_run(howdah, mlflow):
    howdah.write("my_task.py", "import howdah.tf_yarn\nhowdah.tf_yarn.get_experiment()\n")
    script = """
        import mlflow, howdah
        from howdah.tf_yarn import TaskSpec, run_on_yarn

        def experiment_fn():
            for step in (1, 2):
                howdah.report(loss=1 / step, step=step)

        with mlflow.start_run(run_name="mine") as run:
            specs = {"chief": TaskSpec("1 GiB", 1)}
            run_on_yarn(experiment_fn, specs, custom_task_module="my_task", on="local")
            assert mlflow.get_run(run.info.run_id).info.status == "RUNNING"
    """
    env = howdah.env | {"HOWDAH_PROGRAM": str(howdah.program), "PYTHONPATH": str(ROOT / "python")}
    command = [tools("mlflow") / "bin/python", howdah.write("driver.py", script)]
    subprocess.run(command, env=env, cwd=howdah.cwd, check=True)
    run = mlflow.run()
    assert run["info"]["run_name"] == "mine" and pairs(run, "metrics")["total_training_duration"]
    assert mlflow.values("loss") == [1, 0.5]


@full
def test_refusals_are_explained(howdah, mlflow, index, proxy):
    howdah("run", "--no-export", "true")
    proxy.inject("", status=401)
    refused = howdah("export", "--mlflow", behind(proxy, mlflow.url), status=125).stderr
    assert "HTTP 401" in refused and "set MLFLOW_TRACKING_TOKEN" in refused
    wrong = howdah("export", "--mlflow", f"{mlflow.url}/wrong", status=125).stderr
    assert "the tracker's own" in wrong
    bad_name = howdah("export", "--elastic", f"{index}UPPER", status=125).stderr
    assert "invalid_index_name_exception" in bad_name


@full
def test_opensearch_has_one_document_for_a_run_with_hops_fields(howdah, index):
    script = (
        f"""{AWAIT_GATE}; echo '{{"metrics": {{"metric": 0, "loss": NaN}}}}' >> $HOWDAH_REPORT"""
    )
    flags = ["-n", 2, "--memory", "1g", "--name", "wine", "--param=lr=0.1", "--param=opt=adam"]
    howdah("run", "--detach", *flags, "sh", "-c", script, env={"USER": "ada"})
    wait_for(lambda: [document["status"] for document in search(index)] == ["RUNNING"])
    howdah.write("gate", "")
    wait_for(lambda: not howdah.processes())
    howdah("export")
    (document,), summary = search(index), howdah.show()
    expected = {"status": "SUCCEEDED", "name": "wine", "user": "ada", "app_id": summary["id"]}
    expected |= {"executors": 2, "memory_per_executor": 1024, "metric": "0"}
    expected |= {"hyperparameter": "lr=0.1, opt=adam", "logdir": f"{summary['dir']}/logdir"}
    expected |= {"start": summary["created_ms"], "finished": summary["ended_ms"]}
    assert document.items() >= expected.items()
    assert {"name": "loss", "text": "NaN"} in document["metrics"]


@full
def test_opensearch_takes_parameters_of_any_type_later_and_searches_them(howdah, index, proxy):
    howdah.env["HOWDAH_ELASTIC_URL"] = behind(proxy, index)
    outage = proxy.go_away()
    for value in ["lr=2024-01-01", "lr=0.5", "lr=3", "lr.decay=true"]:
        assert "howdah export" in howdah("run", "--param", value, "true").stderr
    outage.end()
    lost = proxy.inject("PUT .*/_doc/", lose_reply=True)
    howdah("export", "--all")
    assert lost.hits == 1 and len(search(index)) == 4
    small = [{"term": {"params.name": "lr"}}, {"range": {"params.value": {"lt": 1}}}]
    (found,) = search(index, {"nested": {"path": "params", "query": {"bool": {"must": small}}}})
    assert found["hyperparameter"] == "lr=0.5"
    assert len(search(index, {"range": {"start": {"gte": "now-1h"}}})) == 4


@full
@pytest.mark.timeout(900)
def test_damaged_replies_fail_an_export_at_worst(howdah, mlflow, index, proxy, pytestconfig):
    howdah("run", "--no-export", "--param", "a=1", "sh", "-c", STEPS % 3)
    env = {"MLFLOW_TRACKING_URI": behind(proxy, mlflow.url), "HOWDAH_FS_TIMEOUT": "1s"}
    env["HOWDAH_ELASTIC_URL"] = behind(proxy, index)
    statuses = set()
    for rng in seeds(pytestconfig, 10):
        fault = proxy.inject("", skip=rng.randrange(8), garble=functools.partial(damaged, rng))
        statuses.add(howdah("export", env=env, status=None, errors="replace").returncode)
        fault.end()
    assert {0, 125} <= statuses <= {0, 2, 125}
