"""./dev chaos: runs scenarios side by side, each in namespaces of its own."""

import argparse
import collections
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from forwarder import Forwarder
from scenario import Plan
from servers import cluster
from support import ROOT, assert_no_findings

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount-proc", "--pid", "--fork", "--kill-child"]


def play(plan, program, folder, env):
    """Returns what went wrong, or None."""
    own = folder / str(plan.seed)
    own.mkdir()
    reports = {f"{tool}_OPTIONS": f"log_path={own}/finding" for tool in ("ASAN", "UBSAN")}
    command = [
        sys.executable,
        Path(__file__).with_name("scenario.py"),
        str(plan.seed),
        program,
        own,
    ]
    with open(own / "log", "w") as log:
        done = subprocess.run([*UNSHARE, *command], env=env | reports, stdout=log, stderr=log)
    try:
        assert_no_findings(path.read_text() for path in own.glob("finding*"))
        assert done.returncode == 0, (own / "log").read_text(errors="replace")
    except AssertionError as failure:
        print(f"--- {plan}\n{failure}", flush=True)
        return str(failure).strip().splitlines()[-1]
    return None


def wait_for_room():
    """On a machine that is far behind, every limit of time would be a fault of its own."""
    time.sleep(0.1)
    while int(Path("/proc/loadavg").read_text().split()[3].split("/")[0]) > 4 * os.cpu_count():
        time.sleep(0.1)


def main():
    parser = argparse.ArgumentParser(prog="./dev chaos")
    parser.add_argument("--runs", type=int, default=1000, help="how many seeds (default: 1000)")
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--fault", default="", help="only the seeds whose fault's name has this")
    parser.add_argument("--quick", action="store_true", help="none that take a long silence")
    parser.add_argument("--parallel", type=int, default=40, help="at most this many at a time")
    parser.add_argument("--program", type=Path, default=ROOT / "build/tests/howdah-hosts")
    options = parser.parse_args()
    plans = [Plan(seed) for seed in range(options.seed, options.seed + options.runs)]
    plans = [one for one in plans if options.fault in one.name]
    plans = [one for one in plans if not (options.quick and one.fault.is_slow)]
    env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH")}
    env["PATH"] += ":/usr/sbin:/sbin"
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="howdah-chaos-")))
        if any(plan.on_s3 for plan in plans):
            env |= cluster("s3") | {"CHAOS_S3": str(folder / "s3")}
            server = urlsplit(env["AWS_ENDPOINT_URL"])
            Forwarder(
                (socket.AF_UNIX, env["CHAOS_S3"]), (socket.AF_INET, (server.hostname, server.port))
            )
        pool, outcomes = stack.enter_context(ThreadPoolExecutor(options.parallel)), []
        for plan in plans:
            while sum(not outcome.done() for outcome in outcomes) >= options.parallel:
                time.sleep(0.1)
            if not options.quick:
                wait_for_room()
            outcomes.append(pool.submit(play, plan, options.program, folder, env))
        failed = {plan: why for plan, o in zip(plans, outcomes, strict=True) if (why := o.result())}
    for plan, why in failed.items():
        print(f"{plan}\n    {why[:300]}")
    faults = collections.Counter(plan.name for plan in plans)
    print(f"{len(plans)} runs, {len(faults)} kinds of fault, {len(failed)} failed")
    return 1 if failed or not plans else 0


if __name__ == "__main__":
    sys.exit(main())
