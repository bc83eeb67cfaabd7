"""howdah fs beside Hadoop's FsShell and fsspec, on real HDFS and S3 servers on loopback.

./dev bench fs [hdfs|s3] [--rounds N]
"""

import argparse
import filecmp
import functools
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from measure import (
    HOWDAH,
    ROOT,
    cluster,
    medians,
    print_machine,
    print_table,
    seconds,
    tools,
    verdict,
)

MIB = 1 << 20
FULL_COMPILER = {"HOWDAH_DEV_JAVA_OPTIONS": "-Xmx1g"}  # as on a real cluster
SMALL_FILES, SMALL_SIZE = 2000, 4096
MEMORY_LIMIT_MIB = 128
# Makes the command for ("ls", URL), ("put", URL, PATH) or ("get", URL, PATH).
Tool = Callable[..., list[str]]


def howdah(verb: str, url: str, *path: str) -> list[str]:
    return [HOWDAH, "fs", verb, *([*path, url] if verb == "put" else [url, *path])]


def fs_shell(script: str, verb: str, url: str, *path: str) -> list[str]:
    threads = [] if verb == "ls" else ["-t", "8"]
    shell = [script, "org.apache.hadoop.fs.FsShell", f"-{verb}"]
    return [*shell, *threads, *howdah(verb, url, *path)[3:]]


def fsspec(python: Path, *args: str) -> list[str]:
    return [str(python), str(ROOT / "bench" / "fs_peer.py"), *args]


def make_inputs(folder: Path) -> None:
    rng = random.Random(1)
    with (folder / "large").open("wb") as large:
        for _ in range(1024):
            large.write(rng.randbytes(MIB))
    (folder / "one").write_bytes(rng.randbytes(SMALL_SIZE))
    (folder / "many").mkdir()
    for index in range(SMALL_FILES):
        (folder / "many" / f"{index:04}").write_bytes(rng.randbytes(SMALL_SIZE))


def same_content(original: Path, copy: Path) -> bool:
    pairs = [(f, copy / f.name) for f in original.iterdir()] if original.is_dir() else []
    return all(filecmp.cmp(a, b, shallow=False) for a, b in pairs or [(original, copy)])


@dataclass
class Stage:
    """One filesystem, and each tool with the URL under which it reaches the same directory."""

    env: Mapping[str, str]
    folder: Path
    tools: Mapping[str, tuple[Tool, str]]

    def run(self, command: list[str]) -> float:
        return seconds(
            lambda: subprocess.run(command, env=self.env, check=True, stdout=subprocess.DEVNULL)
        )

    def ours(self, verb: str, name: str, *words: str) -> list[str]:
        return howdah(verb, f"{self.tools['howdah'][1]}/{name}", *words)

    def trial(self, tool_name: str, verb: str, name: str) -> float:
        tool, base = self.tools[tool_name]
        original, copy = self.folder / name, self.folder / "copy"
        if verb == "ls":
            return self.run(tool(verb, f"{base}/{name}"))
        if verb == "put":
            self.run(self.ours("rm", name, "-rf"))
            return self.run(tool(verb, f"{base}/{name}", str(original)))
        elapsed = self.run(tool(verb, f"{base}/{name}", str(copy)))
        if not same_content(original, copy):
            sys.exit(f"{tool_name} did not bring {name} back as it was")
        shutil.rmtree(copy) if copy.is_dir() else copy.unlink()
        return elapsed

    def row(self, title: str, verb: str, name: str, rounds: int, factor: int = 1) -> list[str]:
        trials = {tool: functools.partial(self.trial, tool, verb, name) for tool in self.tools}
        times = medians(trials, rounds)
        peers = [peer for peer in times if peer != "howdah"]
        rival = (
            "FsShell" if factor > 1 and "FsShell" in peers else min(peers, key=times.__getitem__)
        )
        ratio = times[rival] / times["howdah"]
        target = (
            f"{factor}x: {verdict(ratio >= factor)}" if factor == 1 or rival == "FsShell" else ""
        )
        shown = [f"{t * 1000:.0f} ms" if t < 1 else f"{t:.2f} s" for t in times.values()]
        return [title, *shown, f"{ratio:.2f}x {rival}", target]

    def peak_mib(self, pipeline: str, command: list[str]) -> float:
        """GNU time, being small, adds nothing of its own to the figure, as Python would."""
        report = self.folder / "peak"
        timed = shlex.join(["/usr/bin/time", "-f", "%M", "-o", str(report), *command])
        self.run(["bash", "-o", "pipefail", "-c", pipeline.format(timed)])
        return int(report.read_text()) / 1024


def compare(stage: Stage, rounds: int) -> None:
    # The servers' code is compiled as it runs, and the first tool should not pay for that.
    for verb in ("put", "get"):
        stage.trial("howdah", verb, "many")
    stage.run(stage.ours("put", "listed/one", str(stage.folder / "one")))
    rows = [
        stage.row("one `ls`", "ls", "listed", 3, factor=20),
        stage.row("one `put` of 4 KiB", "put", "one", 3, factor=20),
        stage.row("2,000 files of 4 KiB, up", "put", "many", rounds),
        stage.row("2,000 files of 4 KiB, down", "get", "many", rounds),
        stage.row("1 GiB, up", "put", "large", rounds),
        stage.row("1 GiB, down", "get", "large", rounds),
    ]
    print_table(["", *stage.tools, "howdah's speed", "target"], rows)
    large = stage.folder / "large"
    peaks = {
        "put": stage.peak_mib("{}", stage.ours("put", "large", str(large))),
        "put from a pipe": stage.peak_mib(
            f"cat {shlex.quote(str(large))} | {{}}", stage.ours("put", "large", "-")
        ),
        "get": stage.peak_mib("{}", stage.ours("get", "large", str(stage.folder / "copy"))),
    }
    (stage.folder / "copy").unlink()
    listed = ", ".join(f"{name} {peak:.0f} MiB" for name, peak in peaks.items())
    met = verdict(max(peaks.values()) < MEMORY_LIMIT_MIB)
    print(f"Peak memory for 1 GiB: {listed}. Under {MEMORY_LIMIT_MIB} MiB: {met}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=["hdfs", "s3"])
    parser.add_argument("--rounds", type=int, default=1, help="for the long rows")
    args = parser.parse_args()
    subprocess.run(["bash", "-c", "source scripts/setup.sh; need_packages time"], check=True)
    peer = functools.partial(fsspec, tools("fsspec") / "bin" / "python")
    print_machine()
    with tempfile.TemporaryDirectory(prefix="howdah-bench-") as temporary:
        folder = Path(temporary)
        make_inputs(folder)
        for name in [args.only] if args.only else ["hdfs", "s3"]:
            with cluster(name, folder / "clusters", FULL_COMPILER) as env:
                print(f"{name.upper()}\n")
                contenders: dict[str, tuple[Tool, str]]
                if name == "hdfs":
                    shell = functools.partial(fs_shell, env["HOWDAH_TEST_HADOOP"])
                    contenders = {
                        "howdah": (howdah, "hdfs://"),
                        "FsShell": (shell, "hdfs://"),
                        "fsspec": (peer, env["HOWDAH_TEST_WEBHDFS"]),
                    }
                else:
                    bucket = env["HOWDAH_TEST_S3"]
                    contenders = {"howdah": (howdah, bucket), "s3fs": (peer, bucket)}
                compare(Stage(env, folder, contenders), args.rounds)


if __name__ == "__main__":
    main()
