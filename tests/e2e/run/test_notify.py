"""--notify, against a webhook of the test's own on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from engines import on_every_engine
from support import wait_for

FAILS_ONCE = """
    import os
    if os.environ["HOWDAH_ATTEMPT"] == "0":
        raise ValueError("bad batch")
    """


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.may_answer.wait()
        is_right = (self.path, self.headers["Content-Type"], list(body)) == (
            "/hook/swordfish",
            "application/json",
            ["text"],
        )
        status = self.server.statuses.pop(0) if self.server.statuses else 200 if is_right else 400
        if status == 200:
            self.server.texts.append(body["text"])
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook(howdah):
    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server:
        server.texts, server.statuses, server.may_answer = [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/hook/swordfish"
        server.may_answer.set()
        howdah.env["no_proxy"] = "127.0.0.1"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def all_posts(howdah, webhook):
    wait_for(lambda: not howdah.processes("howdah-notify"), 120)
    return webhook.texts


@pytest.mark.parametrize("flags", [[], ["--detach"]])
def test_a_restart_and_the_end_are_posted_once(howdah, webhook, flags):
    howdah.write("train.py", FAILS_ONCE)
    howdah("run", *flags, "--notify", webhook.url, "--restarts", 1, "train.py")
    restart, end = all_posts(howdah, webhook)
    start = f"Run {howdah.show()['id']} (`train.py`) "
    assert restart.startswith(start + "restarted after attempt 0.")
    assert "cause: worker-0 raised ValueError: bad batch" in restart
    assert end.startswith(start + "succeeded after ")


def test_a_restart_is_posted_while_the_run_goes_on_and_so_is_its_loss(howdah, webhook):
    task = '[ "$HOWDAH_ATTEMPT" = 1 ] && exec sleep 600'
    howdah("run", "-d", "--restarts", 1, "sh", "-c", task, env={"HOWDAH_NOTIFY": webhook.url})
    assert "exited with status 1" in wait_for(lambda: webhook.texts)[0]
    howdah.processes("howdah-coord")[0].kill()
    assert "was lost" in all_posts(howdah, webhook)[1]


def test_a_tasks_words_stay_text_and_hold_no_secret(howdah, webhook):
    howdah.write("vars", "DATABASE=opensesame")
    howdah.write(
        "train.py",
        """
        import os, sys
        raise OSError(f"``` <!channel> & {os.environ['DATABASE']} {sys.argv[2]}")
        """,
    )
    flags = ["--notify", webhook.url, "--env-file", "vars", "--name", "`<a|b>"]
    howdah("run", *flags, "train.py", "--password", "letmein", status=1)
    (text,) = all_posts(howdah, webhook)
    assert "(`'&lt;a|b&gt;`) failed" in text and "''' &lt;!channel&gt; &amp; " in text
    assert "opensesame" not in text and "letmein" not in text and text.count("```") == 2


def test_a_sweep_posts_its_best_trial(howdah, webhook):
    report = """echo '{"metrics": {"loss": {x}}}' >>$HOWDAH_REPORT"""
    flags = ["--notify", webhook.url, "--vary", "x=3,2", "--minimize", "loss"]
    howdah("sweep", *flags, "sh", "-c", report)
    (text,) = all_posts(howdah, webhook)
    assert "best: trial 1, with loss=2 and x=2" in text


def test_the_url_is_kept_secret(howdah, webhook):
    howdah.write("other.yaml", f"notify: {webhook.url}")
    flags = ["--notify", webhook.url, "--code", "."]
    said = howdah("run", "--dry-run", *flags, "true").stdout
    assert "notify: null  # --notify" in said
    client = howdah.start("run", *flags, "sh", "-c", "ls; echo up; exec sleep 600")
    assert client.stdout.readline() == "[worker-0] up\n"
    assert "swordfish" not in str([process.cmdline() for process in howdah.processes()])
    assert "****" in str(psutil.Process(client.pid).cmdline())
    howdah("stop", "last")
    assert "was stopped" in all_posts(howdah, webhook)[0]
    said += "".join(client.communicate()) + howdah("show").stdout
    said += howdah("run", "--notify", "htps://a/swordfish", "true", status=2).stderr
    stored = b"".join(path.read_bytes() for path in howdah.store.rglob("*") if path.is_file())
    assert "swordfish" not in said and b"swordfish" not in stored
    assert "give --notify again" in howdah("rerun", "last", "--dry-run").stderr
    again = howdah("rerun", "last", "--dry-run", env={"HOWDAH_NOTIFY": webhook.url})
    assert "notify: null  # HOWDAH_NOTIFY" in again.stdout and "again" not in again.stderr


def test_none_turns_it_off(howdah, webhook):
    howdah("run", "--notify", "none", "true", env={"HOWDAH_NOTIFY": webhook.url})
    assert all_posts(howdah, webhook) == []


def test_a_refusal_is_reported_and_fails_no_run(howdah, webhook):
    webhook.statuses.append(404)
    said = howdah("run", "--notify", webhook.url, "true").stderr
    assert all_posts(howdah, webhook) == []
    assert "notification was not delivered" in said and "swordfish" not in said
    assert f"127.0.0.1:{webhook.server_port} answered HTTP 404" in howdah("show").stdout


def test_a_busy_webhook_is_tried_again(howdah, webhook):
    webhook.statuses.append(503)
    howdah("run", "--notify", webhook.url, "true")
    assert len(all_posts(howdah, webhook)) == 1 and "not delivered" not in howdah("show").stdout


def test_a_silent_webhook_holds_no_run_up(howdah, webhook):
    webhook.may_answer.clear()
    howdah.write("train.py", FAILS_ONCE)
    said = howdah("run", "--notify", webhook.url, "--restarts", 1, "train.py").stderr
    assert "keeps trying in the background" in said and webhook.texts == []
    webhook.may_answer.set()
    assert len(all_posts(howdah, webhook)) == 2


def test_a_coordinator_posts_when_the_clients_machine_is_gone(howdah, webhook, on_hosts):
    flags = ["--on", "hosts", "--restarts", 1, "--notify", webhook.url]
    with on_hosts():
        task = f"until [ -e {howdah.cwd}/go ]; do sleep 0.02; done; test {{HOWDAH_ATTEMPT}} = 1"
        howdah("run", "--detach", *flags, "sh", "-c", task)
        wait_for(lambda: len(howdah.processes("howdah-notify")) == 2)
        (clients,) = [
            one for one in howdah.processes("howdah-notify") if "HOSTS_NODE" not in one.environ()
        ]
        clients.kill()
        howdah.write("go", "")
        restart, end = all_posts(howdah, webhook)
    assert "restarted" in restart and "succeeded" in end


@pytest.mark.parametrize("refusals", [0, 1])
def test_the_client_posts_only_what_the_coordinator_could_not(howdah, webhook, on_hosts, refusals):
    webhook.statuses += [403] * refusals
    with on_hosts():
        howdah("run", "--on", "hosts", "--notify", webhook.url, "true")
        assert len(all_posts(howdah, webhook)) == 1
    assert "not delivered" not in howdah("show").stdout


@pytest.mark.full
@on_every_engine
def test_on_every_engine(howdah, engine, webhook):
    if engine.name == "kubernetes":
        engine.cluster.forward(webhook.server_port)
    flags = [*engine.flags(), "--detach", "--restarts", 1, "--notify", webhook.url]
    task = f"test {{HOWDAH_ATTEMPT}} = 1 && until [ -e {howdah.cwd}/go ]; do sleep 0.1; done"
    run = howdah("run", *flags, "sh", "-c", task).stdout.strip()
    wait_for(lambda: webhook.texts, 200)
    titles = [" ".join(one.info["cmdline"] or []) for one in psutil.process_iter(["cmdline"])]
    notifiers = [title for title in titles if title.startswith(f"howdah-notify {run}")]
    assert len(notifiers) == (2 if engine.cluster else 1)
    howdah.write("go", "")
    wait_for(lambda: len(webhook.texts) >= 2, 200)
    restart, end = all_posts(howdah, webhook)
    assert "restarted" in restart and "succeeded" in end
