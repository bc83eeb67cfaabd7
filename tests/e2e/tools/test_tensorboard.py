"""--tensorboard and `howdah board`, with the real TensorBoard."""

import contextlib
import json
import os
import signal
import socket
import sys
import urllib.parse

import psutil
import pytest
from boards import WRITER, Browser, url_in
from engines import on_every_engine
from servers import needs_s3, place_on
from support import tools, wait_for

with_torch = pytest.mark.micromamba("PyTorch")
WAIT = ["--", "sh", "-c", "until [ -e go ]; do sleep 0.05; done"]


@pytest.fixture
def python(pytestconfig):
    """One that has TensorBoard. The quick tests take one that other tests have installed."""
    return tools("tensorboard" if pytestconfig.getoption("full") else "torch") / "bin/python"


def files_of(howdah, folder):
    return [line.split()[-1] for line in howdah("fs", "ls", folder).stdout.splitlines()]


def endpoints(howdah, folder):
    return [name for name in files_of(howdah, folder) if "TensorBoard." in name]


def tensorboards(howdah):
    found = []
    for process in howdah.processes():
        try:
            found += [process] if "tensorboard" in process.cmdline() else []
        except psutil.NoSuchProcess:
            continue
    return found


def named(howdah, name):
    (process,) = howdah.processes(name)
    return process


@with_torch
@on_every_engine
@pytest.mark.usefixtures("beside_the_nodes")
def test_every_task_and_attempt_is_shown_to_those_with_the_token(howdah, engine, python):
    script = """
    import subprocess, sys
    env = os.environ
    attempt, rank = int(env["HOWDAH_ATTEMPT"]), int(env["HOWDAH_RANK"])
    write(env["HOWDAH_LOGDIR"], "shared", 1, 10 * attempt + rank)
    write(f"{env['HOWDAH_LOGDIR']}/rank{rank}", "own", 5 - attempt, attempt)

    def fs(*words, stdin=b""):
        return subprocess.run([env["HOWDAH_PROGRAM"], "fs", *words], input=stdin,
                              stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL).returncode

    def wait(name):
        while fs("stat", f"{env['HOWDAH_RUN_DIR']}/{name}"):
            time.sleep(0.3)

    if attempt == 0 and rank == 0:
        fs("mkdir", f"{env['HOWDAH_RUN_DIR']}/written")
    elif attempt == 0:
        wait("written")
        sys.exit(1)
    elif rank == 1:  # TensorBoard's own task has finished meanwhile
        wait("go")
        write(env["HOWDAH_LOGDIR"] + "/last", "words", 1, 1)
        sys.exit(7)
    """
    howdah.write("train.py", WRITER + script)
    flags = engine.flags("tensorboard") if engine.cluster else ["--python", python]
    flags += ["-n", 2, "--framework", "none", "--restarts", 1, "--tensorboard"]
    run = howdah.start("run", *flags, "train.py")
    url = url_in(run.stderr)
    browser = Browser(url)
    assert b"TensorBoard" in browser.page
    browser.await_scalars(
        {
            ".:shared": [(1, 0), (1, 1), (1, 10), (1, 11)],
            "rank0:own": [(4, 1), (5, 0)],
            "rank1:own": [(4, 1), (5, 0)],
        }
    )
    folder = howdah.show()["dir"]
    published = howdah("fs", "cat", f"{folder}/TensorBoard.task0").stdout
    assert published in howdah("show").stdout
    assert (published == url) == (engine.name != "kubernetes")  # whose client forwards a port

    stranger = Browser(url, stranger=True)
    for path in ("/", "/data/runs", "/data/runs?token=", f"/data/runs?token={'a' * 32}"):
        assert stranger.get(path)[0] == 403
    token = url.rpartition("=")[2]
    if engine.name == "yarn":  # which may show these to anyone
        (application,) = engine.cluster.applications()
        logs = list(engine.cluster.folder.glob(f"**/{application['id']}/container_*/*std*"))
        assert logs and not any(token in log.read_text() for log in logs)
    if engine.name == "ssh":  # whose sockets are in another network
        ours = howdah.processes()
        (gate,) = (
            one
            for one in psutil.process_iter(["cmdline"])
            if one in ours and (one.info["cmdline"] or [])[:2] == ["howdah", "board"]
        )
    elif engine.name == "kubernetes":
        last = f"{folder}/logdir"
        (gate,) = (p for p in psutil.process_iter(["cmdline"]) if last in (p.info["cmdline"] or []))
    else:
        (gate,) = (
            psutil.Process(one.pid)
            for one in psutil.net_connections()
            if one.status == "LISTEN" and one.laddr.port == urllib.parse.urlsplit(url).port
        )
    (board,) = gate.children(recursive=True)
    assert board.net_connections("inet") == []
    assert board.environ()["CUDA_VISIBLE_DEVICES"] == ""
    assert token not in str([(one.cmdline(), one.environ()) for one in (gate, board)])

    howdah("fs", "mkdir", f"{folder}/go")
    rest = run.communicate(timeout=120)[1]
    assert run.returncode == 7 and "TensorBoard" not in rest
    assert not endpoints(howdah, folder)
    assert len(files_of(howdah, f"{folder}/logdir/last")) == 1
    wait_for(lambda: not gate.is_running() and not board.is_running())


@with_torch
def test_runs_on_one_node_each_get_a_port_that_answers(howdah, python):
    flags = ["run", "--tensorboard", "--python", python, *WAIT]
    runs = [howdah.start(*flags) for _ in range(3)]
    urls = [url_in(run.stderr) for run in runs]
    assert len({urllib.parse.urlsplit(url).port for url in urls}) == 3
    for url, other in zip(urls, urls[1:] + urls[:1], strict=True):
        assert b"TensorBoard" in Browser(url).page
        visitor = Browser(url, stranger=True)
        assert visitor.get(f"/?{other.rpartition('?')[2]}")[0] == 403
    howdah.write("go", "")
    assert [run.wait(60) for run in runs] == [0, 0, 0]
    assert not howdah.processes() and not list(howdah.store.glob("runs/*/TensorBoard*"))


@with_torch
@pytest.mark.parametrize("store", ["local", "hdfs"])
@pytest.mark.parametrize("end", ["stop", "howdah-coord", "howdah-agent", "all"])
def test_the_process_and_the_file_go_however_the_run_ends(howdah, python, store, end):
    if store != "local":
        howdah.env["HOWDAH_STORE"] = str(place_on(howdah, store))
    run = howdah("run", "-d", "--tensorboard", "--python", python, *WAIT).stdout.strip()
    folder = f"{howdah.env['HOWDAH_STORE']}/runs/{run}"
    wait_for(lambda: endpoints(howdah, folder))
    if end == "stop":
        howdah("stop", run)
    elif end == "all":
        everything = howdah.processes()
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in everything:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
        wait_for(lambda: not howdah.processes())
        assert howdah.show()["status"] == "lost"
    else:
        named(howdah, end).kill()
    wait_for(lambda: not howdah.processes())
    assert not endpoints(howdah, folder)


@with_torch
def test_a_sweep_has_one_for_all_its_trials(howdah, python):
    flags = ["--vary", "x=1,2,3", "--maximize", "x", "--tensorboard", "--python", python]
    script = """echo '{"metrics": {"x": {x}}}' >>$HOWDAH_REPORT
        until [ {x} != 3 -o -e go ]; do sleep 0.05; done"""
    sweep = howdah.start("sweep", *flags, "sh", "-c", script)
    url = url_in(sweep.stderr)
    wait_for(lambda: list(howdah.store.glob("runs/*/logdir/trial-2")))
    assert Browser(url, stranger=True).get("/")[0] == 403
    howdah.write("go", "")
    assert "TensorBoard" not in sweep.communicate(timeout=60)[1] and sweep.returncode == 0
    assert not howdah.processes() and not list(howdah.store.glob("runs/*/TensorBoard*"))


@with_torch
def test_training_outlives_its_tensorboard(howdah, python):
    run = howdah.start("run", "--tensorboard", "--python", python, *WAIT)
    url_in(run.stderr)
    tensorboards(howdah)[0].kill()
    warning = run.stderr.readline()
    assert "goes on without TensorBoard: TensorBoard's Python was killed by" in warning
    wait_for(lambda: not list(howdah.store.glob("runs/*/TensorBoard*")))
    howdah.write("go", "")
    assert run.wait(60) == 0


def test_a_run_says_that_its_python_has_no_tensorboard(howdah):
    (howdah.cwd / "tensorboard").mkdir()
    run = howdah.start("run", "--tensorboard", *WAIT, env={"PYTHONPATH": howdah.cwd})
    run.stderr.readline()
    warning = run.stderr.readline()
    assert "TensorBoard is not installed for" in warning and "pip install" in warning
    howdah.write("go", "")
    assert run.wait(60) == 0


def test_a_task_may_announce_a_tensorboard_of_its_own(howdah):
    script = """[ $RANK = 1 ] && echo '{"tensorboard": "http://a/?token=b"}' >>$HOWDAH_REPORT
        until [ -e go ]; do sleep 0.05; done"""
    run = howdah.start("run", "-n", 2, "sh", "-c", script)
    assert url_in(run.stderr) == "http://a/?token=b"
    (file,) = howdah.store.glob("runs/*/TensorBoard*")
    assert (file.name, file.stat().st_mode & 0o77) == ("TensorBoard.task1", 0)
    howdah.write("go", "")
    assert run.wait(60) == 0 and not file.exists()


@with_torch
@pytest.mark.parametrize("store", ["hdfs", pytest.param("s3", marks=[needs_s3, pytest.mark.full])])
def test_board_joins_runs_and_folders_and_fetches_only_events(howdah, python, store):
    script = """
    import sys
    folder = os.environ.get("HOWDAH_LOGDIR") or sys.argv[1]
    write(folder, "loss", 1, 0.5)
    open(f"{folder}/model.ckpt", "w").write("weights")
    if sys.argv[1] == "slowly":
        print("written")
        while not os.path.exists("go"):
            time.sleep(0.05)
        write(folder, "loss", 2, 0.25)
        sys.exit(1)
    """
    howdah.write("train.py", WRITER + script)
    finished = howdah.json("run", "--name", "a/b", "--python", python, "train.py", "at once")
    place = place_on(howdah, store)
    running = howdah.start("run", "--store", place, "--python", python, "train.py", "slowly")
    running.stdout.readline()
    (remote,) = howdah.json("ls", "--store", place)
    (scratch := howdah.cwd / "tmp").mkdir()
    words = [finished["id"], place / f"runs/{remote['id']}/", "--endpoint", place / "url"]
    words += ["--python", python, "--flag=--reload_interval=1"]
    board = howdah.start("board", *words, env={"TMPDIR": scratch})
    url = board.stdout.readline().strip()
    assert howdah("fs", "cat", place / "url").stdout == url
    browser = Browser(url)
    first = {f"{finished['id']} a_b:loss": [(1, 0.5)]}
    browser.await_scalars(first | {f"{remote['id']}:loss": [(1, 0.5)]})
    howdah.write("go", "")
    assert running.wait(60) == 1
    browser.await_scalars(first | {f"{remote['id']}:loss": [(1, 0.5), (2, 0.25)]})
    (fetched,) = (name for _, _, names in os.walk(scratch) for name in names)
    assert "tfevents" in fetched
    assert "model.ckpt" in "".join(files_of(howdah, place / f"runs/{remote['id']}/logdir"))

    # TensorBoard's page asks for its curves with a POST.
    form = urllib.parse.urlencode({"tag": "loss", "runs": remote["id"]}).encode()
    status, body = browser.get("/data/plugin/scalars/scalars_multirun", form)
    assert (status, len(json.loads(body)[remote["id"]])) == (200, 2)
    assert browser.get("/", method="HEAD") == (200, b"")
    assert browser.get("/data/nothing")[0] == 404
    status, script = browser.get("/index.js")
    assert status == 200 and len(script) > 1 << 20

    board.send_signal(signal.SIGINT)
    assert board.wait(60) == 0
    assert not howdah.processes() and not list(scratch.iterdir())
    assert "url" not in "".join(files_of(howdah, place))
    assert list(howdah.store.glob("runs/*/logdir/*tfevents*"))


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ([], 2, "has no runs"),
        (["nothing"], 2, 'has no run "nothing"'),
        (["./nothing"], 2, "--wait"),
        (["./file"], 2, "is not a folder"),
        (["gopher://host/events"], 2, "gopher"),
        ([".", "--port", "70000"], 2, "--port"),
        ([".", "--address", "elsewhere"], 2, "no interface has the address"),
        ([".", "--python", "./nothing"], 127, "was not found"),
        ([".", "--python", "false"], 125, "exited with status 1"),
        ([".", "--python", sys.executable], 2, "pip install tensorboard"),
    ],
)
def test_board_refuses_what_it_cannot_show(howdah, words, status, said):
    howdah.write("file", "")
    result = howdah("board", *words, status=status)
    assert said in result.stderr and not result.stdout and not howdah.processes()


def test_board_refuses_a_port_that_is_taken(howdah):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        assert "is taken" in howdah("board", ".", "--port", port, status=2).stderr


@pytest.mark.full
def test_board_passes_on_what_tensorboard_thinks_of_a_flag(howdah, python):
    result = howdah("board", ".", "--python", python, "--flag=--no-such", status=2)
    assert "unrecognized arguments: --no-such" in result.stderr
