"""dmlc-submit's command line, and what it puts in the working directory."""

import getpass
import json
import re
import subprocess
import sys
import tarfile
import zipfile

import pytest
from kubernetes_cluster import KUBERNETES_MARKS
from support import ROOT, tools
from training import EXAMPLES, LOOK, assert_trained_together, workers

LOCAL = ["--cluster", "local"]
ONE = [*LOCAL, "--num-workers", 1]


def submit(howdah, *args, **options):
    return howdah("dmlc-submit", *args, **options)


def resolve(howdah, *args, **options):
    return json.loads(submit(howdah, "--dry-run", "--json", *args, **options).stdout)


def test_the_variables_and_the_name_are_dmlc_submits(howdah, engine):
    howdah.write("bin/look.py", LOOK)
    flags = ["--num-workers", 2, "--num-servers", 1, "--worker-memory", "0.5G", "--env", "A=b c"]
    inherited = {"DMLC_SUBMIT_CLUSTER": engine.name, "rabit_timeout": 1}
    submit(howdah, *flags, "--server-cores=2", "python3", "bin/look.py", env=inherited)
    run = howdah.show()
    assert (run["name"], run["engine"]) == ("DMLC[nworker=2,nsever=1]:python3", engine.name)
    assert sorted(run["results"]) == ["scheduler-0", "server-0", *workers(2)]
    expected = {
        "DMLC_JOB_CLUSTER": engine.name,
        "DMLC_NUM_WORKER": "2",
        "DMLC_NUM_SERVER": "1",
        "DMLC_WORKER_CORES": "1",
        "DMLC_WORKER_MEMORY_MB": "512",
        "DMLC_SERVER_CORES": "2",
        "DMLC_SERVER_MEMORY_MB": "1024",
        "DMLC_JOB_ARCHIVES": "",
        "A": "b c",
        "rabit_timeout": "1",
    }
    for env in run["results"].values():
        assert {name: env[name] for name in expected} == expected


def test_a_local_job_runs_in_place_with_no_limit_that_was_not_asked_for(howdah):
    howdah.write("train", '#!/bin/sh\ncp "$1" model').chmod(0o755)
    howdah.write("../train.conf", "rounds = 2")
    submit(howdah, *ONE, "train", "../train.conf")
    assert (howdah.cwd / "model").read_text() == "rounds = 2"
    assert howdah.show()["name"] == "DMLC[nworker=1]:train"
    assert not {"memory", "cores"} & resolve(howdah, *ONE, "true")["roles"]["worker"].keys()


@pytest.mark.parametrize(
    "words, command",
    [
        ("echo --num-workers 3 --lr 1 a --cluster=local -d", "echo --lr 1 a -d"),
        ("--cluster local --num-w 3 echo --num 1 --timeout 2 --help", None),
        ("--cluster local --lr=1 --num-workers 3 echo a", "echo a --lr=1"),
        ("--cluster local --num-workers 3 -- echo --num-workers 4", "echo --num-workers 4"),
        ("--cluster local --num-workers 3 echo -- --queue q", "echo -- --queue q"),
    ],
)
def test_flags_are_found_on_both_sides_and_the_rest_is_the_command(howdah, words, command):
    worker = resolve(howdah, *words.split())["roles"]["worker"]
    assert worker["instances"] == 3
    assert " ".join(worker["command"]) == (command or words[words.index("echo") :])


def test_a_quoted_line_goes_to_a_shell_and_words_stay_words(howdah):
    assert submit(howdah, *ONE, "echo $DMLC_ROLE | tr a-z A-Z").stdout == "[worker-0] WORKER\n"
    assert submit(howdah, *ONE, "echo", "$DMLC_ROLE | a").stdout == "[worker-0] $DMLC_ROLE | a\n"


def test_the_other_flags_reach_the_job_or_say_that_they_do_not(howdah):
    flags = ["--jobname", "a b", "--queue", "q", "--local-num-attempt", 2, "--host-ip", "127.0.0.1"]
    job = resolve(howdah, *ONE, *flags, "true")
    assert [job[key] for key in ["name", "queue", "restarts", "interface"]] == ["a b", "q", 2, "lo"]
    said = submit(howdah, *ONE, "--yarn-app-dir", "x", "--host-file", "y", "true").stderr
    assert "--yarn-app-dir has no effect" in said and "--host-file has no effect" in said


@pytest.mark.parametrize(
    "words, message",
    [
        ("--num-workers 1", "set DMLC_SUBMIT_CLUSTER"),
        ("--cluster sge --num-workers 1", "use --cluster yarn, or --cluster local"),
        ("--cluster ssh --num-workers 1", "give --host-file"),
        ("--cluster ssh --num-workers 1 --host-file gone", "--host-file: "),
        ("--cluster ssh --num-workers 1 --host-file /dev/null", "names no host"),
        (
            "--cluster kubernetes --num-workers 1 --num-servers 1 --kube-server-image other",
            "--kube-server-image differs from --kube-worker-image",
        ),
        ("--cluster locl --num-workers 1", "local"),
        ("--cluster local", "give --num-workers"),
        ("--cluster local --num-workers 0", "--num-workers: "),
        ("--cluster local --num-workers 1 --num-servers -1", "--num-servers: "),
        ("--cluster local --num-workers 1 --server-memory lots", "--server-memory: "),
        ("--cluster local --num-workers 1 --wroker-cores 2", "--worker-cores"),
        ("--cluster local --num-workers 1 --files gone", "--files: "),
        ("--cluster local --num-workers 1 --archives gone.zip", "--archives: "),
        ("--cluster local --num-workers 1 --ship-libcxx .", "libstdc++.so.6"),
        ("--cluster local --num-workers 1 --auto-file-cache maybe", "true or false"),
        ("--cluster local --num-workers 1 --host-ip here", "--host-ip: "),
    ],
)
def test_bad_input_is_refused_by_name(howdah, words, message):
    done = submit(howdah, *words.split(), "true", status=2, env={"DMLC_SUBMIT_CLUSTER": None})
    assert message in done.stderr


def test_files_archives_and_libstdcxx_arrive_in_the_working_directory(howdah, engine):
    far = howdah.cwd.parent / "far"
    script = howdah.write(
        "../far/train.py",
        """
        import ctypes, os, sys, helper, lib.one, lib.two
        open("lib/written", "w").close()
        print(sys.argv, open(sys.argv[1]).read(), helper.N + lib.one.N + lib.two.N)
        print(os.environ["DMLC_JOB_ARCHIVES"], ctypes.CDLL("libstdc++.so.6").shipped())
        """,
    )
    howdah.write("../far/train.conf", "rounds")
    howdah.write("../far/helper.py", "N = 4")
    with zipfile.ZipFile(far / "one.zip", "w") as archive:
        archive.writestr("lib/one.py", "N = 1")
    with tarfile.open(far / "two.tar.gz", "w:gz") as archive:
        archive.add(howdah.write("../far/two", "N = 2"), "lib/two.py")
    source = howdah.write("../far/gcc/library.c", "int shipped(void) { return 42; }")
    subprocess.run(["cc", "-shared", "-o", far / "gcc/libstdc++.so.6.0.1", source], check=True)
    (far / "gcc/libstdc++.so.6").symlink_to("libstdc++.so.6.0.1")
    flags = ["--cluster", engine.name, "--num-workers", 1, "--files", "../far/helper.py"]
    flags += ["--archives", far / "one.zip", "--archives", "../far/two.tar.gz"]
    flags += ["--ship-libcxx", far / "gcc"]
    expected = "[worker-0] ['./train.py', './train.conf'] rounds 7\n"
    expected += "[worker-0] one.zip:two.tar.gz 42\n"
    assert submit(howdah, *flags, "python3", script, "../far/train.conf").stdout == expected
    far.rename(far.with_name("gone"))
    assert howdah("rerun", "last").stdout == expected


def test_the_automatic_cache_can_be_turned_on_and_off(howdah):
    howdah.write("conf/a", "")
    for switch, word in [("True", "./a"), ("False", "conf/a")]:
        done = submit(howdah, *ONE, "--auto-file-cache", switch, "/bin/echo", "conf/a", "conf")
        assert done.stdout == f"[worker-0] {word} conf\n"


def test_every_flag_is_in_the_manual(howdah):
    manual = (ROOT / "docs" / "reference.md").read_text()
    flags = re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", submit(howdah, "--help").stdout, re.MULTILINE)
    assert "--kube-namespace" in flags
    assert [flag for flag in flags if not re.search(f"`{flag}[ `]", manual)] == []


@pytest.mark.full
def test_on_yarn_only_what_is_named_travels_to_the_folder_that_is_named(howdah, yarn):
    flags = ["--cluster", "yarn", "--num-workers", 2, "--hdfs-tempdir", yarn.store.path]
    env = {"DMLC_MAX_ATTEMPT": 3, "VIRTUAL_ENV": sys.prefix}
    job = resolve(howdah, *flags, howdah.write("bin/train", ""), env=env)
    assert job["store"].endswith(f"{yarn.store.path}/howdah-{getpass.getuser()}")
    assert job["store"].startswith("hdfs://") and job["restarts"] == 2
    assert not {"pyenv", "code"} & job.keys()
    worker = job["roles"]["worker"]
    assert (worker["command"], worker["cores"], worker["memory"]) == (["./train"], 1, 1024)


def test_a_host_file_has_ports_and_no_slots_however_it_was_saved(howdah):
    text = "\ufeffone slots=1\r\n\r\n me@two:2222\r\none\r\n# three\r\n"
    (howdah.cwd / "hosts").write_bytes(text.encode())
    job = resolve(howdah, "--cluster", "ssh", "--host-file", "hosts", "--num-workers", 5, "true")
    assert job["hosts"] == "one,ssh://me@two:2222"
    assert not {"memory", "cores"} & job["roles"]["worker"].keys()


@pytest.mark.root("ssh")
def test_by_ssh_tasks_start_in_this_folder_or_in_a_copy_of_it(howdah, ssh):
    howdah.write("data/rows", "3")
    flags = ["--cluster", "ssh", "--host-file", howdah.write("hosts", "node1\nnode2\n")]
    flags += ["--num-workers", 2, "--num-servers", 1]
    line = "echo $(hostname) $KMP_AFFINITY $(cat data/rows) | tee made-$DMLC_ROLE"
    for more, is_in_place in (["--sync-dst-dir", "/srv/job"], False), ([], True):
        said = submit(howdah, *flags, *more, line, env={"KMP_AFFINITY": "none"}).stdout
        assert sorted(re.findall(r"\] (.*)", said)) == ["node1 none 3"] * 2 + ["node2 none 3"] * 2
        assert (howdah.cwd / "made-server").exists() == is_in_place  # the hosts share /tmp
    unshared = submit(howdah, *flags, "true", cwd=howdah.store, status=1)
    assert "give --sync-dst-dir" in unshared.stderr


@pytest.mark.full
@pytest.mark.root("ssh")
@pytest.mark.timeout(900)
def test_rabit_trains_by_ssh(howdah, ssh):
    howdah.write("train.py", (EXAMPLES / "xgboost_rabit.py").read_text())
    flags = ["--cluster", "ssh", "--host-file", howdah.write("hosts", "node1\nnode2\n")]
    flags += ["--num-workers", 2, "--sync-dst-dir", "job", "--pyenv", tools("xgboost-rabit")]
    submit(howdah, *flags, "python", "train.py", timeout=900)
    assert_trained_together(howdah.show(), workers(2), 2)


def on_kubernetes(test):
    for mark in pytest.mark.full, pytest.mark.timeout(900), *KUBERNETES_MARKS:
        test = mark(test)
    return test


@on_kubernetes
def test_on_kubernetes_the_image_and_the_template_are_the_flags(howdah, kubernetes):
    pod = json.loads(kubernetes.template.read_text())
    pod["containers"][0]["env"].append({"name": "FROM_TEMPLATE", "value": "yes"})
    job = {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}}}
    image, template = (
        kubernetes.variables["HOWDAH_TEST_IMAGE"],
        howdah.write("job.yaml", json.dumps(job)),
    )
    flags = ["--cluster", "kubernetes", "--num-workers", 2, "--num-servers", 1]
    flags += ["--kube-namespace", kubernetes.namespace, "--kube-worker-template", template]
    flags += ["--kube-worker-image", image, "--kube-server-image", image]
    said = submit(howdah, *flags, "echo $DMLC_ROLE $FROM_TEMPLATE", timeout=600).stdout
    assert sorted(said.splitlines()) == [
        "[scheduler-0] scheduler yes",
        "[server-0] server yes",
        "[worker-0] worker yes",
        "[worker-1] worker yes",
    ]
