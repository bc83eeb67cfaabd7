"""Waits, losses and ends on Kubernetes, each brought about through the real cluster."""

import json
import os
import signal

import pytest
from kubernetes_cluster import KUBERNETES_MARKS, Kubernetes
from servers import own_cluster
from support import wait_for

pytestmark = [*KUBERNETES_MARKS, pytest.mark.full]
RUN = ["run", "--on", "kubernetes", "--pyenv", "none"]
# Each attempt says what it has, saves when it is told to end, and waits for /shared/finish.
TASK = """
    trap 'echo "saved in $HOWDAH_ATTEMPT" >state-$RANK; exit 1' TERM
    echo "attempt $HOWDAH_ATTEMPT of $WORLD_SIZE:" $(cat state-$RANK 2>/dev/null)
    until [ -e /shared/finish ]; do sleep 0.2; done
"""


def await_line(howdah, text, seconds=120):
    wait_for(lambda: text in howdah("logs", status=None).stdout, seconds)


def await_event(howdah, name):
    wait_for(lambda: name in howdah("logs", "--file", "events.jsonl", status=None).stdout, 120)


def finish(howdah, kubernetes):
    (kubernetes.shared / "finish").touch()
    run = howdah.json("attach")
    wait_for(lambda: not kubernetes.objects(), 90)
    return run


def test_an_evicted_task_saves_and_resumes_in_a_new_pod_for_free(howdah, kubernetes):
    howdah(*RUN, "-d", "-n", 2, "sh", "-c", TASK)
    await_line(howdah, "[worker-1] attempt 0")
    stays, goes = wait_for(lambda: len(pods := kubernetes.pods("worker")) == 2 and pods)
    kubernetes.evict(goes)
    await_line(howdah, "[worker-1] attempt 1 of 2: saved in 0")
    run = finish(howdah, kubernetes)
    (cause,) = run["restarts"]
    assert (cause["task"], cause["kind"]) == ("worker-1", "preempted")
    assert "was evicted" in cause["message"]
    assert [task["place"] == stays for task in run["tasks"]] == [True, False]


def test_a_spare_takes_the_place_of_a_preempted_pod(howdah, kubernetes):
    """Each node has room for one pod, by a resource that the test makes up."""
    resource = f"example.com/r{kubernetes.shared.name}"
    patch = json.dumps({"status": {"capacity": {resource: "1"}, "allocatable": {resource: "1"}}})
    for node in ("node1", "node2"):
        kubernetes.kubectl(
            "patch", "node", node, "--subresource=status", "--type=merge", "-p", patch
        )
    container = {"resources": {"limits": {resource: 1}}}
    template = howdah.write("pod.json", json.dumps({"containers": [container]}))
    script = 'echo "attempt $HOWDAH_ATTEMPT"; [ $HOWDAH_ATTEMPT = 1 ] || exec sleep 600'
    howdah(*RUN, "-d", "--spares", 1, "--pod-template", template, "sh", "-c", script)
    await_line(howdah, "attempt 0")
    await_event(howdah, "standing_by")
    (spare,) = kubernetes.pods("spare")
    (worker,) = kubernetes.objects("pods", ",howdah/role=worker")
    urgent = f"urgent-{kubernetes.shared.name}"
    kubernetes.add("scheduling.k8s.io/v1", "PriorityClass", urgent, value=1000)
    sleeper = worker["spec"]["containers"][0] | {
        "command": ["sleep", "600"],
        "volumeMounts": [],
        "env": [],
    }
    spec = {"containers": [sleeper], "securityContext": worker["spec"]["securityContext"]}
    spec |= {"nodeSelector": {"kubernetes.io/hostname": worker["spec"]["nodeName"]}}
    spec |= {"priorityClassName": urgent, "terminationGracePeriodSeconds": 1}
    kubernetes.add("v1", "Pod", urgent, spec=spec)
    run = howdah.json("attach")
    (cause,) = run["restarts"]
    assert cause["kind"] == "preempted" and "was preempted by Kubernetes" in cause["message"]
    assert run["tasks"][0]["place"] == spare


def test_a_gang_shrinks_when_a_pod_goes_and_grows_when_another_comes(howdah, kubernetes):
    howdah(*RUN, "-d", "-n", "1:2", "--resize-interval", "1s", "--grace", "2s", "sh", "-c", TASK)
    await_line(howdah, "of 2:")
    kubernetes.evict(wait_for(lambda: kubernetes.pods("worker")[1:])[0])
    wait_for(lambda: list(howdah.show()["sizes"].values())[-3:] == [2, 1, 2], 120)
    run = finish(howdah, kubernetes)
    assert [cause["kind"] for cause in run["restarts"][-2:]] == ["preempted", "resize"]


def test_a_sweep_goes_on_after_an_eviction(howdah, kubernetes):
    script = 'echo "trial $HOWDAH_TRIAL"; [ -e /shared/evicted ] || exec sleep 600'
    howdah("sweep", *RUN[1:], "-d", "--trials", 2, "--parallel", 1, "sh", "-c", script)
    await_line(howdah, "trial 0")
    (kubernetes.shared / "evicted").touch()
    kubernetes.evict(*wait_for(lambda: kubernetes.pods("worker")))
    assert howdah.json("attach")["sweep"]["succeeded"] == 2


def test_the_tasks_outlive_their_coordinator(howdah, kubernetes):
    client = howdah.start(*RUN, "sh", "-c", f"{TASK.strip()}; echo done")
    assert "attempt 0" in client.stdout.readline()
    (first,) = wait_for(lambda: kubernetes.pods("coordinator"))
    kubernetes.evict(first)
    await_event(howdah, "a new coordinator has taken over")
    wait_for(lambda: howdah("exec", "last", "worker-0", "--", "true", status=None).returncode == 0)
    assert finish(howdah, kubernetes)["attempts"] == 1
    assert client.communicate(timeout=60)[0] == "[worker-0] done\n"


def test_a_pod_that_is_killed_for_its_memory_is_the_cause(howdah, kubernetes):
    """A file in /dev/shm is no process's memory, so the kernel ends them all."""
    script = "sleep 2; while :; do head -c 1G /dev/zero >/dev/shm/full; done"
    run = howdah.json(*RUN, "--memory", "200m", "sh", "-c", script, status=137)
    assert (run["cause"]["task"], run["cause"]["kind"]) == ("worker-0", "oom")
    assert "OOMKilled" in run["cause"]["message"]
    assert howdah.show()["cause"] == run["cause"]
    wait_for(lambda: not kubernetes.objects(), 90)


def test_a_lost_node_is_the_cause_and_its_pod_is_replaced(howdah):
    with own_cluster("kubernetes") as variables, Kubernetes(howdah, variables) as kubernetes:
        kubernetes.kubectl("cordon", "node2")
        kubernetes.kubectl("label", "node", "node2", "gang=yes")
        howdah(*RUN, "-d", "--label", "gang=yes", "--restarts", 1, "sh", "-c", TASK)
        wait_for(lambda: kubernetes.pods("coordinator"), 90)
        kubernetes.kubectl("uncordon", "node2")
        await_line(howdah, "attempt 0")
        kubernetes.kubectl("label", "node", "node1", "gang=yes")
        with kubernetes.cut_off("node2"):
            await_line(howdah, "attempt 1", 200)
            (kubernetes.shared / "finish").touch()
            run = howdah.json("attach")
        (cause,) = run["restarts"]
        assert (cause["kind"], cause["host"]) == ("lost", "node2")
        assert "lost with its node" in cause["message"]
        wait_for(lambda: not kubernetes.objects(), 120)


def test_a_pod_that_fits_no_node_says_so_until_the_timeout(howdah, kubernetes):
    flags = ["--cores", 999, "--start-timeout", "20s", "--queue-timeout", 0]
    done = howdah(*RUN, *flags, "true", status=124)
    assert "waiting for the cluster: worker cannot be scheduled" in done.stderr
    assert "Insufficient cpu" in howdah.show()["cause"]["message"]
    wait_for(lambda: not kubernetes.objects(), 90)


def test_a_run_waits_for_quota_and_starts_when_there_is_room(howdah, kubernetes):
    kubernetes.own_namespace()
    kubernetes.add("v1", "ResourceQuota", "small", spec={"hard": {"pods": "1"}})
    client = howdah.start(*RUN, "echo", "up")
    assert any("worker cannot get a pod: exceeded quota: small" in line for line in client.stderr)
    assert "exceeded quota" in howdah.show()["diagnostics"]
    kubernetes.kubectl("patch", "quota", "small", "-p", '{"spec": {"hard": {"pods": "2"}}}')
    assert client.communicate(timeout=120)[0] == "[worker-0] up\n"


def test_an_image_that_cannot_be_pulled_is_named_and_ctrl_c_leaves_nothing(howdah, kubernetes):
    client = howdah.start(*RUN, "--image", "localhost:5000/absent:1", "true")
    assert any("cannot pull the image localhost:5000/absent:1" in line for line in client.stderr)
    client.send_signal(signal.SIGINT)
    assert client.wait(60) == 130
    wait_for(lambda: not kubernetes.objects(), 90)


def test_an_image_without_a_shell_fails_at_once(howdah, kubernetes):
    done = howdah(*RUN, "--image", "localhost/pause:1", "true", status=125)
    assert "--image needs sh" in done.stderr
    wait_for(lambda: not kubernetes.objects(), 90)


def test_a_run_that_nobody_reads_frees_its_pods_and_then_expires(howdah, kubernetes):
    howdah(*RUN, "-d", "-n", 2, "--spares", 1, "true")

    def statuses():
        return [job["status"].get("completionTime") for job in kubernetes.objects("jobs")]

    wait_for(lambda: all(statuses()), 120)
    assert {pod["status"]["phase"] for pod in kubernetes.objects("pods")} == {"Succeeded"}
    (owner,) = kubernetes.objects("jobs", ",howdah/role=coordinator")
    assert owner["spec"]["ttlSecondsAfterFinished"] == 3600
    assert "activeDeadlineSeconds" not in owner["spec"]
    nothing = {"KUBECONFIG": os.devnull, "KUBERNETES_SERVICE_HOST": None}
    assert howdah.json("show", "last", env=nothing)["status"] == "succeeded"
    sooner = '{"spec": {"ttlSecondsAfterFinished": 1}}'
    kubernetes.kubectl("patch", "job", owner["metadata"]["name"], "-p", sooner)
    wait_for(lambda: not kubernetes.objects(), 90)


def test_a_run_whose_job_is_deleted_is_stopped(howdah, kubernetes):
    client = howdah.start(*RUN, "--grace", "1s", "sh", "-c", TASK)
    assert client.stdout.readline()
    kubernetes.kubectl("delete", "job", howdah.show()["application"], user="tester")
    assert "was deleted" in client.communicate(timeout=90)[1]
    assert howdah.show()["status"] == "stopped"
    wait_for(lambda: not kubernetes.objects(), 90)
