"""Tells Howdah's agent at once that the program has failed, however slow the exit that follows.

It also lets the agent ask for this process's stack (see stacks.h), and loads the _HOOK_FILES
along with the libraries that they change. Where files are kept, it lets howdah-sync tell a file
that was finished from one that was cut short (see keep/watch/watch.h).

Python imports this at start-up, since the agent puts its folder first on PYTHONPATH. It then
steps aside for any sitecustomize that it hid. Until a raise, it imports only built-in modules.
"""

import _thread
import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_failed_pid = 0
# Before any package is imported, so that this handler runs last.
atexit.register(lambda: _tell_finished() if _failed_pid == os.getpid() else None)

# In a fork server, this returns only in a forked process that has become a task's.
if "HOWDAH_FORK_SERVER" in os.environ:
    __import__("_howdah_fork_server").serve()

_AGENT = os.environ.get("HOWDAH_AGENT")
_SYNC = os.environ.get("HOWDAH_SYNC")
_SENDER = [os.environ.get(name, "") for name in ("HOWDAH_ATTEMPT", "HOWDAH_PROCESS")]
# Each file is loaded with the first module whose name starts so. Its change_for(name) gives the
# function to call on that module once it is imported, or None.
_HOOK_FILES = {
    "debugger_hook": ("pdb",),
    "fsspec_hooks": ("fsspec.registry", "pandas.io.parquet"),
    "library_hooks": (
        "lightning.",
        "lightning_fabric.",
        "pytorch_lightning.",
        "accelerate.state",
        "transformers.trainer",
    ),
    "metric_hooks": (
        "lightning.pytorch.trainer.connectors.",
        "pytorch_lightning.trainer.connectors.",
        "tensorboard.summary.writer.",
        "tensorboardX.record_writer",
        "tensorflow.python.ops.summary_ops_v2",
        "tensorflow.python.summary.writer.",
        "transformers.trainer_callback",
    ),
    "torch_hooks": (
        "torch.distributed.distributed_c10d",
        "torch.distributed.rendezvous",
        "torch.optim.optimizer",
    ),
}
WORKDIR = os.environ.get("PWD", ".")
_earlier_hook = sys.excepthook
_main_thread = _thread.get_ident()
_reported_by = 0
# Called with the exception that ends the program, which may be a SystemExit of any status.
end_listeners: "list[Callable[[BaseException], None]]" = []
_sentinels: "dict[int, os.stat_result]" = {}


def _ends_program(error: object) -> bool:
    """Libraries also print exceptions that they survive through the hook, as does a prompt."""
    outermost = sys._getframe()
    while outermost.f_back:
        outermost = outermost.f_back
    return (
        error is getattr(sys, "last_value", None)
        and _thread.get_ident() == _main_thread
        and outermost.f_code.co_name not in ("<module>", "_run_module_as_main")
        and not (sys.flags.inspect or hasattr(sys, "ps1"))
    )


def _hold_sentinels() -> None:
    """Opens two files, at a low descriptor and a high one, in place of inherited ones."""
    try:
        while _sentinels:
            inherited, known = _sentinels.popitem()
            if os.path.samestat(os.fstat(inherited), known):
                os.close(inherited)
        paths = [f"{_SYNC}/alive-{os.getpid()}.{end}" for end in ("low", "high")]
        low, other = (os.open(path, os.O_WRONLY | os.O_CREAT, 0o600) for path in paths)
        for path in paths:
            os.unlink(path)
        high = min(os.sysconf("SC_OPEN_MAX"), 4096) - 1
        if not os.path.lexists(f"/proc/self/fd/{high}"):
            os.dup2(other, high, inheritable=False)
            os.close(other)
            other = high
        _sentinels.update({one: os.fstat(one) for one in (low, other)})
    except OSError:  # The times of its last writes and of its death then decide.
        pass


def _note_unfinished(trace: "Any") -> None:
    """Lists the files that a raise left inside a `with`, which has closed them as if they were
    whole. They are those that the variables on its line name."""
    import linecache
    import re
    import traceback

    paths = []
    for frame, number in traceback.walk_tb(trace):
        indent = None
        for line in reversed(linecache.getlines(frame.f_code.co_filename)[:number]):
            depth = len(line) - len(line.lstrip())
            if not line.strip() or (indent is not None and depth >= indent):
                continue
            if indent is not None and re.match(r"\s*with\b.*(open|File)", line):
                values = [frame.f_locals.get(name) for name in re.findall(r"\w+", line)]
                is_read = any(getattr(one, "mode", "") in ("r", "rb") for one in values)
                if not is_read and not re.search(r"""["']rb?["']|reader""", line):
                    paths += [
                        getattr(one, "name", one) if hasattr(one, "write") else one
                        for one in values
                    ]
            indent = depth
    with open(f"{_SYNC}/unfinished", "ab") as file:
        for path in paths:
            if isinstance(path, (str, os.PathLike)) and os.path.isfile(path):
                file.write(os.fsencode(os.path.realpath(path)) + b"\0")


def tell(event: str, *fields: str) -> None:
    """Sends the agent a message. See process/hook_socket.c for the events and their fields."""
    import _socket
    import time

    words = [*_SENDER, str(int(time.monotonic() * 1e6)), event, *fields]
    message = "\0".join(word.replace("\0", " ") for word in words)
    agent = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
    try:
        agent.settimeout(2)
        agent.sendto(message.encode("utf-8", "replace"), f"\0{_AGENT}")
    except OSError:  # The exit status and the last lines still tell the agent.
        pass
    finally:
        agent.close()


def summary_of(error: BaseException) -> str:
    kind = type(error)
    name = kind.__name__
    if kind.__module__ not in ("builtins", "__main__"):
        name = f"{kind.__module__}.{name}"
    return (f"{name}: {error}" if str(error) else name)[:4000]


def traceback_of(error: BaseException) -> str:
    import traceback

    return "".join(traceback.format_exception(type(error), error, error.__traceback__))[-8000:]


def exceptions_behind(error: "BaseException | None") -> "list[BaseException]":
    """The exception and those that led to it, without any that only asks to exit."""
    chain: list[BaseException] = []
    while error is not None and not any(error is one for one in chain):
        chain.append(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return [
        one for one in chain if type(one).__name__ != "Exit" and not isinstance(one, SystemExit)
    ]


def _tell_failure(ending: BaseException, status: int, last_words: str) -> None:
    errors = exceptions_behind(ending)
    if not isinstance(ending, SystemExit) and ending not in errors[:1]:
        errors.insert(0, ending)
    if not errors:
        tell("failed", str(status), "", last_words[:2000])
        return
    trace = traceback_of(errors[0]) + last_words[:2000]
    tell("failed", str(status), summary_of(errors[0]), trace, summary_of(errors[-1]))
    if _SYNC:
        _note_unfinished(errors[0].__traceback__)


def _report_end(ending: BaseException, status: int, exit_text: object = None) -> None:
    global _reported_by, _failed_pid
    if _reported_by == os.getpid():
        return
    _reported_by = os.getpid()
    _failed_pid = _reported_by if status else 0
    try:
        try:
            if status:
                _tell_failure(ending, status, "" if exit_text is None else str(exit_text))
        except Exception as late:  # A signal's handler may raise now, as a DataLoader's does.
            _tell_failure(ending, status, f"And then: {summary_of(late)}")
        for listener in end_listeners:
            listener(ending)
    except Exception:  # The exit status and the last lines still tell the agent.
        pass


def _is_writing_a_file() -> bool:
    """Leaves out this module's own files, and those that have no name."""
    ours = os.path.realpath(os.environ.get("HOWDAH_STACK", ""))
    for number in os.listdir("/proc/self/fd"):
        link = f"/proc/self/fd/{number}"
        is_file = os.path.isfile(link) and os.stat(link).st_nlink and os.readlink(link) != ours
        if is_file and os.lstat(link).st_mode & 0o200:
            return True
    return False


def _tell_finished() -> None:
    """The program has failed, and its threads and exit handlers are done. What is left is to take
    the interpreter apart, which with torch lasts several times as long as a warm start. A file that
    was never closed gets its last bytes only then."""
    import _signal

    try:
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            if stream:
                stream.flush()
        if not _is_writing_a_file():
            if callable(_signal.getsignal(_signal.SIGTERM)):  # as Python is about to do
                _signal.signal(_signal.SIGTERM, _signal.SIG_DFL)
            tell("finished")
    except Exception:  # The agent then waits for the exit.
        pass


def _report(error: BaseException) -> None:
    if _ends_program(error):
        _report_end(error, 1)


def _watch_exits() -> None:
    """Hydra, click and their like catch an exception, print it and call sys.exit. Python has no
    hook for that. It does read the `code` of a SystemExit that nothing caught, before it joins
    threads and runs exit handlers, and only then is the reader not Python code."""
    import gc

    members = gc.get_referents(vars(SystemExit))[0]
    member, plain_exit = members["code"], sys.exit

    def read_code(ending: SystemExit) -> object:
        code = member.__get__(ending)
        if sys._getframe().f_back is None and _thread.get_ident() == _main_thread:
            if code is None or isinstance(code, int):
                _report_end(ending, (code or 0) & 255)
            else:
                _report_end(ending, 1, code)
        return code

    def exit(*status: "Any") -> "Any":
        try:
            plain_exit(*status)
        except SystemExit:  # Before 3.12, there is no exception object unless something catches it.
            raise

    members["code"] = property(read_code, member.__set__, member.__delete__, member.__doc__)
    if sys.version_info < (3, 12):
        exit.__module__, exit.__qualname__, exit.__doc__ = "sys", "exit", plain_exit.__doc__
        sys.exit = exit


def _hook(kind: "type[BaseException]", error: BaseException, trace: object) -> None:
    _report(error)
    _earlier_hook(kind, error, trace)  # type: ignore[arg-type]


class _Tripwire:
    """Catches the raise when a program has replaced the hook without chaining to it.

    The interpreter overwrites sys.last_traceback just before it calls whichever hook is set.
    """

    def __del__(self) -> None:
        error = getattr(sys, "last_value", None)
        if error is not None:
            _report(error)


def _offer_stack(path: str) -> None:
    try:
        import _signal
        import faulthandler

        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        faulthandler.register(_signal.SIGURG, file, all_threads=False)
        if not faulthandler.is_enabled():
            faulthandler.enable(file, all_threads=True)  # A library's own thread may crash.
    except Exception:  # The agent then says that this process has no hook.
        pass


def _load_long_variables() -> None:
    for name in ("HOWDAH_CLUSTER", "TF_CONFIG"):
        path = os.environ.get(f"{name}_FILE")
        if path and name not in os.environ:
            with open(path) as file:
                os.environ[name] = file.read()
            os.unsetenv(name)  # It stays in os.environ alone, so that programs can still start.


class _LibraryImporter:
    """Hands some libraries' modules to the _HOOK_FILES, if the program ever imports one."""

    def __init__(self) -> None:
        self._folder = os.path.dirname(__file__)
        self._loaded: dict[str, dict[str, Any]] = {}

    def _load(self, file_name: str) -> "dict[str, Any]":
        if file_name not in self._loaded:
            path = os.path.join(self._folder, f"{file_name}.py")
            names = self._loaded[file_name] = {"__name__": f"_howdah_{file_name}"}
            loader: Any = __spec__.loader  # which caches the bytecode
            exec(type(loader)(file_name, path).get_code(file_name), names)
        return self._loaded[file_name]

    def _changes_for(self, name: str) -> "list[Any]":
        files = [file for file, prefixes in _HOOK_FILES.items() if name.startswith(prefixes)]
        return list(filter(None, (self._load(file)["change_for"](name) for file in files)))

    def install(self) -> None:
        """In a warm start, the libraries are imported already."""
        prefixes = sum(_HOOK_FILES.values(), ())
        for name in [name for name in sys.modules if name.startswith(prefixes)]:
            for change in self._changes_for(name):
                change(sys.modules[name])
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: "Any", target: object = None) -> "Any":
        changes = self._changes_for(name)
        if not changes:
            return None
        from importlib.machinery import PathFinder

        def execute_and_change(module: "Any") -> None:
            execute(module)
            for change in changes:
                change(module)

        spec: Any = PathFinder.find_spec(name, path)
        if spec:
            execute, spec.loader.exec_module = spec.loader.exec_module, execute_and_change
        return spec


def _step_aside() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    ours = sys.modules.pop(__name__)
    # Keeps this module's globals alive once another has its name.
    sys.modules["_howdah_hook"] = ours
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if _AGENT:
    sys.excepthook = _hook
    sys.last_traceback = _Tripwire()  # type: ignore[assignment]
    if sys.implementation.name == "cpython":
        _watch_exits()
    _offer_stack(os.environ.get("HOWDAH_STACK", ""))
    _load_long_variables()
    if _SYNC and hasattr(os, "register_at_fork"):
        _hold_sentinels()
        os.register_at_fork(after_in_child=_hold_sentinels)
    sys.modules["_howdah_hook"] = sys.modules[__name__]
    _LibraryImporter().install()
    if "HOWDAH_IMPORT_LOG" in os.environ:
        __import__("_howdah_import_log").start()
_step_aside()
