"""Runs on real sshds, whose hosts cannot see the store or connect to this machine."""

import hashlib
import json
import os
import signal
import subprocess

import pytest
from servers import needs_s3, own_cluster
from ssh_cluster import Ssh
from support import ROOT, tools, wait_for

pytestmark = pytest.mark.root("ssh")
full = pytest.mark.full

BARE = ["--on", "ssh", "--pyenv", "none"]
# It says who and where it is, and waits for the file "finish" in /tmp, which the hosts share.
GATED = """
    echo $HOWDAH_ATTEMPT $(hostname) $WORLD_SIZE
    until [ -e "$FINISH" ]; do sleep 0.05; done
    echo done
"""


def on(hosts, *flags):
    return ["run", *BARE, "--hosts", hosts, *flags]


def start_gated(howdah, hosts, *flags):
    howdah(*on(hosts, "-d", "-e", f"FINISH={howdah.cwd}/finish", *flags), "sh", "-c", GATED)


def wait_for_line(howdah, text, seconds=60):
    wait_for(lambda: text in howdah("logs").stdout, seconds)


def finish(howdah):
    howdah.write("finish", "")
    return howdah.json("attach")


def events(howdah, name):
    lines = howdah("logs", "--file", "events.jsonl").stdout.splitlines()
    return [event for event in map(json.loads, lines) if event["event"] == name]


def wait_for_notice(howdah, text, seconds=60):
    wait_for(lambda: any(text in one["message"] for one in events(howdah, "notice")), seconds)


@pytest.fixture
def own_ssh(howdah):
    with own_cluster("ssh") as variables, Ssh(howdah, variables) as pointed:
        yield pointed


@pytest.mark.unsanitized
def test_the_xgboost_example_trains(howdah, ssh):
    job = ["-f", ROOT / "examples/xgboost_digits.yaml", "-n", 2, "--pyenv", tools("xgboost")]
    run = howdah.json("run", *job, "--on", "ssh", "--hostfile", ssh.hostfile, timeout=280)
    first, second = (result["model_sha256"] for result in run["results"].values())
    assert first == second and run["metrics"]["accuracy"] > 0.94
    assert [task["host"] for task in run["tasks"]] == ["node1", "node2"]


@full
@pytest.mark.micromamba("PyTorch")
@pytest.mark.unsanitized
@pytest.mark.timeout(900)
def test_the_ddp_example_trains(howdah, ssh):
    job = ["-n", 2, "--pyenv", tools("torch"), ROOT / "examples/torch_ddp.py"]
    run = howdah.json("run", "--on", "ssh", "--hosts", "node1,node2", *job, timeout=850)
    first, second = (result["weights_sha256"] for result in run["results"].values())
    assert first == second and run["metrics"]["accuracy"] > 0.95
    assert os.path.getsize(f"{run['checkpoint_dir']}/last.pt")


def test_files_travel_both_ways_and_a_later_run_resumes_with_them(howdah, ssh):
    howdah.write("data", "shipped\n")
    script = f"""
        [ ! -e {howdah.store} ] && [ "$HOME" = /home/tester ] || exit 9
        [ ! -e model ] || exec echo $(hostname) $(cat data model "$HOWDAH_CHECKPOINT_DIR"/*)
        echo shard $RANK > "$HOWDAH_CHECKPOINT_DIR/$(printf '\\377')$RANK"
        [ $RANK = 1 ] || echo weights > model
    """
    run = howdah.json(*on("node1,node2", "-n", 2, "--file", "data"), "sh", "-c", script)
    with open(os.fsencode(run["checkpoint_dir"]) + b"/\xff1") as shard:
        assert shard.read() == "shard 1\n"
    assert sorted(howdah("rerun", "last", "--resume").stdout.splitlines()) == [
        f"[worker-{rank}] node{rank + 1} shipped weights shard 0 shard 1" for rank in (0, 1)
    ]
    wait_for(lambda: not howdah.processes())
    assert run["id"] not in ssh.run("node1", "ls /var/tmp")


def test_hosts_reach_only_what_their_run_needs(howdah, ssh):
    other = howdah.json("run", "echo", "private")
    script = f"""
        fs() {{ "$HOWDAH_PROGRAM" fs "$@" 2>&1 </dev/null; }}
        fs cat "$HOWDAH_RUN_DIR/../{other["id"]}/job.json"
        fs ls "$HOWDAH_RUN_DIR/../.."
        fs put - "$HOWDAH_RUN_DIR/job.json"
        fs rm -r "$HOWDAH_RUN_DIR"
        fs put - "$HOWDAH_CHECKPOINT_URL/allowed"
    """
    said = howdah(*on("node3"), "sh", "-c", script).stdout
    assert (said.count("may not read"), said.count("may not change")) == (2, 2)
    assert os.listdir(howdah.show()["checkpoint_dir"]) == ["allowed"]


def test_a_dropped_connection_loses_nothing(howdah, ssh):
    script = """
        head -c 20m /dev/urandom > "$HOWDAH_CHECKPOINT_DIR/state"
        echo $(sha256sum < "$HOWDAH_CHECKPOINT_DIR/state")
        i=0; until [ -e "$FINISH" ]; do echo $((i += 1)); sleep 0.01; done
    """
    howdah(*on("node2", "-d", "-e", f"FINISH={howdah.cwd}/finish"), "sh", "-c", script)
    for _ in range(3):
        lines = howdah("logs").stdout.count("\n")
        wait_for(lambda lines=lines: howdah("logs").stdout.count("\n") > lines)
        (session,) = wait_for(lambda: ssh.sessions("node2"))
        session.kill()
        wait_for(lambda session=session: set(ssh.sessions("node2")) - {session})
    run = finish(howdah)
    digest, *numbers = howdah("logs", "--raw").stdout.splitlines()
    assert run["attempts"] == 1 and numbers == [str(i + 1) for i in range(len(numbers))]
    with open(f"{run['checkpoint_dir']}/state", "rb") as state:
        assert digest == f"{hashlib.sha256(state.read()).hexdigest()} -"


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("Port=23", "node1 could not be reached: ssh: connect to host 10.88.0.11 port 23"),
        ("User=stranger", "node1 refused your key"),
        ("UserKnownHostsFile=known", "node1 has a host key that ssh does not know"),
        pytest.param("HostName=10.88.0.99", "node1 could not be reached", marks=full),
        pytest.param("HostKeyAlias=10.88.0.12", "node1 has a host key that differs", marks=full),
    ],
)
def test_a_host_that_cannot_be_used_is_named(howdah, ssh, option, words):
    done = howdah(*on("node1", "-d", "--ssh-option", option), "true", status=125)
    assert words in done.stderr
    assert not (howdah.cwd / "known").exists() and not howdah.json("ls")
    wait_for(lambda: not howdah.processes())


def test_no_process_outlives_a_coordinator_that_is_killed(howdah, ssh):
    howdah(*on("node1", "-d"), "sh", "-c", "(setsid sleep 600 &); exec sleep 600")
    wait_for(lambda: len(howdah.processes("sleep")) == 2)
    (coordinator,) = howdah.processes("howdah-coord")
    coordinator.kill()
    wait_for(lambda: not howdah.processes())
    assert howdah.show()["status"] == "lost"


def test_the_doctor_examines_each_host(howdah, ssh):
    report = howdah.json("doctor", "--on", "ssh", "--hosts", "node1,stranger@node2", status=125)
    first, second = (one for one in report["findings"] if one["check"] == "host")
    assert first["status"] != "failed" and first["message"].startswith("node1")
    assert "node2 refused your key" in second["message"] and "ssh-copy-id" in second["fix"]


@full
def test_slots_are_filled_in_turn_and_other_hosts_evenly(howdah, ssh):
    for hosts, count, expected in [("node1:4,node2:4", 3, "112"), ("node1,node2,node3", 4, "1123")]:
        run = howdah.json(*on(hosts, "-n", count, "--procs", 2), "true")
        assert "".join(task["host"][-1] for task in run["tasks"]) == expected


@full
def test_tasks_have_the_address_that_ssh_came_to_behind_a_jump_host(howdah, ssh):
    flags = ["--ssh-option", "ProxyJump=node1", "-n", 2, "--port-range", "30000-30000"]
    said = howdah(*on("node2,node3", *flags), "sh", "-c", "echo $MASTER_ADDR $SSH_CLIENT").stdout
    assert said.count("] 10.88.0.12 10.88.0.11 ") == 2


@full
def test_the_coordinators_own_machine_can_be_a_host(howdah, ssh):
    run = howdah.json(*on("head", "-n", 2, "--interface", "lo"), "sh", "-c", "echo $RANK > r$RANK")
    assert sorted(os.listdir(f"{run['dir']}/outputs")) == ["r0", "r1"]


@full
@needs_s3
def test_hosts_reach_a_remote_store_themselves(howdah, ssh, s3):
    howdah.env["HOWDAH_STORE"] = str(s3)
    script = 'echo $HOWDAH_RUN_DIR > "$HOWDAH_CHECKPOINT_DIR/dir"'
    run = howdah.json(*on("head", "--interface", "lo"), "sh", "-c", script)
    assert howdah("fs", "cat", f"{run['checkpoint_dir']}/dir").stdout == f"{run['dir']}\n"


@full
def test_a_checkpoint_folder_is_this_machines(howdah, ssh):
    folder = howdah.store.parent / "checkpoints"
    script = 'cd "$HOWDAH_CHECKPOINT_DIR"; echo step >> steps'
    for _ in range(2):
        howdah(*on("node1", "--checkpoint-dir", folder), "sh", "-c", script)
    assert (folder / "steps").read_text() == "step\nstep\n"


@full
def test_a_run_that_was_lost_is_resumed_from_its_last_snapshot(howdah, ssh):
    script = "[ ! -e state ] || exec cat state; echo saved > state; exec sleep 600"
    howdah(*on("node1", "-d"), "sh", "-c", script)
    wait_for(lambda: "state" in howdah("get", "--list", "last", status=None).stdout, 60)
    (coordinator,) = howdah.processes("howdah-coord")
    coordinator.kill()
    wait_for(lambda: not howdah.processes())
    assert howdah("rerun", "last", "--resume").stdout == "[worker-0] saved\n"


@full
def test_a_hosts_disks_can_be_chosen(howdah, ssh):
    disks = ["-e", "HOWDAH_CACHE=/home/tester/a b", "-e", "TMPDIR=/home/tester/disk"]
    said = howdah(*on("node3", *disks), "sh", "-c", "echo $HOWDAH_PROGRAM; pwd").stdout
    assert "] /home/tester/a b/runtimes/" in said and "] /home/tester/disk/" in said


@full
def test_an_open_master_stands_in_for_a_login_and_a_restart_needs_none(howdah, ssh):
    path = f"ControlPath={ssh.hidden.name}/master"
    master = subprocess.Popen(["ssh", "-MN", "-o", path, "node1"], env=howdah.env)
    wait_for(lambda: os.path.exists(path.partition("=")[2]))
    options = ["--ssh-option", path, "--ssh-option", "PubkeyAuthentication=no", "--restarts", 1]
    run = howdah.json(*on("node1", *options), "sh", "-c", "[ $HOWDAH_ATTEMPT = 1 ]")
    assert (run["attempts"], len(events(howdah, "placed")), master.poll()) == (2, 1, None)
    master.terminate()
    master.wait()


@full
def test_a_run_outlives_its_client(howdah, ssh):
    words = [*on("node1", "-e", f"FINISH={howdah.cwd}/finish"), "sh", "-c", GATED]
    client = howdah.start(*words, start_new_session=True)
    assert client.stdout.readline()
    os.killpg(client.pid, signal.SIGHUP)
    assert client.wait() == -signal.SIGHUP
    assert finish(howdah)["status"] == "succeeded"


@full
def test_a_host_that_is_not_needed_may_fail(howdah, ssh):
    run = howdah.json(*on("stranger@node1,node2,node3", "-n", 2), "true")
    assert sorted(task["host"] for task in run["tasks"]) == ["node2", "node3"]
    (warning,) = run["warnings"]
    assert "node1 refused your key" in warning


@full
def test_a_host_that_fails_its_check_is_avoided(howdah, ssh):
    check = ["--health-check", "[ $(hostname) != node1 ]"]
    assert howdah(*on("node1,node2", *check), "hostname").stdout == "[worker-0] node2\n"


@full
def test_a_host_with_a_talkative_shell_and_no_usable_home(howdah, own_ssh):
    passwd = own_ssh.folder / "node1/passwd"
    passwd.write_text(passwd.read_text().replace("/bin/sh", "/bin/bash"))
    own_ssh.run("node1", "printf 'printf Welcome; echo hello >&2' > .bashrc; touch .cache")
    assert howdah(*on("node1"), "hostname").stdout == "[worker-0] node1\n"
    assert "unpacked" in own_ssh.run("node1", "ls /var/tmp/howdah-0/runtimes")


@full
def test_a_spare_takes_the_place_of_a_host_that_is_rebooted(howdah, own_ssh):
    start_gated(howdah, "node1,node2,node3", "-n", 2, "--spares", 1)
    wait_for_line(howdah, "[worker-1] 0 node")
    wait_for(lambda: len(events(howdah, "standing_by")) > len(events(howdah, "promoted")))
    # A spare that is ready first takes a worker's place from the start.
    hosts = {one["task"]: one["host"] for one in events(howdah, "joined")}
    own_ssh.daemon("kill", hosts["worker-1"])
    own_ssh.daemon("start", hosts["worker-1"])
    wait_for_line(howdah, f"[worker-1] 1 {hosts['spare-0']} 2")
    wait_for(lambda: len(events(howdah, "standing_by")) > len(events(howdah, "promoted")))
    (cause,) = finish(howdah)["restarts"]
    assert (cause["task"], cause["host"], cause["kind"]) == ("worker-1", hosts["worker-1"], "lost")
    assert "reboot" in cause["message"]


@full
def test_a_gang_grows_with_a_host_that_comes_and_shrinks_when_it_dies(howdah, own_ssh):
    own_ssh.daemon("kill", "node2")
    start_gated(howdah, "node1,node2", "-n", "1:2", "--resize-interval", "1s", "--grace", "1s")
    wait_for_line(howdah, "[worker-0] 0 node1 1")
    own_ssh.daemon("start", "node2")
    wait_for_line(howdah, "[worker-1] 1 node2 2")
    own_ssh.daemon("kill", "node2")
    wait_for_line(howdah, "[worker-0] 2 node1 1", 120)
    assert [cause["kind"] for cause in finish(howdah)["restarts"]] == ["resize", "lost"]


@full
def test_a_run_waits_while_this_machine_is_cut_off(howdah, own_ssh):
    start_gated(howdah, "node1,node2", "-n", 2)
    wait_for_line(howdah, "[worker-1] 0 node2 2")
    own_ssh.set_link("bridge0", "down")
    with pytest.raises(subprocess.TimeoutExpired):  # for longer than a link may be silent
        howdah("attach", timeout=90)
    own_ssh.set_link("bridge0", "up")
    wait_for_notice(howdah, "connected to node2 again")
    assert finish(howdah)["attempts"] == 1
    assert howdah("logs").stdout.count("done") == 2


@full
def test_a_host_that_stays_cut_off_ends_its_tasks(howdah, own_ssh):
    howdah(*on("node1", "-d", "--disconnect-timeout", "1s"), "sleep", 600)
    wait_for(lambda: howdah.processes("sleep"))
    own_ssh.set_link("node1", "down")
    cause = howdah.json("attach", status=125)["cause"]
    assert cause["kind"] == "lost" and "node1 could not be reached" in cause["message"]
    wait_for(lambda: not howdah.processes())
