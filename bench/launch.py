"""Starting, failing, logging and memory, beside mpirun, torchrun and a shell loop.

./dev bench launch [start] [kill] [logs] [memory] [hangs]
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import psutil
from measure import HOWDAH, ROOT, medians, print_machine, print_table, tools, verdict

Launcher = Callable[[int, Sequence[str]], list[str]]
OURS, LOOP = "howdah -n N", "shell loop"
HANG_SECONDS = 20
LOG_BYTES = 100_000_000  # for each of four workers


def howdah(count: int, command: Sequence[str]) -> list[str]:
    return [HOWDAH, "run", "-n", str(count), *command]


def howdah_procs(count: int, command: Sequence[str]) -> list[str]:
    return [HOWDAH, "run", "-n", "1", "--procs", str(count), *command]


def howdah_in_git(count: int, command: Sequence[str]) -> list[str]:
    return howdah(count, ["--workdir", str(ROOT), *command])


def shell_loop(count: int, command: Sequence[str]) -> list[str]:
    return ["bash", "-c", f'for ((i = 0; i < {count}; i++)); do "$@" & done; wait', "-", *command]


def mpirun(program: str, count: int, command: Sequence[str]) -> list[str]:
    root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    flags = ["--oversubscribe", "--bind-to", "none", "--tag-output"]
    return [program, *root, *flags, "-n", str(count), *command]


def torchrun(python: str, count: int, command: Sequence[str]) -> list[str]:
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    flags = [f"--nproc-per-node={count}", "--tee=3", "--no-python"]
    return [python, "-m", "torch.distributed.run", *loopback, *flags, *command]


def find_peers() -> dict[str, Launcher]:
    install = "source scripts/setup.sh; need_packages openmpi-bin"
    subprocess.run(["bash", "-c", install], cwd=ROOT, check=True)
    programs = ["/usr/bin/mpirun.openmpi"]
    peers: dict[str, Launcher] = {}
    if shutil.which("micromamba"):
        programs.append(str(tools("openmpi5") / "bin" / "mpirun"))
        python = str(tools("torch") / "bin" / "python")
        ask = [python, "-c", "import torch; print(torch.__version__)"]
        peers[f"torchrun {subprocess.check_output(ask, text=True).strip()}"] = partial(
            torchrun, python
        )
    else:
        print("Left out, since micromamba is not installed: torchrun and Open MPI 5")
    for program in programs:
        version = subprocess.check_output([program, "--version"], text=True).splitlines()[0]
        peers[f"mpirun {version.split()[-1]}"] = partial(mpirun, program)
    return peers


def end_tree(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        for member in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.Error):
                member.kill()


@contextlib.contextmanager
def started(command: Sequence[str], stdout: int = subprocess.DEVNULL) -> Iterator[psutil.Popen]:
    """A launcher that is killed if it hangs. Waiting for it blocks, so adds no polling delay."""
    process = psutil.Popen(
        command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.DEVNULL
    )
    watchdog = threading.Timer(HANG_SECONDS * 3, end_tree, [process])
    watchdog.start()
    try:
        yield process
    finally:
        watchdog.cancel()
        end_tree(process)


def run_once(command: Sequence[str]) -> float:
    """Seconds from spawn to exit, or infinity if it hung."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
    program = shutil.which(command[0]) or command[0]
    pid = 0
    signal.signal(signal.SIGALRM, lambda *_: end_tree(psutil.Process(pid)))
    environment = dict(os.environb)
    signal.alarm(HANG_SECONDS)
    start = time.perf_counter()
    pid = os.posix_spawn(program, list(command), environment, file_actions=quiet)
    status = os.waitpid(pid, 0)[1]
    elapsed = time.perf_counter() - start
    signal.alarm(0)
    if elapsed >= HANG_SECONDS:
        return float("inf")
    if status:
        raise RuntimeError(f"{command} ended with {os.waitstatus_to_exitcode(status)}")
    return elapsed


def ms(seconds: float) -> str:
    return "hangs" if seconds == float("inf") else f"{seconds * 1000:.1f} ms"


def bench_start(peers: dict[str, Launcher]) -> None:
    ours: dict[str, Launcher] = {OURS: howdah, "howdah -n 1 --procs N": howdah_procs}
    ours["howdah -n N, in a git repository"] = howdah_in_git
    times = {}
    for count in (4, 64):
        quick, slow = (
            {
                name: partial(run_once, launch(count, ["/bin/true"]))
                for name, launch in group.items()
            }
            for group in (ours | {LOOP: shell_loop}, peers)
        )
        times[count] = medians(quick, 201) | medians(slow, 5)
    print_table(
        ["start and end", "4 processes", "64 processes"],
        [[name, ms(times[4][name]), ms(times[64][name])] for name in times[4]],
    )
    for count, row in times.items():
        fastest = min(seconds for name, seconds in row.items() if name.startswith("mpirun"))
        for name in ours:
            lead, cost = fastest / row[name], row[name] / row[LOOP]
            print(
                f"{name}, N = {count}:"
                f" {lead:.1f}x faster than mpirun (2.5x: {verdict(lead >= 2.5)}),"
                f" {cost:.2f}x the shell loop (2x: {verdict(cost <= 2)})"
            )


def sleepers(launcher: psutil.Process) -> list[psutil.Process]:
    while True:
        time.sleep(0.5)  # also lets the launcher finish its own start
        found = [child for child in launcher.children(recursive=True) if child.name() == "sleep"]
        if len(found) == 4:
            return found
        if launcher.status() == psutil.STATUS_ZOMBIE:
            raise RuntimeError(f"{launcher} ended before its workers started")


def kill_to_exit(launch: Launcher) -> float:
    with started(launch(4, ["sleep", "600"])) as launcher:
        victim = sleepers(launcher)[1].pid
        start = time.perf_counter()
        os.kill(victim, signal.SIGKILL)
        os.waitpid(launcher.pid, 0)
        return time.perf_counter() - start


def bench_kill(peers: dict[str, Launcher]) -> None:
    launchers = {OURS: howdah, **peers}
    times = medians({name: partial(kill_to_exit, each) for name, each in launchers.items()}, 5)
    print_table(["a worker's SIGKILL to the exit", "time"], [[k, ms(v)] for k, v in times.items()])
    lead = min(times[name] for name in peers) / times[OURS]
    print(f"{lead:.0f}x faster than the best peer (10x: {verdict(lead >= 10)})")


def log_rate(launch: Launcher, source: Path) -> float:
    """MB/s of the workers' bytes, from the first to arrive, so that starting is not counted."""
    with started(launch(4, ["cat", str(source)]), subprocess.PIPE) as launcher:
        buffer = bytearray(1 << 20)
        total = launcher.stdout.raw.readinto(buffer)
        start = last = time.perf_counter()
        while got := launcher.stdout.raw.readinto(buffer):
            total, last = total + got, time.perf_counter()
        launcher.wait()
    if total <= 4 * LOG_BYTES:
        return 0.0  # it lost lines, or hung
    for leftover in Path(os.environ["TMPDIR"]).glob("*/*"):
        shutil.rmtree(leftover, ignore_errors=True)
    return 4 * LOG_BYTES / (last - start) / 1e6


def bench_logs(peers: dict[str, Launcher]) -> None:
    source = Path(os.environ["TMPDIR"], "lines")
    source.write_text(("x" * 99 + "\n") * (LOG_BYTES // 100))
    launchers = {OURS: howdah, **peers}
    rates = medians({name: partial(log_rate, each, source) for name, each in launchers.items()}, 3)
    print_table(
        ["400 MB of tagged 100-byte lines", "rate"],
        [[name, f"{rate:.0f} MB/s" if rate else "incomplete"] for name, rate in rates.items()],
    )
    lead = rates[OURS] / max(rates[name] for name in peers)
    print(f"{lead:.1f}x the best peer (2.5x: {verdict(lead >= 2.5)})")


def own_memory(launch: Launcher) -> float:
    with started(launch(4, ["sleep", "600"])) as launcher:
        workers = sleepers(launcher)
        own = [p for p in [launcher, *launcher.children(recursive=True)] if p not in workers]
        mebibytes = sum(int(process.memory_full_info().pss) for process in own) / 2**20
        launcher.terminate()
        launcher.wait()
        return mebibytes


def bench_memory(peers: dict[str, Launcher]) -> None:
    launchers = {OURS: howdah, **peers}
    sizes = medians({name: partial(own_memory, each) for name, each in launchers.items()}, 1)
    print_table(
        ["own memory for 4 workers", "summed PSS"], [[k, f"{v:.1f} MiB"] for k, v in sizes.items()]
    )
    share = sizes[OURS] / min(size for name, size in sizes.items() if name.startswith("mpirun"))
    print(f"{share:.2f}x the smaller mpirun (1x: {verdict(share <= 1)})")


def bench_hangs(_peers: dict[str, Launcher]) -> None:
    times = [run_once(howdah(64, ["/bin/true"])) for _ in range(1000)]
    hangs = times.count(float("inf"))
    print(f"{hangs} of 1000 runs of 64 hung ({verdict(not hangs)}); slowest: {ms(max(times))}")


def main() -> None:
    parts = {
        "start": bench_start,
        "kill": bench_kill,
        "logs": bench_logs,
        "memory": bench_memory,
        "hangs": bench_hangs,
    }
    peers = find_peers()
    print_machine()
    with tempfile.TemporaryDirectory(prefix="howdah-bench-") as folder:
        os.environ |= {"HOWDAH_STORE": f"{folder}/store", "TMPDIR": folder}
        os.chdir(folder)
        for name in sys.argv[1:] or parts:
            parts[name](peers)
            print(flush=True)


if __name__ == "__main__":
    main()
