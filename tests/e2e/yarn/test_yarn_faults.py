"""Faults of processes, containers, nodes and YARN's own daemons."""

import contextlib
import functools
import json

import psutil
import pytest
from applications import ended, in_container, places, roles, running, sh, until
from boards import Browser, url_in
from servers import Yarn, own_cluster
from support import tools, wait_for

pytestmark = [pytest.mark.full, pytest.mark.timeout(600)]

COUNT = "i=0; until [ -e {gate} ]; do i=$((i + 1)); echo $i; sleep 0.05; done; echo end"


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def tasks_left(howdah):
    return howdah.processes(other_than="howdah")


def assert_counted_once(text, task):
    *numbers, last = (line.split()[1] for line in text.splitlines() if line.startswith(f"[{task}]"))
    assert numbers == [str(number) for number in range(1, len(numbers) + 1)]
    assert last == "end"


def test_dead_helpers_are_replaced_beside_the_coordinators_threads(howdah, yarn, tmp_path):
    gate = tmp_path / "gate"
    script = COUNT.format(gate=gate) + '; echo saved > "$HOWDAH_CHECKPOINT_DIR/model"'
    howdah("run", *sh(script, "--detach"))
    run = running(howdah)
    (first,) = roles(run, "upload")
    kill([first, *roles(run, "commit")])
    wait_for(lambda: set(roles(run, "upload")) - {first}, 60)
    gate.touch()
    assert ended(yarn, run)["finalStatus"] == "SUCCEEDED"
    assert_counted_once(howdah("logs").stdout, "worker-0")
    assert howdah("fs", "cat", f"{run['dir']}/checkpoints/model").stdout == "saved\n"


def test_a_restart_stays_in_its_containers(howdah, yarn):
    script = 'echo "$CONTAINER_ID"; [ $HOWDAH_INDEX$HOWDAH_ATTEMPT != 10 ]'
    lines = howdah("run", *sh(script, "-n", 2, "--restarts", 1)).stdout.splitlines()
    run = howdah.show()
    assert run["attempts"] == 2
    assert lines.count(f"[worker-1] {places(run)[1]}") == 2


@pytest.mark.parametrize("victim", ["super", "agent"])
def test_a_container_that_dies_leaves_nothing_and_is_replaced(howdah, yarn, victim):
    script = "[ $HOWDAH_ATTEMPT = 1 ] || { (setsid sleep 600 &); sleep 600; }"
    howdah("run", "-d", *sh(script, "-n", 2, "--restarts", 1))
    before = running(howdah)
    in_container(before, victim, places(before)[1]).kill()
    after = howdah.json("attach")
    assert [(cause["task"], cause["kind"]) for cause in after["restarts"]] == [("worker-1", "lost")]
    assert places(after)[0] == places(before)[0] and places(after)[1] != places(before)[1]
    assert not tasks_left(howdah)


def test_a_lost_container_is_blamed_rather_than_the_peer_that_noticed_first(howdah, yarn, tmp_path):
    script = f"""
        [ $HOWDAH_INDEX = 1 ] && {{ echo $$ > {tmp_path}/pid; exec sleep 600; }}
        {until(tmp_path / "pid")}
        while kill -0 "$(cat {tmp_path}/pid)"; do sleep 0.01; done; exit 1
    """
    howdah("run", "-d", *sh(script, "-n", 2))
    run = running(howdah)
    in_container(run, "super", places(run)[1]).terminate()
    cause = howdah.json("attach", status=125)["cause"]
    assert cause["task"] == "worker-1" and "killed by SIGTERM" in cause["message"]


def cause_of_hogging(howdah, hog):
    script = f'exec python3 -c "import mmap, time; {hog}; time.sleep(600)"'
    run = howdah.json("run", *sh(script), status=137)
    cause = run["cause"]
    assert (cause["kind"], cause["hint"]) == ("oom", "raise --memory")
    assert "it used " in cause["message"] and "the limit is 256 M" in cause["message"]
    assert run["tasks"][0]["peak_memory_bytes"] > 200 << 20
    return cause["message"]


@pytest.mark.unsanitized
def test_the_memory_limit_holds_where_yarn_does_not_check_it(howdah, yarn):
    assert "YARN" not in cause_of_hogging(howdah, "b = bytearray(b'x') * (400 << 20)")


@pytest.mark.parametrize(
    "victims", [["coord"], ["coord", "commit", "upload"]], ids=["alone", "with its uploader"]
)
def test_a_killed_application_master_comes_back(howdah, yarn, tmp_path, victims):
    client = howdah.start("run", *sh(COUNT.format(gate=tmp_path / "gate"), "-n", 2))
    first = client.stdout.readline()
    before = running(howdah)

    def has_epoch(epoch):
        return (
            json.loads(howdah("fs", "cat", f"{before['dir']}/lease.json").stdout)["epoch"] == epoch
        )

    for successor in (2, 3):
        kill([process for name in victims for process in roles(before, name)])
        wait_for(functools.partial(has_epoch, successor), 90)
    (tmp_path / "gate").touch()
    live = first + client.stdout.read()
    assert client.wait() == 0
    assert "a new coordinator has taken over" in client.stderr.read()
    after = howdah.show()
    assert (after["attempts"], places(after)) == (1, places(before))
    assert [task["pids"] for task in after["tasks"]] == [task["pids"] for task in before["tasks"]]
    for text in (live, howdah("logs").stdout):
        assert_counted_once(text, "worker-0")
        assert_counted_once(text, "worker-1")
    assert ended(yarn, after)["finalStatus"] == "SUCCEEDED"


def test_yarns_own_kill_leaves_no_process_and_a_true_record(howdah, yarn):
    def outside_runs():
        names = (entry["name"] for entry in howdah.json("fs", "ls", "-r", yarn.store))
        return {name for name in names if not name.startswith(("runs/", "aliases/"))}

    howdah.write("data", "shipped")
    other = howdah.json("run", *sh("cat data", "--file", "data"))
    howdah("fs", "put", "-", theirs := f"{other['checkpoint_dir']}/last", input="theirs")
    before = outside_runs()
    script = "trap '' TERM; (setsid sleep 600 &); sleep 600"
    client = howdah.start("run", *sh(script, "-n", 2, "--file", "data"))
    wait_for(lambda: len(howdah.json("ls")) == 2)
    run = running(howdah)
    howdah("fs", "put", "-", checkpoint := f"{run['checkpoint_dir']}/last", input="weights")
    yarn.command("application", "-kill", run["application"])
    assert client.wait(60) == 130
    assert howdah("fs", "cat", checkpoint).stdout == "weights"
    wait_for(lambda: not tasks_left(howdah) and not roles(run))
    assert '"status": "stopped"' in howdah("fs", "cat", f"{run['dir']}/run.json").stdout
    assert "killed by user" in howdah.show()["cause"]["message"]
    # Uploads are named by their content and shared, so a run has no staging folder to leave.
    assert outside_runs() == before
    assert howdah("fs", "cat", theirs).stdout == "theirs"


def test_tensorboard_outlives_an_application_master_and_goes_with_yarns_kill(howdah, yarn):
    python = tools("tensorboard") / "bin/python"
    client = howdah.start("run", *sh("sleep 600", "--tensorboard", "--python", python))
    url = url_in(client.stderr)
    run = running(howdah)

    def endpoint():
        return howdah("fs", "cat", f"{run['dir']}/TensorBoard.task0", status=None).stdout

    wait_for(lambda: endpoint() == url)
    kill(roles(run, "co"))
    assert url_in(client.stderr) == url
    wait_for(lambda: endpoint() == url)
    assert b"TensorBoard" in Browser(url).page
    yarn.kill(run["application"])
    assert client.wait(60) == 130 and not endpoint()
    wait_for(lambda: not howdah.processes())


class TestOnAClusterOfTheirOwn:
    @pytest.fixture(scope="class")
    def variables(self):
        preemption = "yarn.resourcemanager.monitor.capacity.preemption"
        settings = {
            "yarn.node-labels.enabled": False,
            "yarn.nodemanager.resource.memory-mb": 4096,
            "yarn.nodemanager.resource.cpu-vcores": 5,
            # Otherwise it is left to cgroups, which take a native executor.
            "yarn.nodemanager.resource.memory.enforced": False,
            "yarn.resourcemanager.scheduler.monitor.enable": True,
            f"{preemption}.monitoring_interval": 500,
            f"{preemption}.max_wait_before_kill": 500,
            f"{preemption}.total_preemption_per_round": 1,
            f"{preemption}.natural_termination_factor": 1,
            "yarn.scheduler.capacity.root.default.capacity": 50,
            "yarn.scheduler.capacity.root.small.capacity": 50,
            "yarn.scheduler.capacity.root.small.maximum-capacity": 100,
            "yarn.scheduler.capacity.root.small.maximum-am-resource-percent": 0.01,
        }
        with own_cluster("yarn-ha", settings) as variables:
            yield variables

    @pytest.fixture
    def yarn(self, howdah, variables):
        with Yarn(howdah, variables) as yarn:
            yield yarn

    def test_part_of_a_gang_never_starts_and_is_given_back(self, howdah, yarn, tmp_path):
        # One user may pass the queue's share, half of the cluster, by one container.
        flags = ["--queue", "small", "-n", 4, "--memory", "2g", "--start-timeout", "30s"]
        stderr = howdah("run", *sh(f"touch {tmp_path}/started", *flags), status=124).stderr
        assert "can have at most 8 GiB" in stderr
        assert "waiting for YARN, with 2 of 4 containers: worker needs 2 more of 2 GiB" in stderr
        assert "only 2 of 4 tasks were ready" in stderr
        assert not (tmp_path / "started").exists()
        assert ended(yarn, howdah.show())["finalStatus"] == "FAILED"
        wait_for(lambda: not roles(howdah.show()))

    def test_a_full_queue_is_explained_and_the_wait_can_be_ended(self, howdah, yarn):
        howdah("run", "-d", *sh("sleep 600", "--queue", "small"))
        running(howdah)
        late = howdah("run", *sh("true", "--queue", "small", "--start-timeout", "6s"), status=124)
        assert "waiting for the cluster to start application_" in late.stderr
        assert "AM resource limit exceeded" in late.stderr  # the scheduler's words
        assert howdah.show()["cause"]["kind"] == "start_timeout"
        assert yarn.report(howdah.show()["application"])["state"] == "KILLED"

        howdah("run", "-d", *sh("true", "--queue", "small"))
        assert howdah.show()["status"] == "pending"
        assert howdah.json("stop", "last")["status"] == "stopped"

    @pytest.mark.unsanitized
    def test_yarns_kill_for_memory_is_reported_as_that(self, howdah, yarn):
        # A mapped file does not count for the agent, but does for YARN.
        mapped = "f = open('big', 'w+b'); f.truncate(400 << 20); b = mmap.mmap(f.fileno(), 0)"
        assert "YARN killed" in cause_of_hogging(howdah, f"{mapped}; b.find(b'x')")

    def test_preemption_uses_up_no_restart(self, howdah, yarn):
        script = "[ $HOWDAH_ATTEMPT != 0 ] || sleep 600"
        size = ["--memory", "1792m", "--cores", 2]
        borrower = howdah("run", "-d", *sh(script, "-n", 4, *size)).stdout.strip()
        running(howdah)
        howdah("run", *sh("true", "--queue", "small", *size))
        run = howdah.json("attach", borrower)
        assert [cause["kind"] for cause in run["restarts"]] == ["preempted"]

    def test_a_node_on_which_attempts_keep_failing_is_avoided(self, howdah, yarn, tmp_path):
        script = f"""
            [ -e {tmp_path}/bad ] || echo "$NM_HOST" > {tmp_path}/bad
            touch saved-$HOWDAH_ATTEMPT
            [ "$NM_HOST" != "$(cat {tmp_path}/bad)" ] && echo saved-*
        """
        done = howdah("run", *sh(script, "--restarts", 5))
        bad = (tmp_path / "bad").read_text().strip()
        assert f"attempts keep failing on {bad}" in done.stderr
        assert done.stdout == "[worker-0] saved-0 saved-1 saved-2 saved-3\n"
        run = howdah.show()
        assert [cause["host"] for cause in run["restarts"]] == [bad] * 3
        assert run["tasks"][0]["host"] != bad

    @pytest.mark.parametrize("fault", ["failover", "restart"])
    def test_a_run_outlives_its_resource_manager(self, howdah, yarn, tmp_path, fault):
        script = f"[ $HOWDAH_ATTEMPT = 1 ] || {{ {COUNT.format(gate=tmp_path / 'gate')}; }}"
        client = howdah.start("run", *sh(script, "--restarts", 1))
        assert client.stdout.readline()
        before = running(howdah)
        victims = [yarn.active()] if fault == "failover" else ["rm1", "rm2"]
        for name in victims:
            yarn.kill_daemon(name)
        if fault == "failover":
            yarn.active()
        for name in victims:
            yarn.start_daemon(name)
        wait_for(lambda: yarn.report(before["application"])["runningContainers"] == 2, 90)
        assert running(howdah)["tasks"][0]["pids"] == before["tasks"][0]["pids"]
        # The new one must also hear of a loss, grant a container, and be told of the end.
        in_container(before, "agent", places(before)[0]).kill()
        client.communicate(timeout=120)
        assert client.returncode == 0
        assert len(yarn.attempts(before["application"])) == 1
        assert ended(yarn, before)["finalStatus"] == "SUCCEEDED"

    def test_a_lost_node_is_replaced(self, howdah, yarn):
        script = "[ $HOWDAH_ATTEMPT != 0 ] || sleep 600"
        # Too large for one node.
        howdah("run", "-d", *sh(script, "-n", 3, "--memory", "1280m", "--restarts", 1))
        before = running(howdah)
        home = roles(before, "coord")[0].environ()["NM_HOST"]
        (node,) = (name for name, host in yarn.NODES.items() if host != home)
        gone = [task["place"] for task in before["tasks"] if task["host"] != home]
        yarn.kill_daemon(node)
        # A machine that dies says no goodbye.
        frozen = [in_container(before, "agent", place) for place in gone]
        for agent in frozen:
            agent.suspend()
        try:
            wait_for(lambda: howdah.show()["restarts"], 120)
        finally:
            kill(frozen)
            yarn.start_daemon(node)
        after = howdah.json("attach")
        (cause,) = after["restarts"]
        assert (cause["kind"], cause["host"]) == ("lost", yarn.NODES[node])
        assert not set(gone) & set(places(after))
