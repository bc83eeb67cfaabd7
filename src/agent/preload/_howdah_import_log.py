"""Notes which packages a program imports, from where, and what it had changed by then.

The fork server repeats these imports for the next start, and so does that of each spare. Each entry
is one marshalled dict, for an import of a preloadable module that no other such module asked for.
This runs in the user's process before the user's code, so it imports only built-in modules.
"""

import _thread
import builtins
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

# tests/e2e/preload compares a warm start with a cold one for each of these.
TESTED_PACKAGES = (
    "accelerate",
    "jax",
    "keras",
    "lightning",
    "lightning_fabric",
    "numpy",
    "pandas",
    "pytorch_lightning",
    "scipy",
    "sklearn",
    "tensorflow",
    "torch",
    "torchmetrics",
    "transformers",
    "xgboost",
)
LONGEST_LOG = 4 << 20
# The folders that may have other names in another slot, as Python found them at its start.
ROOTS = [os.readlink("/proc/self/cwd"), os.getenv("HOME", ""), os.getenv("TMPDIR", ""), *sys.path]


def top_level(name: str) -> str:
    return name.partition(".")[0]


def take_packages() -> "frozenset[str]":
    """The tested packages, and those of --preload."""
    return frozenset([*TESTED_PACKAGES, *os.environ.pop("HOWDAH_IMPORT_PACKAGES", "").split()])


def is_import(finder_frame: "FrameType") -> bool:
    """Whether a finder is asked for an import, and not by importlib.util.find_spec."""
    asker = finder_frame.f_back and finder_frame.f_back.f_back
    return asker is not None and asker.f_code.co_name == "_find_and_load_unlocked"


def _process_state() -> "dict[str, object]":
    """What packages look at when they are imported, besides variables."""
    logging = sys.modules.get("logging")
    return {
        "the working directory": os.readlink("/proc/self/cwd"),
        "the CPU affinity": os.sched_getaffinity(0),
        "the import system": (id(builtins.__import__), id(sys.meta_path[0])),
        "sys.stdout or sys.stderr": (id(sys.stdout), id(sys.stderr)),
        "the root logger": len(getattr(getattr(logging, "root", None), "handlers", ())),
    }


class _Recorder:
    def __init__(self, path: str, packages: "frozenset[str]") -> None:
        self._path, self._packages = path, packages
        self._owner = (os.getpid(), _thread.get_ident())
        self._variables = dict(os.environ)
        sys.meta_path.insert(0, self)
        self._state = _process_state()

    def find_spec(self, name: str, path: "Any", target: object = None) -> None:
        if top_level(name) not in self._packages or not is_import(sys._getframe()):
            return
        frames = []
        frame = sys._getframe().f_back
        while frame:
            code, module = frame.f_code, str(frame.f_globals.get("__name__"))
            if code.co_name == "<module>" and top_level(module) in self._packages:
                return
            if not code.co_filename.startswith("<frozen") and module != "runpy":
                frames.append((code.co_filename, frame.f_lineno))
            frame = frame.f_back
        if self._owner == (os.getpid(), _thread.get_ident()):
            try:
                self._append(name, frames[::-1])
            except (OSError, ValueError):  # The next start then imports it by itself.
                return

    def _append(self, name: str, frames: "list[tuple[str, int]]") -> None:
        before, now = self._variables, dict(os.environ)
        entry = {
            "name": name,
            "roots": ROOTS,
            "frames": frames,
            "path": [os.path.abspath(one) for one in sys.path if isinstance(one, str)],
            # Names only, since a value may be a secret.
            "variables": sorted(one for one in {*before, *now} if before.get(one) != now.get(one)),
            "state": [what for what, one in _process_state().items() if one != self._state[what]],
        }
        log = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            if os.fstat(log).st_size < LONGEST_LOG:
                os.write(log, marshal.dumps(entry))
        finally:
            os.close(log)


def start() -> None:
    path, packages = os.environ.pop("HOWDAH_IMPORT_LOG"), take_packages()
    if sys.version_info >= (3, 9) and sys.implementation.name == "cpython":  # noqa: UP036
        _Recorder(path, packages)
