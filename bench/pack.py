"""Packing and unpacking beside conda-pack, venv-pack and pex. See docs/performance.md."""

import argparse
import dataclasses
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from measure import HOWDAH, ROOT, medians, print_machine, print_table, seconds, tools, verdict

MIB = 1 << 20
ROUNDS = 3
Words = Sequence[str | Path]


@dataclasses.dataclass
class Peer:
    name: str
    is_default: bool
    pack: Words
    output: Path
    start: Callable[[Path], None]  # from the output to the import, in an empty directory
    pack_s: float = 0
    repack_s: float = 0
    start_s: float = 0
    size: int = 0


class Bench:
    """One environment, which it may change, and a folder for all else."""

    def __init__(self, folder: Path, module: str) -> None:
        self.folder = folder
        self.prefix = folder / "env"
        self.imports = ["-c", f"import {module}"]
        self.env = os.environ | {
            "PATH": f"{self.prefix}/bin:{os.environ['PATH']}",
            "HOWDAH_STORE": str(folder / "store"),
            "HOWDAH_CACHE": str(folder / "cache"),
            "PEX_ROOT": str(folder / "pex"),
        }
        self.peak_bytes = 0

    def run(self, *words: str | Path, **variables: str) -> str:
        done = subprocess.run(
            words, env=self.env | variables, cwd=self.folder, capture_output=True, text=True
        )
        if done.returncode:
            raise SystemExit(f"{words} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def time(self, *words: str | Path) -> float:
        return seconds(lambda: self.run(*words))

    def remove(self, *names: str | Path) -> None:
        for path in (self.folder / name for name in names):
            if path.is_dir():
                self.run("find", path, "-type", "d", "-exec", "chmod", "u+w", "{}", "+")
                shutil.rmtree(path)
            path.unlink(missing_ok=True)

    def note_memory(self, *args: str | Path) -> None:
        process = subprocess.Popen(
            [HOWDAH, *args], env=self.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"howdah {args} failed")
        self.peak_bytes = max(self.peak_bytes, usage.ru_maxrss * 1024)

    def first_pack(self) -> float:
        self.remove("store", "cache")
        return seconds(lambda: self.note_memory("pack", self.prefix))

    def pack(self) -> tuple[float, str, int]:
        """The time, the reference and the bytes sent."""
        said: list[str] = []
        took = seconds(lambda: said.append(self.run(HOWDAH, "pack", "--json", self.prefix)))
        result = json.loads(said[0])
        return took, result["reference"], result["sent_bytes"]

    def change_a_package(self, version: str) -> None:
        self.run(self.prefix / "bin/python", "-m", "pip", "install", "-q", f"six=={version}")

    def tar_peer(self, tool: str, output: str, *flags: str) -> Peer:
        archive = self.folder / output

        def start(target: Path) -> None:
            self.run("tar", "-C", target, "-xf", archive)
            if tool == "conda-pack":
                self.run(target / "bin/python", target / "bin/conda-unpack")
            self.run(target / "bin/python", *self.imports)

        is_default = output.endswith(".gz") and not flags
        name = tool if is_default else " ".join([tool, output.removeprefix("env"), *flags])
        program = tools("packers") / "bin" / tool
        return Peer(
            name,
            is_default,
            [program, "-qf", "-p", self.prefix, "-o", archive, *flags],
            archive,
            start,
        )

    def pex_peer(self, name: str, is_default: bool, pack: Words) -> Peer:
        pex = self.folder / "env.pex"

        def start(target: Path) -> None:
            self.run(tools("large") / "bin/python", pex, *self.imports, PEX_ROOT=str(target))

        return Peer(name, is_default, pack, pex, start)

    def measure_peer(self, peer: Peer) -> None:
        """A peer is slow enough to be timed once. Only pex keeps anything for its next pack."""
        self.remove("pex", peer.output)
        peer.pack_s = peer.repack_s = self.time(*peer.pack)
        peer.size = peer.output.stat().st_size
        (target := self.folder / "target").mkdir()
        peer.start_s = seconds(lambda: peer.start(target))
        self.remove(target)
        if peer.output.suffix == ".pex":
            peer.repack_s = self.time(*peer.pack)
        else:
            self.remove(peer.output)


def conda_peers(bench: Bench) -> list[Peer]:
    packages = (ROOT / "scripts/envs/torch.conda").read_text().split()
    downloads = tools("torch").parents[1] / "mamba"
    create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
    bench.run(*create, "-r", downloads, "-p", bench.prefix, *packages)
    return [
        bench.tar_peer("conda-pack", "env.tar.gz"),
        bench.tar_peer("conda-pack", "env.tar"),
        bench.tar_peer("conda-pack", "env.tar.gz", "-j", "-1", "--compress-level", "1"),
        # It passes neither a level nor threads on to zstd.
        bench.tar_peer("conda-pack", "env.tar.zst"),
    ]


def upload_env(bench: Bench, force: bool) -> Words:
    code = f"import cluster_pack, sys; cluster_pack.upload_env(sys.argv[1], force_upload={force})"
    return [bench.prefix / "bin/python", "-c", code, bench.folder / "env.pex"]


def venv_peers(bench: Bench) -> list[Peer]:
    bench.run("cp", "-a", tools("large"), bench.prefix)
    tuned = ["--inherit-path=fallback", "--no-compress", f"--venv-repository={bench.prefix}"]
    return [
        bench.tar_peer("venv-pack", "env.tar.gz"),
        bench.tar_peer("venv-pack", "env.tar"),
        bench.pex_peer(
            "pex --no-compress --venv-repository", False, ["pex", *tuned, "-o", "env.pex"]
        ),
        bench.pex_peer("pex, by cluster-pack", True, upload_env(bench, force=True)),
    ]


@dataclasses.dataclass
class Ours:
    pack_s: float
    size: int
    unchanged_s: float
    changed_s: float
    changed_bytes: int
    start_s: float
    import_s: float
    warm_extra_s: float


def measure_ours(bench: Bench) -> Ours:
    pack_s = statistics.median(bench.first_pack() for _ in range(ROUNDS))
    size = sum(layer.stat().st_size for layer in bench.folder.glob("store/layers/*"))
    unchanged_s = statistics.median(bench.pack()[0] for _ in range(11))
    changes = []
    for version in ("1.14.0", "1.15.0", "1.16.0"):
        bench.change_a_package(version)
        changes.append(bench.pack())
    reference = changes[-1][1]
    task = [HOWDAH, "run", "--framework", "none", "--pyenv", reference, "python"]

    def cold() -> float:
        bench.remove("cache")
        return bench.time(*task, *bench.imports)

    start_s = statistics.median(cold() for _ in range(ROUNDS))
    (python,) = bench.folder.glob("cache/envs/*/bin/python")
    import_s = statistics.median(bench.time(python, *bench.imports) for _ in range(5))
    # An import varies by more than we add to it, so that is measured around an empty program.
    empty = medians(
        {"ours": lambda: bench.time(*task, "-c", ""), "bare": lambda: bench.time(python, "-c", "")},
        21,
    )
    bench.remove("cache")
    bench.note_memory("unpack", reference, bench.folder / "target")
    bench.remove("cache", "target")
    changed_s = statistics.median(change[0] for change in changes)
    return Ours(
        pack_s,
        size,
        unchanged_s,
        changed_s,
        max(change[2] for change in changes),
        start_s,
        import_s,
        empty["ours"] - empty["bare"],
    )


def at_least(what: str, ratio: float, target: float) -> list[str]:
    return [what, f"{ratio:.1f}x", f"at least {target}x", verdict(ratio >= target)]


def under(what: str, value: float, target: float, unit: str) -> list[str]:
    return [what, f"{value:.3g}{unit}", f"under {target}{unit}", verdict(value < target)]


def judge(ours: Ours, peers: list[Peer], peak_bytes: int, hit_s: float | None) -> list[list[str]]:
    defaults = [peer for peer in peers if peer.is_default]
    fastest = min(defaults, key=lambda peer: peer.pack_s)
    repack_s = min(peer.repack_s for peer in defaults)
    rows = [at_least(f"first pack, against {fastest.name}", fastest.pack_s / ours.pack_s, 4)]
    rows += [
        at_least(f"first pack, against {peer.name}", peer.pack_s / ours.pack_s, 1)
        for peer in peers
        if not peer.is_default and peer.size <= ours.size * 1.02
    ]
    rows.append(under(f"bytes, against {fastest.name}", ours.size / fastest.size, 1.1, "x"))
    rows.append(
        at_least("nothing changed, against a default's repack", repack_s / ours.unchanged_s, 50)
    )
    if hit_s:
        rows.append(
            at_least(
                "nothing changed, against cluster-pack's cache hit", hit_s / ours.unchanged_s, 1
            )
        )
    return [
        *rows,
        at_least("one package changed, against a default's repack", repack_s / ours.changed_s, 30),
        under("one package changed, bytes sent", 100 * ours.changed_bytes / ours.size, 1, "%"),
        at_least(
            "empty cache to import, against the fastest default",
            min(peer.start_s for peer in defaults) / ours.start_s,
            2,
        ),
        under("warm cache, on top of the import", 100 * ours.warm_extra_s / ours.import_s, 5, "%"),
        under("peak memory of pack and unpack", peak_bytes / MIB, 256, " MiB"),
    ]


def compare(folder: Path, kind: str) -> None:
    bench = Bench(folder, "torch" if kind == "conda" else "xgboost")
    peers = conda_peers(bench) if kind == "conda" else venv_peers(bench)
    size = int(bench.run("du", "-sb", bench.prefix).split()[0])
    print(f"A {kind} environment of {size / 1e9:.2f} GB, and `{bench.imports[1]}`\n", flush=True)
    for peer in peers:
        print(f"timing {peer.name}", file=sys.stderr)
        bench.measure_peer(peer)
    hit_s = None
    if kind == "venv":
        hit_s = statistics.median(
            bench.time(*upload_env(bench, force=False)) for _ in range(ROUNDS)
        )
    bench.remove("pex", *(peer.output for peer in peers))
    ours = measure_ours(bench)
    rows = [("howdah", ours.pack_s, ours.size, ours.unchanged_s, ours.start_s)]
    rows += [(p.name, p.pack_s, p.size, p.repack_s, p.start_s) for p in peers]
    print_table(
        ["", "first pack", "output", "packing again", "empty cache to import"],
        [
            [name, f"{a:.1f} s", f"{b / MIB:.0f} MiB", f"{c:.3g} s", f"{d:.1f} s"]
            for name, a, b, c, d in rows
        ],
    )
    print(f"One package changed: {ours.changed_s:.2f} s, {ours.changed_bytes / 1024:.0f} KiB sent.")
    print(f"Warm cache: {ours.warm_extra_s * 1000:.0f} ms on top of {ours.import_s:.2f} s.")
    print(f"cluster-pack's cache hit: {hit_s:.2f} s.\n" if hit_s else "")
    print_table(["", "measured", "target", ""], judge(ours, peers, bench.peak_bytes, hit_s))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["conda", "venv"])
    only = parser.parse_args().only
    # tar needs it for conda-pack's fastest format.
    subprocess.run(
        ["bash", "-c", "source scripts/setup.sh; need_packages zstd"], cwd=ROOT, check=True
    )
    print_machine()
    for kind in [only] if only else ["conda", "venv"]:
        if kind == "conda" and not shutil.which("micromamba"):
            print("Left out, since micromamba is not installed: conda-pack\n")
            continue
        with tempfile.TemporaryDirectory(prefix="howdah-bench-") as folder:
            compare(Path(folder), kind)


if __name__ == "__main__":
    main()
