"""The kinds of archive, their names, and what the running Python has installed."""

from __future__ import annotations

import codecs
import importlib.metadata
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from howdah import _program, _server
from howdah._errors import Error, UsageError


def canonical_name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def _distributions(editable: bool) -> Iterator[importlib.metadata.Distribution]:
    """Those of the environment itself, not of PYTHONPATH."""
    sites = [p for p in sys.path if os.path.basename(p) in ("site-packages", "dist-packages")]
    seen = set()
    for found in importlib.metadata.distributions(path=sites):
        origin = json.loads(found.read_text("direct_url.json") or "{}")
        if found.metadata["Name"] and (name := canonical_name(found.metadata["Name"])) not in seen:
            seen.add(name)
            if bool(origin.get("dir_info", {}).get("editable")) == editable:
                yield found


def get_non_editable_requirements() -> dict[str, str]:
    """Each installed package's version."""
    return {found.metadata["Name"]: found.version for found in _distributions(editable=False)}


def get_editable_requirements() -> dict[str, str]:
    """Where the source of each editable install's top-level packages and modules is."""
    places = {}
    for found in _distributions(editable=True):
        guess = canonical_name(found.metadata["Name"]).replace("-", "_")
        for name in (found.read_text("top_level.txt") or guess).split():
            if spec := importlib.util.find_spec(name):
                places[name] = next(iter(spec.submodule_search_locations or [str(spec.origin)]))
    return places


def _added(additional: Mapping[str, str | None]) -> list[str]:
    return [f"{name}=={version}" if version else name for name, version in additional.items()]


def requirements_of_env(
    additional: Mapping[str, str | None], ignored: Collection[str]
) -> list[str]:
    installed = _added(get_non_editable_requirements())
    by_name = {canonical_name(one): one for one in [*installed, *_added(additional)]}
    unwanted = {canonical_name(name) for name in ignored}
    return sorted(one for name, one in by_name.items() if name not in unwanted)


class Packer:
    """Writes one kind of archive, to a local path that it returns."""

    def env_name(self) -> str:
        return os.path.basename(os.path.normpath(sys.prefix))

    def extension(self) -> str:
        raise NotImplementedError

    def pack_env(
        self,
        output: str,
        additional: Mapping[str, str | None],
        ignored: Collection[str],
        include_editable: bool,
    ) -> str:
        raise NotImplementedError

    def pack_from_spec(self, spec_file: str, output: str) -> str:
        raise NotImplementedError


class PexPacker(Packer):
    """A pex, built by pex itself."""

    def extension(self) -> str:
        return "pex"

    def _build(self, output: str, *words: str) -> str:
        if not importlib.util.find_spec("pex"):
            raise Error("pex is not installed\nhint: pip install pex, or name a .tar.gz instead")
        command = [sys.executable, "-m", "pex", "--inherit-path=fallback", "--use-pip-config"]
        done = subprocess.run(
            [*command, "-o", output, *words], stdin=subprocess.DEVNULL, capture_output=True
        )
        if done.returncode:
            raise Error(f"pex could not build the archive:\n{done.stderr.decode(errors='replace')}")
        return output

    def pack_env(
        self,
        output: str,
        additional: Mapping[str, str | None],
        ignored: Collection[str],
        include_editable: bool,
    ) -> str:
        words = [f"--exclude={name}" for name in ignored]
        # The venv has all that is needed, also what no index has.
        if not additional and sys.prefix != sys.base_prefix:
            words += ["--venv-repository", sys.prefix]
        words += [f"--exclude={found.metadata['Name']}" for found in _distributions(editable=True)]
        for name, place in get_editable_requirements().items() if include_editable else ():
            words += ["-P" if os.path.isdir(place) else "-M", f"{name}@{os.path.dirname(place)}"]
        return self._build(output, *words, *requirements_of_env(additional, [*ignored, "pip"]))

    def pack_from_spec(self, spec_file: str, output: str) -> str:
        spec = Path(spec_file).absolute()
        if not (content := spec.read_bytes()).startswith(codecs.BOM_UTF8):
            return self._build(output, "-r", str(spec))
        # pex cannot read the mark. The copy lies where the spec's relative paths still hold.
        with tempfile.NamedTemporaryFile(dir=spec.parent, suffix=".txt", buffering=0) as copy:
            copy.write(content.removeprefix(codecs.BOM_UTF8))
            return self._build(output, "-r", copy.name)


class ArchivePacker(Packer):
    """What `howdah pack -o` writes: an environment with its own Python, which runs anywhere."""

    def __init__(self, extension: str) -> None:
        self._extension = extension

    def extension(self) -> str:
        return self._extension

    def _build(self, output: str, source: str, *flags: str) -> str:
        # A spec is installed for the first Python on PATH.
        path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ.get('PATH', os.defpath)}"}
        with tempfile.TemporaryDirectory() as store:
            words = [f"--store={store}", f"--output={output}", *flags, os.path.abspath(source)]
            _program.call("pack", *words, capture="both", variables=path)
        return output

    def pack_env(
        self,
        output: str,
        additional: Mapping[str, str | None],
        ignored: Collection[str],
        include_editable: bool,
    ) -> str:
        editable = [] if include_editable else [d.metadata["Name"] for d in _distributions(True)]
        present = {canonical_name(one) for one in requirements_of_env({}, ())}
        left_out = [name for name in ignored if additional or canonical_name(name) in present]
        flags = [f"--add={one}" for one in _added(additional)]
        flags += [f"--ignore={name}" for name in [*left_out, *editable]]
        return self._build(output, sys.prefix, *flags)

    def pack_from_spec(self, spec_file: str, output: str) -> str:
        return self._build(output, spec_file)


PEX_PACKER = PexPacker()
CONDA_PACKER = ArchivePacker("tar.gz")
_PACKERS = [PEX_PACKER, CONDA_PACKER, *map(ArchivePacker, ["zip", "tar.zst", "tar"])]


def packer_named_by(path: str | None) -> Packer | None:
    return next((p for p in _PACKERS if path and path.endswith(f".{p.extension()}")), None)


def detect_packer_from_env() -> Packer:
    return CONDA_PACKER if os.path.isdir(f"{sys.prefix}/conda-meta") else PEX_PACKER


def detect_packer_from_spec(spec_file: str) -> Packer:
    suffix = os.path.splitext(spec_file)[1].lower()
    if suffix not in (".txt", ".in", ".yaml", ".yml"):
        raise UsageError(f"{spec_file} is not a spec\nhint: give a requirements.txt or conda.yaml")
    return CONDA_PACKER if suffix in (".yaml", ".yml") else PEX_PACKER


def detect_packer_from_file(zip_file: str) -> Packer:
    if packer := packer_named_by(zip_file):
        return packer
    kinds = ", ".join(f".{packer.extension()}" for packer in _PACKERS)
    raise UsageError(f"{zip_file} is not an archive\nhint: its name must end in one of {kinds}")


def get_default_fs() -> str:
    """Hadoop's fs.defaultFS."""
    return str(_server.request("hadoop")["default_fs"])


def default_folder() -> str:
    hadoop = _server.request("hadoop")
    return f"{hadoop['default_fs'].rstrip('/')}/user/{hadoop['user']}/envs"


def detect_archive_names(packer: Packer, package_path: str | None = None) -> tuple[str, str, str]:
    """The archive's path, the environment's name, and the running pex or ""."""
    pex_file = os.environ.get("PEX", "")
    name = os.path.splitext(os.path.basename(pex_file))[0] if pex_file else packer.env_name()
    if package_path and not package_path.endswith(f".{packer.extension()}"):
        raise UsageError(f"{package_path} has the wrong ending\nhint: use .{packer.extension()}")
    return package_path or f"{default_folder()}/{name}.{packer.extension()}", name, pex_file
