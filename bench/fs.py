"""howdah fs beside other clients, on real HDFS and S3 servers on loopback.

./dev bench fs [large] [small] [training] [s3] [--rounds N]
"""

import argparse
import filecmp
import functools
import json
import os
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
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
PARTS = ["large", "small", "training", "s3"]
# Hadoop's defaults, in place of what suits the tests.
DEFAULTS = {
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 400,
    "dfs.client.block.write.locateFollowingBlock.retries": 5,
    "dfs.ls.limit": 1000,
}
AS_DEPLOYED = {"HOWDAH_DEV_JAVA_OPTIONS": "-Xmx1g", "HOWDAH_DEV_SETTINGS": json.dumps(DEFAULTS)}
SMALL_FILES, SMALL_SIZE = 2000, 4096
MEMORY_LIMIT_MIB = 128
BLOCK_SIZE = 128 * MIB
# Makes the command for ("ls", URL), ("put", URL, PATH) or ("get", URL, PATH).
Tool = Callable[..., list[str]]


def howdah(verb: str, url: str, *path: str) -> list[str]:
    return [HOWDAH, "fs", verb, *([*path, url] if verb == "put" else [url, *path])]


def fs_shell(script: str, verb: str, url: str, *path: str) -> list[str]:
    threads = [] if verb == "ls" else ["-t", "8"]
    shell = [script, "org.apache.hadoop.fs.FsShell", f"-{verb}"]
    return [*shell, *threads, *howdah(verb, url, *path)[3:]]


def hdfs_cli(verb: str, url: str, *path: str) -> list[str]:
    return ["/usr/bin/hdfs", *howdah(verb, url.removeprefix("hdfs://"), *path)[2:]]


def script(environment: str, name: str) -> Tool:
    start = [str(tools(environment) / "bin" / "python"), str(ROOT / "bench" / name)]
    return lambda *args: [*start, *args]


def shown(span: float) -> str:
    return f"{span * 1000:.0f} ms" if span < 1 else f"{span:.2f} s"


def datanode_seconds(env: Mapping[str, str]) -> float:
    """The processor time that the DataNode has used so far, or 0 on S3."""
    if "HOWDAH_TEST_HADOOP" not in env:
        return 0
    pid = json.loads(Path(env["HOWDAH_TEST_CLUSTER"], "state.json").read_text())["daemons"][
        "datanode"
    ][0]
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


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

    def trial(self, tool_name: str, verb: str, name: str) -> tuple[float, float]:
        """The seconds that it took, and those of the DataNode's processor time."""
        tool, base = self.tools[tool_name]
        original, copy = self.folder / name, self.folder / "copy"
        if verb == "put":
            self.clear(name)
        paths = {"ls": [], "put": [str(original)], "get": [str(copy)]}[verb]
        before = datanode_seconds(self.env)
        elapsed = self.run(tool(verb, f"{base}/{name}", *paths))
        used = datanode_seconds(self.env) - before
        if verb == "get":
            if not same_content(original, copy):
                sys.exit(f"{tool_name} did not bring {name} back as it was")
            shutil.rmtree(copy) if copy.is_dir() else copy.unlink()
        return elapsed, used

    def clear(self, name: str) -> None:
        """A DataNode deletes blocks later and slowly, which must not count as a tool's work."""
        is_hdfs = "HOWDAH_TEST_HADOOP" in self.env
        if is_hdfs and name != "large":
            aside = self.ours("mv", name, self.ours("ls", f"old/{time.time_ns()}")[-1])
            subprocess.run(aside, env=self.env, capture_output=True)  # at first there is none
            return
        self.run(self.ours("rm", name, "-rf"))
        blocks = Path(self.env.get("HOWDAH_TEST_CLUSTER", ""), "data/dfs/data")
        while is_hdfs and len(list(blocks.rglob("blk_*.meta"))) > self.blocks():
            time.sleep(0.5)

    def blocks(self) -> int:
        listing = subprocess.check_output(self.ours("ls", "", "-r", "--json"), env=self.env)
        return sum(-(-entry["size"] // BLOCK_SIZE) for entry in json.loads(listing))

    def row(self, title: str, verb: str, name: str, rounds: int) -> list[str]:
        """Takes the tools in turn, so that a change in the machine's load falls on all alike."""
        samples = [[self.trial(tool, verb, name) for tool in self.tools] for _ in range(rounds)]
        times, used = (
            [statistics.median(one[kind] for one in own) for own in zip(*samples, strict=True)]
            for kind in (0, 1)
        )
        rival = min(range(1, len(times)), key=times.__getitem__)
        is_long = name in ("large", "many")
        has_cpu = is_long and any(used)
        cells = [shown(t) + f" ({u:.2f})" * has_cpu for t, u in zip(times, used, strict=True)]
        targets = [f"speed {verdict(times[0] <= times[rival])}"]
        targets += [f"DataNode {verdict(used[0] <= used[rival])}"] * has_cpu
        ratio = f"{times[rival] / times[0]:.2f}x {list(self.tools)[rival]}"
        print(f"{title}: {', '.join(cells)}", file=sys.stderr, flush=True)
        return [title, *cells, ratio, ", ".join(targets)]

    def peak_mib(self, pipeline: str, command: list[str]) -> float:
        """GNU time, being small, adds nothing of its own to the figure, as Python would."""
        report = self.folder / "peak"
        timed = shlex.join(["/usr/bin/time", "-f", "%M", "-o", str(report), *command])
        self.run(["bash", "-o", "pipefail", "-c", pipeline.format(timed)])
        return int(report.read_text()) / 1024


def print_rows(stage: Stage, rows: list[list[str]]) -> None:
    print_table(["", *stage.tools, "howdah's speed", "target"], rows)


def compare_small(stage: Stage, rounds: int) -> None:
    # The servers' code is compiled as it runs, and the first tool should not pay for that.
    for verb in ("put", "get") * 2:
        stage.trial("howdah", verb, "many")
    stage.run(stage.ours("put", "listed/one", str(stage.folder / "one")))
    rows = [
        stage.row("one `ls`", "ls", "listed", 3),
        stage.row("one `put` of 4 KiB", "put", "one", 3),
        stage.row("2,000 files of 4 KiB, up", "put", "many", rounds),
        stage.row("2,000 files of 4 KiB, down", "get", "many", rounds),
    ]
    print_rows(stage, rows)


def compare_large(stage: Stage, rounds: int) -> None:
    for verb in ("put", "get"):
        stage.trial("howdah", verb, "large")
    ups = stage.row("1 GiB, up", "put", "large", rounds)
    print_rows(stage, [ups, stage.row("1 GiB, down", "get", "large", rounds)])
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


def compare_training(stage: Stage, rounds: int) -> None:
    """HDFS's own protocols beside WebHDFS, and beside pyarrow's client, which is Hadoop's."""
    reader, home = script("torch", "fs_reader.py"), Path(stage.env["HOWDAH_TEST_CLUSTER"])
    jvm = Path("/usr/lib/jvm/default-java")
    jars = shlex.split((home / "hadoop").read_text())[-2].partition(":")[2].removesuffix("*")
    env = dict(stage.env) | {
        "PYTHONPATH": str(ROOT / "python"),
        "HOWDAH_PROGRAM": HOWDAH,
        "HOWDAH_CACHE": str(stage.folder / "cache"),
        "ARROW_LIBHDFS_DIR": str(tools("libhdfs") / "native"),
        "JAVA_HOME": str(jvm),
        "CLASSPATH": ":".join([str(home / "conf"), *map(str, Path(jars).glob("*.jar"))]),
    }
    subprocess.run(reader("make", str(stage.folder)), env=env, check=True)
    roots = {"howdah": "hdfs://", "howdah, WebHDFS": env["HOWDAH_TEST_WEBHDFS"]}
    rows = []
    for name, title in ("parquet", "2 of 100 Parquet columns"), ("checkpoint", "`torch.load`"):
        stage.run(stage.ours("put", name, str(stage.folder / name)))
        clients = [("howdah", root) for root in roots.values()] + [("libhdfs", "hdfs://")]
        commands = [reader(name, client, f"{root}/{name}") for client, root in clients]
        samples = [
            [subprocess.check_output(command, env=env).split() for command in commands]
            for _ in range(rounds)
        ]
        for index, when in enumerate(["first", "later"]):
            ours, web, peer = (
                statistics.median(float(one[index]) for one in own)
                for own in zip(*samples, strict=True)
            )
            target = verdict(ours <= peer) if name == "parquet" else ""
            ratios = [f"{web / ours:.2f}x", f"{peer / ours:.2f}x"]
            rows.append([f"{title}, {when}", *map(shown, (ours, web, peer)), *ratios, target])

    pack = [HOWDAH, "pack", "--store", "hdfs:///store", str(tools("libhdfs"))]
    reference = subprocess.check_output(pack, env=env, text=True).strip()

    def fetch(root: str) -> float:
        stage.run([HOWDAH, "fs", "rm", "-rf", env["HOWDAH_CACHE"], str(stage.folder / "env")])
        task = [HOWDAH, "unpack", "--store", f"{root}/store", reference, str(stage.folder / "env")]
        return seconds(
            lambda: subprocess.run(task, env=env, cwd=stage.folder, check=True, capture_output=True)
        )

    ours, web = medians({k: functools.partial(fetch, v) for k, v in roots.items()}, 5).values()
    rows.append(["a cold node's layers", shown(ours), shown(web), "", f"{web / ours:.2f}x", "", ""])
    print_table(["", *roots, "libhdfs", "over WebHDFS", "over libhdfs", "target"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all but s3 are on HDFS")
    parser.add_argument("--rounds", type=int, default=1, help="for the long rows")
    args = parser.parse_args()
    parts = args.parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    packages = "time" if parts == ["s3"] else "time hdfs-cli"
    subprocess.run(["bash", "-c", f"source scripts/setup.sh; need_packages {packages}"], check=True)
    print_machine()
    on_hdfs = {"small": compare_small, "large": compare_large, "training": compare_training}
    with tempfile.TemporaryDirectory(prefix="howdah-bench-") as temporary:
        folder = Path(temporary)
        make_inputs(folder)
        if chosen := [compare for part, compare in on_hdfs.items() if part in parts]:
            with cluster("hdfs", folder / "clusters", AS_DEPLOYED) as env:
                print("HDFS, with the DataNode's processor seconds in brackets\n")
                clients: dict[str, Tool] = {
                    "howdah": howdah,
                    "hdfs-native": script("hdfs-native", "fs_native_peer.py"),
                    "hdfs-cli": hdfs_cli,
                    "FsShell": functools.partial(fs_shell, env["HOWDAH_TEST_HADOOP"]),
                }
                stage = Stage(env, folder, {k: (tool, "hdfs://") for k, tool in clients.items()})
                for compare in chosen:
                    compare(stage, args.rounds)
        if "s3" in parts:
            with cluster("s3", folder / "clusters", {}) as env:
                print("S3\n")
                clients = {"howdah": howdah, "s3fs": script("fsspec", "fs_peer.py")}
                bucket = env["HOWDAH_TEST_S3"]
                stage = Stage(env, folder, {k: (tool, bucket) for k, tool in clients.items()})
                compare_small(stage, args.rounds)
                compare_large(stage, args.rounds)


if __name__ == "__main__":
    main()
