"""Runs on Kubernetes, by a user who may only edit one namespace of the `restricted` level."""

import base64
import json
import os
from pathlib import Path

import psutil
import pytest
from kubernetes_cluster import KUBERNETES_MARKS
from support import ROOT, tools, wait_for

pytestmark = KUBERNETES_MARKS
RUN = ["run", "--on", "kubernetes", "--pyenv", "none"]


@pytest.mark.unsanitized
def test_xgboost_trains_in_pods_on_two_nodes_and_leaves_no_object(howdah, kubernetes):
    howdah.write("train.py", (ROOT / "examples/xgboost_digits.py").read_text())
    apart = {"topologyKey": "speed", "labelSelector": {"matchLabels": {"test": howdah.mark}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    pod = {"metadata": {"labels": {"test": howdah.mark}}, "spec": {"affinity": affinity}}
    flags = ["--pyenv", tools("xgboost"), "--pod-template", howdah.write("pod", json.dumps(pod))]
    run = howdah.json(*RUN, *flags, "-n", 2, "--framework", "xgboost", "train.py", timeout=280)
    assert {task["host"] for task in run["tasks"]} == {"node1", "node2"}
    assert run["metrics"]["accuracy"] > 0.93
    assert run["metrics"]["log_loss"] < run["metrics"]["shard_log_loss"]
    assert run["results"]["worker-0"] == run["results"]["worker-1"]
    howdah("get", "last", "--to", "fetched")
    assert json.loads((howdah.cwd / "fetched/checkpoints/digits.json").read_text())["learner"]
    wait_for(lambda: not kubernetes.objects(), 90)


def test_a_run_is_restarted_entered_and_stopped_through_the_api_server(howdah, kubernetes):
    script = """
        echo "up $HOWDAH_ATTEMPT on $(hostname)"
        [ "$HOWDAH_ATTEMPT" = 1 ] || exit 3
        trap 'echo saved; exit' TERM; sleep 600 & wait
    """
    flags = ["--restarts", 1, "--env", "API_TOKEN=hunter2hunter2", "--detach"]
    howdah(*RUN, *flags, "sh", "-c", script)
    follower = howdah.start("logs", "-f")
    first, second = (follower.stdout.readline().split() for _ in range(2))
    assert (first[2], second[2]) == ("0", "1") and first[-1] == second[-1]
    inside = (
        'echo "$API_TOKEN $(id -u) $NVIDIA_VISIBLE_DEVICES"; ls /var/run/secrets; df -k /dev/shm'
    )
    said = howdah("exec", "last", "worker-0", "--", "sh", "-c", inside)
    assert said.stdout.startswith("hunter2hunter2 1000 void\n") and "No such file" in said.stderr
    assert int(said.stdout.splitlines()[-1].split()[1]) > 1 << 20

    objects = kubernetes.objects()
    assert [one["kind"] for one in objects].count("Pod") == 2
    (secret,) = (one for one in objects if one["kind"] == "Secret")
    context = base64.b64decode(secret["data"]["launch-context"]).decode()
    token = json.loads((kubernetes.folder / "tester.yaml").read_text())["users"][0]["user"]["token"]
    others = json.dumps([one for one in objects if one is not secret])
    keys = [json.loads(context)["secret"], "hunter2", howdah.env["AWS_SECRET_ACCESS_KEY"]]
    assert all(key in context and key not in others for key in keys)
    assert token not in context + others
    (pod,) = kubernetes.pods("worker")
    wait_for(lambda: "[worker-0] up 1" in kubernetes.kubectl("logs", pod, user="tester"))

    assert howdah.json("stop", "last")["status"] == "stopped"
    assert follower.communicate(timeout=60)[0] == "[worker-0] saved\n"
    wait_for(lambda: not kubernetes.objects(), 90)


def test_flags_and_a_template_become_the_objects(howdah, kubernetes):
    template = """\ufeff
        apiVersion: v1
        kind: Pod
        metadata: {name: ignored, labels: {team: vision}}
        spec:
          securityContext: {runAsUser: 1234, runAsGroup: null}
          volumes: [{name: howdah, emptyDir: {sizeLimit: 9Gi}}]
          containers:
          - name: main
            env: [{name: LEVEL, value: "1"}]
            resources: {limits: {memory: 1Gi, example.com/rdma: 1}}
    """
    howdah.write("pod.yaml", "").write_text(template, newline="\r\n")
    howdah.write("job.yaml", "roles: {worker: {command: a}, My_Eval: {kind: sidecar, command: b}}")
    flags = ["-n", 3, "--cores", 2, "--memory", "3g", "--gpus", 4, "--label", "speed=fast,a.b/c=d"]
    flags += ["--queue", "ml", "--volume", "data:/data", "--pod-template", "pod.yaml"]
    listed = howdah(*RUN, "-f", "job.yaml", *flags, "--spares", 2, "--objects").stdout
    jobs = {
        one["metadata"]["labels"]["howdah/role"]: one
        for one in json.loads(listed)["items"]
        if one["kind"] == "Job"
    }
    sizes = {role: job["spec"]["completions"] for role, job in jobs.items()}
    assert sizes == {"coordinator": 1, "worker": 3, "myxeval-1": 1, "spare": 2}
    queues = {job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] for job in jobs.values()}
    assert queues == {"ml"}
    worker, coordinator = (jobs[role]["spec"]["template"] for role in ("worker", "coordinator"))
    assert worker["metadata"]["labels"]["team"] == "vision"
    assert worker["spec"]["nodeSelector"] == {"speed": "fast", "a.b/c": "d"}
    security = worker["spec"]["securityContext"]
    assert security["runAsUser"] == 1234 and "runAsGroup" not in security
    assert {"name": "howdah", "emptyDir": {"sizeLimit": "9Gi"}} in worker["spec"]["volumes"]
    (container,) = worker["spec"]["containers"]
    asked = {"cpu": "2", "memory": "3072Mi", "nvidia.com/gpu": "4"}
    assert container["resources"] == {"requests": asked, "limits": asked | {"example.com/rdma": 1}}
    assert "NVIDIA_VISIBLE_DEVICES" not in json.dumps(worker)
    assert "/data" in [mount["mountPath"] for mount in container["volumeMounts"]]
    assert not any(word in json.dumps(coordinator) for word in ("gpu", "rdma", "/data", "fast"))
    kubernetes.kubectl("create", "--dry-run=server", "-f-", user="tester", input=listed)
    assert not kubernetes.selector()


def test_a_job_that_cannot_work_is_refused_before_anything_is_created(howdah, kubernetes):
    templates = {
        "hostNetwork: true": 'violates PodSecurity "restricted',
        "nodeSelectr: {a: b}": 'unknown field "spec.nodeSelectr"',
        "containers: [{command: [python]}]": "its container has a command",
        "containers: [{name: a}, {name: b}]": "several containers",
        "- a": "does not hold keys and values",
        "a: &a [*a]": "aliases that expand too far",
    }
    for text, words in templates.items():
        template = howdah.write("pod.yaml", text)
        assert words in howdah(*RUN, "--pod-template", template, "true", status=2).stderr
    for flags, words in {
        ("--volume", "data"): "is not CLAIM:PATH",
        ("--label", "fast"): "KEY=VALUE",
        ("--context", "deb"): '"dev"',
        ("--store", "here"): "the pods cannot reach the store",
        ("--store", "/data/runs", "--volume", "data:/data"): "the pods run as 1000",
    }.items():
        assert words in howdah(*RUN, *flags, "true", status=2).stderr
    assert "`edit` role" in howdah(*RUN, "--namespace", "default", "true", status=125).stderr
    assert not kubernetes.selector()


@pytest.mark.full
def test_the_images_own_python_runs_a_project_with_a_claim(howdah, kubernetes):
    (kubernetes.shared / "rows").write_text("a row")
    howdah.write(
        "train.py",
        f"""
        import getpass, sys
        print(sys.executable, getpass.getuser(), open("/data/{kubernetes.shared.name}/rows").read())
        """,
    )
    done = howdah(*RUN, "--volume", "data:/data", "--label", "speed=fast", "train.py")
    assert done.stdout.startswith("[worker-0] /usr/bin/python")
    assert done.stdout.endswith(" root a row\n")
    assert howdah.show()["tasks"][0]["host"] == "node2"


@pytest.mark.full
def test_the_store_and_the_cache_can_be_on_a_claim(howdah, kubernetes):
    """The client is root, so its pods must be too."""
    kubernetes.own_namespace()
    kubernetes.kubectl(
        "label", "namespace", kubernetes.namespace, "pod-security.kubernetes.io/enforce-"
    )
    claim = kubernetes.add_claim(kubernetes.shared)
    howdah.env["HOWDAH_STORE"] = str(kubernetes.shared / "store")
    flags = [
        "--volume",
        f"{claim}:{kubernetes.shared}",
        "-e",
        f"HOWDAH_CACHE={kubernetes.shared}/cache",
    ]
    flags += [
        "--pod-template",
        howdah.write("pod", f"securityContext: {{runAsUser: {os.getuid()}}}"),
    ]
    script = '[ $HOWDAH_ATTEMPT = 1 ] && exec cat model; echo "weights" >model; exit 1'
    done = howdah(*RUN, *flags, "--code", ".", "--restarts", 1, "sh", "-c", script)
    assert done.stdout == "[worker-0] weights\n"
    assert list(kubernetes.shared.glob("cache/layers/*"))
    assert [path.read_text() for path in kubernetes.shared.glob("store/runs/*/outputs/model")] == [
        "weights\n"
    ]


@pytest.mark.full
def test_the_store_can_be_on_hdfs(howdah, kubernetes, hdfs):
    daemons = json.loads(Path(howdah.env["HOWDAH_TEST_CLUSTER"], "state.json").read_text())[
        "daemons"
    ]
    for pid, _ in daemons.values():
        for socket in psutil.Process(pid).net_connections():
            if socket.status == "LISTEN":
                kubernetes.forward(socket.laddr.port)
    howdah.env["HOWDAH_STORE"] = str(hdfs)
    assert (
        howdah(*RUN, "sh", "-c", "echo weights | tr a-z A-Z >model; echo up").stdout
        == "[worker-0] up\n"
    )
    assert howdah("fs", "cat", f"{howdah.show()['dir']}/outputs/model").stdout == "WEIGHTS\n"


@pytest.mark.full
@pytest.mark.unsanitized
@pytest.mark.timeout(900)
def test_pytorch_trains_with_batches_that_need_a_large_dev_shm(howdah, kubernetes):
    howdah.write(
        "train.py",
        """
        import torch
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1 << 20, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-7)
        rows = [torch.ones(1 << 20)] * 96
        losses = []
        for batch in torch.utils.data.DataLoader(rows, batch_size=24, num_workers=1):
            optimizer.zero_grad()
            (loss := (model(batch) - 9).square().mean()).backward()
            optimizer.step()
            losses.append(loss.item())
        print("learned" if losses[-1] < losses[0] / 2 else losses)
        torch.distributed.destroy_process_group()
        """,
    )
    done = howdah(*RUN, "--pyenv", tools("torch"), "-n", 2, "train.py", timeout=880)
    assert done.stdout.count("learned") == 2, done.stdout


@pytest.mark.full
def test_doctor_checks_rights_quota_and_store(howdah, kubernetes):
    def findings(*flags, status=0):
        report = howdah.json("doctor", "--on", "kubernetes", *flags, status=status)
        return {one["check"]: (one["status"], one["message"]) for one in report["findings"]}

    kubernetes.own_namespace()
    kubernetes.add("v1", "ResourceQuota", "small", spec={"hard": {"requests.cpu": "100m"}})
    wait_for(lambda: "requests.cpu 0 of 100m" in findings()["quota"][1])
    found = findings()
    assert [found[check][0] for check in ("cluster", "rights", "store")] == ["ok"] * 3
    assert found["pod"][0] == "warning" and "exceeded quota" in found["pod"][1]
    assert "may not create jobs" in findings("--namespace", "default", status=125)["rights"][1]
    assert "cannot reach the store" in findings("--store", "here", status=125)["store"][1]
