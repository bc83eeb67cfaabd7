"""The ways of kubeconfig to name a cluster and a user, against the real API server."""

import base64
import json
import os
import shutil

import pytest
from kubernetes_cluster import KUBERNETES_MARKS

pytestmark = KUBERNETES_MARKS
PLUGIN = """
    #!/bin/sh
    echo "$1 $COLOUR $KUBERNETES_EXEC_INFO" >>"$(dirname "$0")/calls"
    echo "open the page and type 1234" >&2
    cat "$(dirname "$0")/answer.$(grep -c . "$(dirname "$0")/calls")"
"""


@pytest.fixture
def known(howdah, kubernetes):
    """The server and the token. The certificates are copied to the folder kube."""
    (howdah.cwd / "kube").mkdir()
    for name in ("server.crt", "tester.crt", "tester.key"):
        shutil.copy(kubernetes.folder / name, howdah.cwd / "kube")
    config = json.loads((kubernetes.folder / "tester.yaml").read_text())
    return config["clusters"][0]["cluster"]["server"], config["users"][0]["user"]["token"]


@pytest.fixture
def log_in(howdah, known):
    def attempt(user, cluster=None, status=0):
        trusted = {"server": known[0], "certificate-authority": "server.crt"}
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "b", "user": "c"}}],
            "clusters": [{"name": "b", "cluster": trusted | (cluster or {})}],
            "users": [{"name": "c", "user": user}],
        }
        env = {"KUBECONFIG": howdah.write("kube/config", json.dumps(config))}
        flags = ["--on", "kubernetes", "--namespace", "training", "--pyenv", "none", "--dry-run"]
        return howdah("run", *flags, "true", env=env, status=status).stderr

    return attempt


def test_tokens_and_certificates(howdah, known, log_in):
    files = {"client-certificate": "tester.crt", "client-key": "tester.key"}
    log_in(files)
    contents = {key: (howdah.cwd / "kube" / name).read_bytes() for key, name in files.items()}
    log_in({f"{key}-data": base64.encodebytes(pem).decode() for key, pem in contents.items()})
    howdah.write("kube/token", f"{known[1]}\r\n")
    log_in({"tokenFile": "token"})
    assert "does not accept your credentials" in log_in({"token": "stale"}, status=125)
    assert "cannot impersonate" in log_in({"token": known[1], "as": "admin"}, status=125)
    assert "missing.crt" in log_in(files | {"client-certificate": "missing.crt"}, status=125)


def test_the_server_must_prove_who_it_is(known, log_in):
    user, stranger = {"token": known[1]}, {"certificate-authority": "tester.crt"}
    assert "certificate-authority in kubeconfig" in log_in(user, stranger, status=125)
    log_in(user, {"certificate-authority": "", "insecure-skip-tls-verify": True})
    log_in(user, {"tls-server-name": "kubernetes"})
    assert "certificate" in log_in(user, {"tls-server-name": "another"}, status=125)


def test_a_plug_in_is_asked_once_and_again_when_its_token_is_refused(howdah, known, log_in):
    howdah.write("kube/plugin", PLUGIN).chmod(0o755)
    pems = [(howdah.cwd / f"kube/tester.{suffix}").read_text() for suffix in ("crt", "key")]
    answers = [{"token": "stale"}, {"token": known[1]}]
    answers.append({"clientCertificateData": pems[0], "clientKeyData": pems[1]})
    for number, status in enumerate(answers, 1):
        howdah.write(f"kube/answer.{number}", json.dumps({"status": status}))
    plugin = {"command": "./plugin", "args": ["get"], "env": [{"name": "COLOUR", "value": "red"}]}
    plugin |= {"apiVersion": "client.authentication.k8s.io/v1", "provideClusterInfo": True}
    assert "type 1234" in log_in({"exec": plugin})
    _, call = (howdah.cwd / "kube/calls").read_text().splitlines()
    assert json.loads(call.removeprefix("get red "))["spec"]["cluster"]["server"] == known[0]
    log_in({"exec": plugin})
    assert "exited with status 1" in log_in({"exec": plugin}, status=125)
    absent = {"command": "no-such-plugin", "installHint": "get it from the portal"}
    assert "get it from the portal" in log_in({"exec": absent}, status=125)


def test_several_files_are_merged_and_the_first_wins(howdah, kubernetes):
    text = """
        current-context: mine
        contexts:
        - {name: mine, context: {cluster: dev, user: tester, namespace: default}}
        - {name: 7, context: {cluster: dev, user: tester, namespace: training}}
    """
    first, empty = howdah.write("first", text), howdah.write("empty", "")
    env = {"KUBECONFIG": f"absent:{empty}:{first}::{howdah.env['KUBECONFIG']}"}
    run = ["run", "--on", "kubernetes", "--pyenv", "none", "--dry-run"]
    assert 'namespace "default"' in howdah(*run, "true", env=env, status=125).stderr
    howdah(*run, "--context", 7, "true", env=env)
    nothing = {"KUBECONFIG": os.devnull, "KUBERNETES_SERVICE_HOST": None}
    assert "no Kubernetes cluster" in howdah(*run, "true", env=nothing, status=2).stderr


@pytest.mark.full
def test_a_pod_starts_a_run_with_its_own_account(howdah, kubernetes):
    kubernetes.own_namespace()
    account = f"--serviceaccount={kubernetes.namespace}:default"
    kubernetes.kubectl("create", "rolebinding", "pods", "--clusterrole=edit", account)
    template = howdah.write("pod.yaml", "automountServiceAccountToken: true")
    flags = ["run", "--on", "kubernetes", "--pyenv", "none"]
    inner = [*flags, "--image", howdah.env["HOWDAH_TEST_IMAGE"], "--store", kubernetes.store]
    # The test cluster has no Services, so the API server goes by its own address.
    server = ["KUBERNETES_SERVICE_HOST=10.77.0.1", "KUBERNETES_SERVICE_PORT=6443"]
    done = howdah(
        *flags, "--pod-template", template, "env", *server, "howdah", *inner, "echo", "hi"
    )
    assert done.stdout == "[worker-0] [worker-0] hi\n"
