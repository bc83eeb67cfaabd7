"""Repeats the imports of an import log, as long as a forked process cannot tell that it did."""

import contextlib
import importlib
import marshal
import os
import random
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from typing import Any

from _howdah_import_log import ROOTS, is_import, top_level
from _howdah_source_check import Sources, is_installed

Entry = dict[str, Any]

# Modules that keep the rank that they find at their import, and how each computes it.
_RANK_READERS: dict[str, Callable[[Any], int]] = {
    "lightning.fabric.utilities.rank_zero": lambda module: module._get_rank() or 0,
    "lightning_fabric.utilities.rank_zero": lambda module: module._get_rank() or 0,
    "torchmetrics.utilities.prints": lambda _: int(os.environ.get("LOCAL_RANK", 0)),
}
# Modules that go through all variables, and the prefix of those that they keep.
_PREFIX_READERS = {"fsspec.config": "FSSPEC_", "tqdm.utils": "TQDM_"}
_MAPPING_MODULES = ("os", "collections.abc", "_collections_abc")


class Unsafe(BaseException):
    """The imports from this entry on must not be repeated, and this process has made some of them.
    It is no Exception, so that no package catches it."""

    def __init__(self, index: int, reason: str) -> None:
        self.index, self.reason = index, reason


def _listing(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def _modified(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def _relocate(entry: Entry) -> Entry:
    """Gives a path that another slot logged the name that it has in this one."""
    if entry["roots"] == ROOTS:
        return entry
    if len(entry["roots"]) != len(ROOTS):
        raise Unsafe(0, "nothing is preloaded in a spare whose sys.path is unlike the workers'")
    moves = sorted(zip(entry["roots"], ROOTS, strict=False), key=lambda move: -len(move[0]))

    def here(path: str) -> str:
        for theirs, ours in moves:
            if theirs and f"{path}/".startswith(f"{theirs}/"):
                return str(ours + path[len(theirs) :])
        return path

    frames = [(here(path), line) for path, line in entry["frames"]]
    return {**entry, "frames": frames, "path": [here(one) for one in entry["path"]]}


def _other_threads() -> list[str]:
    """Leaves out the one by which jemalloc, in pyarrow, frees memory. It copes with a fork."""
    names = []
    for thread in _listing("/proc/self/task") - {str(os.getpid())}:
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm") as comm:
            names.append(comm.read().strip())
    return [name for name in names if name != "jemalloc_bg_thd"]


def _has_threads() -> bool:
    """Whether a fork would lose one. OpenBLAS ends its own first, and starts them again later."""
    if _other_threads():
        pid = os.fork()
        if pid == 0:
            os._exit(0)
        os.waitpid(pid, 0)
    for _ in range(20):  # A thread that was joined stays listed for an instant.
        if not _other_threads():
            return False
        time.sleep(0.01)
    return True


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def native_libraries() -> set[str]:
    """Those that are loaded, without the standard library's own modules."""
    with open("/proc/self/maps", errors="replace") as maps:
        paths = {line.split(None, 5)[-1].strip() for line in maps if ".so" in line}
    return {one for one in paths if "/lib-dynload/" not in one}


def _random_states() -> dict[str, object]:
    states: dict[str, object] = {"random": random.getstate()}
    if "numpy.random" in sys.modules:
        _, key, position, *_ = sys.modules["numpy.random"].get_state()
        states["numpy"] = (key.tobytes(), position)
    if "torch" in sys.modules:
        states["torch"] = sys.modules["torch"].get_rng_state().tolist()
    return states


def _only_drew(earlier: Any) -> bool:
    """Whether `random` got from that state to its current one without being seeded."""
    probe = random.Random(0)
    probe.setstate(earlier)
    for _ in range(100):
        if probe.getstate()[1][:-1] == random.getstate()[1][:-1]:
            return True
        probe.getrandbits(32 * 624)  # a whole block of the Mersenne Twister
    return False


def _has_fixed_seed(library: str) -> bool:
    """Seeded from entropy, torch has 53 random bits, and numpy's key starts with one set bit."""
    if library == "torch":
        return bool(sys.modules["torch"].initial_seed() < 1 << 32)
    key, position = sys.modules["numpy.random"].get_state()[1:3]
    return bool(key[0] != 1 << 31 and position == len(key))


class Preload:
    def __init__(
        self, log: str, limit: int, packages: frozenset[str], output: int, at_start: frozenset[str]
    ) -> None:
        """`output` is the file that gets what the imports print on stderr, and `at_start` has the
        modules that Python loads before any script."""
        self._at_start = at_start
        self._log, self._limit, self._packages, self._output = log, limit, packages, output
        self._entries: list[Entry] = []
        self._offset = 0
        self._sources = Sources()
        self._skipped: set[str] = set()
        self._first_variables = dict(os.environ)
        # For each variable that an import read or wrote, the first entry that did.
        self._used: dict[str, int] = {}
        self._sought: set[str] = set()  # top-level names
        self._shadows: dict[str, set[str]] = {}  # by folder of the user's, its files of those names
        self._modified: dict[str, int] = {}
        self._generators: list[tuple[random.Random, object]] = []
        # Of the current entry: no import statement of the user's led to it; and besides, it is a
        # part of a package that is loaded.
        self._is_indirect = self._is_on_demand = False
        self._temporary_folders: list[str] = []
        self.imported = 0
        self.omission = ""  # why the first entry that was left out was

    def catch_up(self) -> None:
        """Goes through the entries that are new."""
        with open(self._log, "rb") as log, contextlib.suppress(EOFError):
            log.seek(self._offset)
            while len(self._entries) < self._limit:
                entry = _relocate(marshal.load(log))
                self._offset = log.tell()
                self._entries.append(entry)
                self._consider(entry)
        self._temporary_folders = [
            info.args[0]
            for info in weakref.finalize._registry.values()  # type: ignore[attr-defined]
            if getattr(info.func, "__qualname__", "") == "TemporaryDirectory._cleanup"
        ]
        self._sought |= {top_level(name) for name in set(sys.modules) - self._at_start}
        for folder in {*self._shadows, *self._sources.folders}:
            self._shadows[folder] = self._shadows_in(folder)
            self._check_shadows(folder)
        for module in list(sys.modules.values()):
            path = getattr(module, "__dict__", {}).get("__file__")
            is_editable = isinstance(path, str) and os.path.isabs(path) and not is_installed(path)
            if is_editable and os.path.dirname(str(path)) != os.path.dirname(self._log):
                self._modified.setdefault(str(path), _modified(str(path)))

    def _consider(self, entry: Entry) -> None:
        name = entry["name"]
        if name in sys.modules or any(f"{name}.".startswith(f"{one}.") for one in self._skipped):
            return
        # With those that do not exist, since a spare gets the run's files only later.
        self._sources.folders = [
            one for one in entry["path"] if not is_installed(f"{one}/") and not os.path.isfile(one)
        ]
        self._is_indirect = self._is_on_demand = False
        try:
            objection, warning_filter = self._objection(entry)
        except (OSError, SyntaxError, ValueError, RecursionError):
            objection, warning_filter = "the code that imports it cannot be read", ""
        if objection:
            self._skipped.add(name)
            # The user need not hear of one package that another imports in the midst of its work.
            if not self.omission and (self._is_on_demand or not self._is_indirect):
                self.omission = f"{name} is not preloaded, since {objection}"
        else:
            self._import(entry, warning_filter)

    def _objection(self, entry: Entry) -> tuple[str, str]:
        """What can be told before the import. Also gives any place that filters its warnings."""
        frames = [one for one in entry["frames"] if not is_installed(one[0])]
        is_ours = any(os.path.dirname(self._log) in path for path, _ in frames)
        if not frames or frames[0] != entry["frames"][0] or is_ours:
            return "the program is not a script or a module of the project", ""
        for path, _ in frames:
            self._sources.read(path)
        is_new = top_level(entry["name"]) not in sys.modules
        self._is_indirect = not self._sources.is_import_statement(*frames[-1])
        self._is_on_demand = self._is_indirect and not is_new
        if self._is_on_demand:
            patch = self._sources.find_patch()
            return patch and f"{patch} patches a library", ""
        effect, warning_filter = self._sources.find_effect(frames)
        if effect:
            return f"{effect} runs before its import and may change it", ""
        condition = self._sources.find_condition(*frames[-1])
        if condition:
            return f"{condition} decides whether it is imported", ""
        if entry["state"]:
            return f"the program changes {entry['state'][0]} before its import", ""
        return "", warning_filter

    def _fail(self, reason: str) -> Unsafe:
        name = self._entries[-1]["name"]
        return Unsafe(len(self._entries) - 1, f"{name} is not preloaded, since {reason}")

    def _import(self, entry: Entry, warning_filter: str) -> None:
        name = entry["name"]
        # What earlier imports set is no change of the program's.
        changed = [one for one in entry["variables"] if one not in self.variable_changes()]
        descriptors, libraries = _listing("/proc/self/fd"), native_libraries()
        states, printed = _random_states(), os.fstat(self._output).st_size
        for folder in entry["path"]:
            if is_installed(f"{folder}/"):  # pip changes the folder's time
                self._modified.setdefault(folder, _modified(folder))
        try:
            with self._watching(entry["path"]) as used:
                importlib.import_module(name)
        except (Exception, SystemExit) as error:
            if not isinstance(error, ModuleNotFoundError) or error.name != name:
                raise self._fail(f"its import raised {type(error).__name__}") from None
            return
        sys.stdout.flush()
        self.imported += 1
        for variable in sorted(used):
            self._used.setdefault(variable, len(self._entries) - 1)
            if variable in self._sources.variables:
                raise self._fail(
                    f"it reads {variable}, which {self._sources.variables[variable]} sets"
                )
        # What native code reads cannot be seen.
        has_native_code = any("-packages/" in one for one in native_libraries() - libraries)
        for variable in changed:
            if variable in used or has_native_code:
                raise self._fail(f"the program sets {variable} before its import")
        if warning_filter and os.fstat(self._output).st_size > printed:
            raise self._fail(f"it prints something that {warning_filter} may hide")
        # Before an import statement the program has set no seed, so it cannot notice some draws.
        if not self._is_on_demand and _only_drew(states["random"]):
            states["random"] = random.getstate()
        for library, state in _random_states().items():
            if state != states[library] if library in states else _has_fixed_seed(library):
                raise self._fail(f"its import uses the random numbers of {library}")
        self._check_process(descriptors)

    def _check_process(self, descriptors: set[str]) -> None:
        if any(name in sys.modules for name in self._skipped):
            raise self._fail("it imports a package that is not")
        if _listing("/proc/self/fd") != descriptors:
            raise self._fail("its import leaves a file or a device open")
        if _has_threads() or _has_children():
            raise self._fail("its import starts a thread or a process")
        torch = sys.modules.get("torch")
        if torch and torch.cuda.is_initialized():
            raise self._fail("its import initializes CUDA")

    @contextlib.contextmanager
    def _watching(self, path: list[str]) -> Iterator[set[str]]:
        """Gives the names of the variables that the block uses."""
        used: set[str] = set()
        environ: Any = type(os.environ)
        get, create = environ.__getitem__, random.Random.__init__

        def get_and_note(mapping: Any, key: Any) -> Any:
            frame: Any = sys._getframe(1)
            while frame.f_globals.get("__name__") in _MAPPING_MODULES:
                frame = frame.f_back
            reader, name = frame.f_globals.get("__name__"), os.fsdecode(key)
            if reader not in _RANK_READERS and name.startswith(_PREFIX_READERS.get(reader, "")):
                used.add(name)
            return get(mapping, key)

        def create_and_note(generator: random.Random, x: Any = None) -> None:
            create(generator, x)
            if x is None and not isinstance(generator, random.SystemRandom):
                self._generators.append((generator, generator.getstate()))

        before, usual_path = dict(os.environ), list(sys.path)
        sys.path[:] = path
        sys.meta_path.insert(0, self)
        environ.__getitem__ = get_and_note
        random.Random.__init__ = create_and_note  # type: ignore[method-assign, assignment]
        try:
            yield used
        finally:
            random.Random.__init__ = create  # type: ignore[method-assign]
            environ.__getitem__ = get
            sys.meta_path.remove(self)
            sys.path[:] = usual_path + [one for one in sys.path if one not in path]
        used |= {one for one in {*before, *os.environ} if before.get(one) != os.environ.get(one)}

    def find_spec(self, name: str, path: Any, target: object = None) -> None:
        """Keeps the user's own code from running here, unless --preload names it."""
        if path is not None:
            return
        self._sought.add(name)
        if name not in self._packages and is_import(sys._getframe()):
            spec = PathFinder.find_spec(name, self._sources.folders)
            if spec and spec.origin:
                raise self._fail(f"it imports the project's own {name}")

    def _shadows_in(self, folder: str) -> set[str]:
        return {one for one in _listing(folder) if top_level(one) in self._sought}

    def _check_shadows(self, folder: str) -> None:
        """A cold start would import a file of the project in place of a module of the same name."""
        for name in {top_level(one) for one in self._shadows[folder]} & set(sys.modules):
            spec = PathFinder.find_spec(name, [folder])
            if spec and spec.origin and spec.origin != getattr(sys.modules[name], "__file__", ""):
                raise Unsafe(0, f"nothing is preloaded, since {spec.origin} hides another {name}")

    def variable_changes(self) -> "dict[str, str | None]":
        """What the imports set, and with None what they removed."""
        first = self._first_variables
        names = {*first, *os.environ}
        return {one: os.environ.get(one) for one in names if first.get(one) != os.environ.get(one)}

    def check_variables(self, variables: dict[str, str]) -> None:
        """Raises Unsafe if an import would have found other values in a process with these."""
        for name, index in self._used.items():
            if variables.get(name) != self._first_variables.get(name):
                module = self._entries[index]["name"]
                raise Unsafe(index, f"{module} is not preloaded, since its import reads {name}")

    def is_stale(self) -> bool:
        """Whether the files that the imports or their checks rest on have changed."""
        for folder, finder in list(sys.path_importer_cache.items()):
            if finder is None:  # Python would never look again for a folder that was missing.
                del sys.path_importer_cache[folder]
        return (
            self._sources.has_changed()
            or any(_modified(path) != known for path, known in self._modified.items())
            or any(self._shadows_in(folder) != known for folder, known in self._shadows.items())
        )

    def reseed(self) -> None:
        """Gives a forked process its own randomness. `random` does that by itself."""
        for generator, first_state in self._generators:
            if generator.getstate() == first_state:  # Otherwise its package has seeded it.
                generator.seed()
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()
        if "torch" in sys.modules:
            sys.modules["torch"].default_generator.seed()
        if "multiprocessing.process" in sys.modules:
            sys.modules["multiprocessing.process"].current_process().authkey = os.urandom(32)

    def refresh(self) -> None:
        """Updates what modules noted about this process, once it has its own variables."""
        for name, rank_of in _RANK_READERS.items():
            if name in sys.modules:
                sys.modules[name].rank_zero_only.rank = rank_of(sys.modules[name])
        for folder in self._temporary_folders:  # An earlier process has removed it at its exit.
            os.makedirs(folder, 0o700, exist_ok=True)
        logging: Any = sys.modules.get("logging")
        if logging:
            in_seconds = isinstance(logging._startTime, float)  # before Python 3.13
            logging._startTime = time.time() if in_seconds else time.time_ns()
        threading.main_thread()._set_native_id()  # type: ignore[attr-defined]
