"""What reaches a node, what stays there for the next run, and HDFS from the user's code."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from servers import Yarn, own_cluster
from support import tools

pytestmark = pytest.mark.full

ON_YARN = ("run", "--on", "yarn", "--memory", "512m", "--code", "none")
ON_ONE_NODE = (*ON_YARN, "--label", "fast")


def said(result):
    """The JSON that each task printed."""
    return [json.loads(line.partition("] ")[2]) for line in result.stdout.splitlines()]


def make_venv(prefix, count):
    """With packages that no node has seen."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    (site,) = prefix.glob("lib/python3*/site-packages")
    for number in range(count):
        info = site / f"part{number}-1.0.dist-info"
        info.mkdir()
        (site / f"part{number}.py").write_text(f"NUMBER = {number}\nSALT = '{uuid.uuid4()}'\n")
        (info / "METADATA").write_text(f"Name: part{number}\nVersion: 1.0\n")
        names = [f"part{number}.py", f"{info.name}/METADATA", f"{info.name}/RECORD"]
        (info / "RECORD").write_text("".join(f"{name},,\n" for name in names))
    return prefix


WHERE = """
import json, os, shutil, sys
print(json.dumps({"prefix": sys.prefix, "howdah": os.path.realpath(shutil.which("howdah")),
                  "library_path": os.environ.get("LD_LIBRARY_PATH")}))
"""


def test_next_run_finds_the_runtime_and_the_layers_on_the_node(howdah, yarn, tmp_path):
    venv = make_venv(tmp_path / "venv", 1)
    command = (*ON_ONE_NODE, "--pyenv", venv, "--", "python", "-c", WHERE)
    (first,) = said(howdah(*command))
    cache = Path(first["prefix"]).parents[1]
    assert cache.match(f"node2/disk?/usercache/{yarn.user}/howdah")
    assert cache.stat().st_mode & 0o777 == 0o700
    assert Path(first["howdah"]).parents[3] == Path(first["howdah"]).parents[4] / "filecache"
    assert first["library_path"] is None

    # The client sees only that a layer is there, and a node that fetched one would refuse it.
    layers = howdah.json("fs", "ls", yarn.store / "layers")
    howdah.write("spoiled", "not a layer")
    for layer in layers:
        howdah("fs", "put", "spoiled", yarn.store / f"layers/{layer['name']}")
    assert said(howdah(*command)) == [first]

    (site,) = venv.glob("lib/python3*/site-packages")
    (site / "part0.py").write_text(f"SALT = '{uuid.uuid4()}'\n")
    (changed,) = said(howdah(*command))
    assert changed["prefix"] != first["prefix"]
    assert len(howdah.json("fs", "ls", yarn.store / "runtimes")) == 1


def test_environment_of_300_layers_reaches_a_gang(howdah, yarn, tmp_path):
    reference = howdah("pack", make_venv(tmp_path / "venv", 300)).stdout.strip()
    manifest = howdah("fs", "cat", yarn.store / f"envs/{reference.removeprefix('sha256:')}.json")
    assert len(json.loads(manifest.stdout)["layers"]) > 300
    code = "print(sum(__import__(f'part{n}').NUMBER for n in range(300)))"
    # More than eight, so that they take turns.
    result = howdah(*ON_YARN, "-n", 9, "--pyenv", reference, "--", "python", "-c", code)
    assert said(result) == [sum(range(300))] * 9


def test_chosen_cache_is_kept_under_its_cap(howdah, yarn, tmp_path):
    cache = tmp_path / "chosen"
    settings = ("--env", f"HOWDAH_CACHE={cache}", "--env", "HOWDAH_CACHE_LIMIT=5m")
    # The cache is trimmed while the task runs.
    task = 'while [ $(ls -d "$HOWDAH_CACHE"/layers/*/ | wc -l) -gt 2 ]; do sleep 0.1; done'

    def run_with(name):
        (howdah.cwd / name).write_bytes(os.urandom(2_000_000))
        howdah(*ON_YARN, *settings, "--pyenv", "none", "--file", name, "--", "sh", "-c", task)
        return {path.name for path in cache.glob("layers/*/*")}

    assert run_with("first") == {"first"}
    assert run_with("second") == {"first", "second"}
    assert run_with("third") == {"second", "third"}


def test_node_with_no_home_and_a_tmp_that_runs_nothing(howdah, tmp_path):
    mounts = (
        "for d in /tmp /var/tmp; do mount --bind $d $d && mount -o remount,bind,noexec $d; done"
    )
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    wrapper = [*unshare, "sh", "-ec", f'{mounts}; exec bash "$@"', "-"]
    code = """
import json, os, subprocess, tempfile
for folder in os.environ["HOME"], tempfile.gettempdir():
    subprocess.run(["cp", "/bin/true", folder], check=True)
    subprocess.run([f"{folder}/true"], check=True)
print(json.dumps([bool(os.statvfs(d).f_flag & os.ST_NOEXEC) for d in ("/tmp", "/var/tmp")]))
"""
    with own_cluster("yarn", wrapper=wrapper) as variables, Yarn(howdah, variables) as yarn:
        assert "/proc/home" in (yarn.folder / "conf/yarn-site.xml").read_text()
        venv = make_venv(tmp_path / "venv", 1)
        result = howdah(*ON_YARN, "-n", 2, "--pyenv", venv, "--", "python", "-c", code)
        assert said(result) == [[True, True]] * 2
        assert "warning" not in result.stderr


@pytest.fixture(params=["yarn", "yarn_kerberos"])
def any_yarn(request):
    return request.getfixturevalue(request.param)


def test_task_reaches_hdfs_through_howdah(howdah, any_yarn):
    howdah("fs", "put", howdah.write("words", "one two\n"), any_yarn.store / "words")
    script = 'howdah fs cat "$0/words" | tr a-z A-Z | howdah fs put - "$0/loud"'
    howdah(*ON_YARN, "--pyenv", "none", "--", "sh", "-c", script, any_yarn.store)
    assert howdah("fs", "cat", any_yarn.store / "loud").stdout == "ONE TWO\n"


THROUGH_LIBHDFS = """
import ctypes, os, sys
# As TensorFlow loads it, with no help in finding libjvm.
ctypes.CDLL(os.environ["HADOOP_HDFS_HOME"] + "/lib/native/libhdfs.so")
import pyarrow.fs
hdfs = pyarrow.fs.HadoopFileSystem("default", replication=1)
words = hdfs.open_input_stream(sys.argv[1] + "/words").read()
with hdfs.open_output_stream(sys.argv[1] + "/loud") as out:
    out.write(words.upper())
"""


@pytest.mark.unsanitized
def test_task_reaches_hdfs_through_libhdfs(howdah, any_yarn, tmp_path):
    # The shared nodes' Hadoop has only jars, so this is a copy with libhdfs as well.
    home, prefix = tmp_path / "hadoop", tools("libhdfs")
    (home / "lib").mkdir(parents=True)
    (home / "lib/native").symlink_to(prefix / "native")
    (home / "share").symlink_to(any_yarn.folder / "hadoop-home/share")
    howdah("fs", "put", howdah.write("words", "one two\n"), any_yarn.store / "words")
    reference = howdah("pack", prefix).stdout.strip()
    flags = ("--memory", "1g", "--env", f"HADOOP_HOME={home}", "--pyenv", reference)
    howdah(*ON_YARN, *flags, "--", "python", "-c", THROUGH_LIBHDFS, any_yarn.store.path)
    assert howdah("fs", "cat", any_yarn.store / "loud").stdout == "ONE TWO\n"


def test_a_container_on_the_second_disk_finds_its_files(howdah, yarn):
    howdah.write("data", "shipped")
    task = ("--", "sh", "-c", 'echo "$LOCAL_DIRS $HOME $(cat data)"')
    for _ in range(8):  # YARN picks the disk
        done = howdah(*ON_YARN, "-n", 4, "--pyenv", "none", "--file", "data", *task)
        rows = [line.split()[1:] for line in done.stdout.splitlines()]
        assert [row[2:] for row in rows] == [["shipped"]] * 4
        if any(home.startswith(dirs.split(",")[1] + "/") for dirs, home, _ in rows):
            return
    pytest.fail("no container ran under the second of LOCAL_DIRS")
