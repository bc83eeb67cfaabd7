"""What a process is given: arguments, variables, ports and devices."""

import json
import os
import resource
import signal
import socket
import sys

import pytest
from gangs import lines_by_tag, read_lines, sh, variables


def test_torch_gets_what_torchrun_gives(howdah):
    inherited = {"TORCHELASTIC_USE_AGENT_STORE": "True", "RANK": "99"}
    seen = variables(howdah, "-n", 2, "--procs", 3, "--restarts", 5, env=inherited)
    run = howdah.show()
    assert len(seen) == 6
    for tag, env in seen.items():
        node, local = map(int, tag.removeprefix("worker-").split("."))
        expected = {
            "RANK": node * 3 + local,
            "WORLD_SIZE": 6,
            "LOCAL_RANK": local,
            "LOCAL_WORLD_SIZE": 3,
            "GROUP_RANK": node,
            "GROUP_WORLD_SIZE": 2,
            "ROLE_NAME": "worker",
            "ROLE_RANK": node * 3 + local,
            "ROLE_WORLD_SIZE": 6,
            "TORCHELASTIC_RESTART_COUNT": 0,
            "TORCHELASTIC_MAX_RESTARTS": 5,
            "TORCHELASTIC_RUN_ID": run["id"],
            "HOWDAH_RUN_ID": run["id"],
            "HOWDAH_RUN_DIR": run["dir"],
            "HOWDAH_ATTEMPT": 0,
            "HOWDAH_ROLE": "worker",
            "HOWDAH_INDEX": node,
        }
        assert {name: env[name] for name in expected} == {k: str(v) for k, v in expected.items()}
        assert "TORCHELASTIC_USE_AGENT_STORE" not in env
        workers = json.loads(env["HOWDAH_CLUSTER"])["worker"]
        assert len(set(workers)) == 2
        assert workers[0] == f"{env['MASTER_ADDR']}:{env['MASTER_PORT']}"
        assert os.path.isdir(env["HOWDAH_LOGDIR"]) and os.path.isdir(env["HOWDAH_CHECKPOINT_DIR"])


def test_the_framework_none_adds_no_ranks(howdah):
    env = variables(howdah, "--framework", "none", env={"MINE": "kept"})["worker-0"]
    assert env["MINE"] == "kept"
    assert not {"RANK", "MASTER_PORT", "DMLC_ROLE"} & env.keys()


def test_arguments_arrive_untouched(howdah):
    words = ["a b", "", "it's", '"q"', "$HOME", "*", "-n", "--json", "é\U0001f418", "two\nlines"]
    howdah.write("args.py", "import json, sys; print(json.dumps(sys.argv[1:]))")
    for command in [("run", "args.py", *words), ("rerun", "last")]:
        assert json.loads(lines_by_tag(howdah(*command).stdout)["worker-0"][0]) == words


@pytest.mark.parametrize(
    "flags, env, omp, mkl",
    [
        (["--cores", 6, "--procs", 2], {}, "3", "3"),
        (["--cores", 1, "--procs", 2], {}, "1", "1"),
        (["--cores", 4], {"OMP_NUM_THREADS": "7"}, "7", None),
        (["--cores", 4, "--env", "MKL_NUM_THREADS=9"], {}, "4", "9"),
    ],
)
def test_thread_counts_follow_cores_unless_set(howdah, flags, env, omp, mkl):
    for seen in variables(howdah, *flags, env=env).values():
        assert (seen["OMP_NUM_THREADS"], seen.get("MKL_NUM_THREADS")) == (omp, mkl)


def test_processes_share_the_cores_that_we_may_use(howdah):
    one = {min(os.sched_getaffinity(0))}
    pinned = variables(howdah, preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert pinned["worker-0"]["OMP_NUM_THREADS"] == "1"
    alone = int(variables(howdah)["worker-0"]["OMP_NUM_THREADS"])
    assert int(variables(howdah, "-n", 2)["worker-1"]["OMP_NUM_THREADS"]) == max(alone // 2, 1)


def test_a_script_runs_under_the_chosen_python_also_in_a_rerun(howdah):
    howdah.write("which.py", "import sys; print(sys.executable)")
    other = howdah.cwd / "bin" / "python"
    other.parent.mkdir()
    other.symlink_to(os.path.realpath(sys.executable))
    assert howdah("run", "which.py").stdout.startswith(f"[worker-0] {sys.executable}")
    assert howdah("run", "--python", "bin/python", "which.py").stdout == f"[worker-0] {other}\n"
    first_on_path = {"PATH": f"{other.parent}:{howdah.env['PATH']}"}
    assert howdah("run", "which.py", env=first_on_path).stdout == f"[worker-0] {other}\n"
    assert howdah("rerun", "last").stdout == f"[worker-0] {other}\n"


def test_variables_come_from_flags_files_and_roles(howdah):
    (howdah.cwd / "vars.env").write_bytes(
        b'\xef\xbb\xbf# note\r\nexport A="one # two"\r\nB = $HOME # note\r\n'
        b"\r\nC='x=y'\r\nD=file\r\n"
    )
    howdah.write("job.yaml", "env-file: vars.env\nroles: {worker: {env: {B: role, D: role}}}")
    env = variables(howdah, "-f", "job.yaml", "-e", "D=flag", "-e", "E=")["worker-0"]
    assert [env[name] for name in "ABCDE"] == ["one # two", "role", "x=y", "flag", ""]
    assert variables(howdah, "--env-file", "vars.env")["worker-0"]["B"] == "$HOME"


def test_each_attempt_has_a_fresh_port(howdah):
    script = sh("echo $MASTER_PORT; test $HOWDAH_ATTEMPT = 1")
    first, second = lines_by_tag(howdah("run", "--restarts", 1, *script).stdout)["worker-0"]
    assert first != second


def free_range(size):
    """Below the kernel's own range, where nothing else is likely to arrive meanwhile."""
    for first in range(21000 + os.getpid() % 100 * 50, 32000, size):
        try:
            for port in range(first, first + size):
                socket.create_server(("127.0.0.1", port)).close()
            return range(first, first + size)
        except OSError:
            continue


def test_runs_that_start_together_never_share_a_port(howdah):
    ports = free_range(4)
    command = ["run", "-n", 2, "--port-range", f"{ports[0]}-{ports[-1]}"]
    runs = [howdah.start(*command, *sh("echo $HOWDAH_CLUSTER; sleep 60")) for _ in range(2)]
    clusters = [json.loads(read_lines(run, 1)[0].split(" ")[1])["worker"] for run in runs]
    assert sorted(clusters[0] + clusters[1]) == [f"127.0.0.1:{port}" for port in ports]
    third = howdah(*command, "true", status=125)
    assert "no port is free" in third.stderr and "widen --port-range" in third.stderr


def test_a_port_that_was_lost_costs_no_restart(howdah):
    howdah.write(
        "serve.py",
        """
        import os, socket
        address = "", int(os.environ["MASTER_PORT"])
        thief = socket.create_server(address) if os.environ["HOWDAH_ATTEMPT"] == "0" else None
        try:
            socket.create_server(address)
        except OSError as error:
            raise RuntimeError(f"cannot listen on {address}: {error}")
        """,
    )
    howdah("run", "serve.py")
    assert [cause["kind"] for cause in howdah.show()["restarts"]] == ["port"]


def test_the_interface_reaches_the_frameworks(howdah):
    env = variables(howdah, "--interface", "lo")["worker-0"]
    assert env["GLOO_SOCKET_IFNAME"] == env["NCCL_SOCKET_IFNAME"] == "lo"
    assert env["MASTER_ADDR"] == "127.0.0.1"


def test_a_process_starts_clean_whatever_the_caller_left(howdah):
    def leave_a_mess():
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (100, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        )
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGPIPE):
            signal.signal(number, signal.SIG_IGN)

    script = "ulimit -n; cat; ls /proc/$$/fd; grep -E 'Sig(Blk|Ign)' /proc/self/status"
    done = howdah("run", "-n", 40, *sh(script), preexec_fn=leave_a_mess, input="not for tasks")
    clear = "0" * 16
    expected = ["100", "0", "1", "2", f"SigBlk:\t{clear}", f"SigIgn:\t{clear}"]
    assert lines_by_tag(done.stdout)["worker-39"] == expected


def test_the_users_own_sitecustomize_still_runs(howdah):
    howdah.write("lib/sitecustomize.py", "MARK = 'mine'")
    script = (
        "import sys, sitecustomize as s; print(s.MARK, [p for p in sys.path if '.python' in p])"
    )
    done = howdah("run", "python", "-c", script, env={"PYTHONPATH": "lib"})
    assert done.stdout == "[worker-0] mine []\n"


def test_an_env_file_flag_overrides_a_role_and_our_own_variables_warn(howdah):
    howdah.write("job.yaml", "roles: {worker: {env: {RATE: 1}}}")
    howdah.write("new.env", "RATE=2\nMASTER_PORT=70000")
    done = howdah("run", "-f", "job.yaml", "--env-file", "new.env", *sh("echo $RATE"))
    assert done.stdout == "[worker-0] 2\n"
    assert done.stderr.count("Howdah sets") == 1 and "Howdah sets MASTER_PORT" in done.stderr


def test_a_clash_on_the_users_own_port_is_not_restarted(howdah):
    howdah.write(
        "clash.py",
        """
        import atexit, os, socket, time
        master = socket.create_server(("", int(os.environ["MASTER_PORT"])))
        atexit.register(time.sleep, 0.3)
        mine = socket.create_server(("127.0.0.1", 0))
        socket.create_server(mine.getsockname())
        """,
    )
    howdah("run", "clash.py", status=1)
    assert howdah.show()["attempts"] == 1


def test_two_runs_with_no_port_given_both_succeed(howdah):
    howdah.write(
        "meet.py",
        """
        import os, socket, time
        port = int(os.environ["MASTER_PORT"])
        held = os.environ["RANK"] == "0" and socket.create_server(("127.0.0.1", port))
        print(port)
        while not os.path.exists("go"):
            time.sleep(0.01)
        """,
    )
    runs = [howdah.start("run", "-n", 2, "meet.py") for _ in range(2)]
    first, second = ({line.split()[1] for line in read_lines(run, 2)} for run in runs)
    assert len(first) == len(second) == 1 and first != second
    howdah.write("go", "")
    assert [run.wait(60) for run in runs] == [0, 0]


@pytest.mark.parametrize("flag", ["-n", "--procs"])
@pytest.mark.parametrize("processes, sessions", [(2, 2), (3, 1)])
def test_a_session_each_only_while_there_is_a_core_each(howdah, flag, processes, sessions):
    cores = sorted(os.sched_getaffinity(0))[:2]
    # A session's leader could not call setpgrp.
    script = "import os; assert os.getpgrp() == os.getpid(); os.setpgrp(); print(os.getsid(0))"
    command = ["run", flag, processes, "--", sys.executable, "-c", script]
    done = howdah(*command, preexec_fn=lambda: os.sched_setaffinity(0, cores))
    seen = {int(line) for (line,) in lines_by_tag(done.stdout).values()}
    assert len(seen) == (sessions if len(cores) == 2 else 1)
    assert os.getsid(0) not in seen
