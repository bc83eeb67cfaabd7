"""Tells the agent where a process stands in torch's collectives, so that a rank that only waited
can be told from the one that it waited for.

sitecustomize.py loads this when a program imports torch. A process that has joined a group gets a
thread, which answers the agent's questions. The process also tells its position when it leaves the
group, when its program ends, and when it is held up in a collective while it handles an exception.
See process/position.h for what a position holds.
"""

import _thread
import atexit
import collections
import contextlib
import functools
import json
import os
import socket
import sys
import threading
import time
import traceback
from types import FrameType
from typing import Any

_hook: Any = sys.modules["_howdah_hook"]

RECENT_COLLECTIVES = 8
LOOK_S = 5
STORE_WAIT_S = 0.5
# A search for a batch size or a learning rate may take some steps before the group is formed.
STEPS_ALONE = 50
# In others, such as all_to_all, each rank may pass tensors of its own size.
SAME_SIZES = ("all_reduce", "broadcast", "reduce")
OTHER_COLLECTIVES = ("horovod", "mpi4py.MPI", "torch_xla", "smdistributed", "hivemind")

_member_pid = 0  # A process that the member forks is not one itself.
_has_left = _has_ended = False
_is_waived = False  # The attempt is being stopped, and its cause needs no position.
_left_from = ""
_step_hook: Any = None
_steps_alone = 0


def _recorded() -> "list[dict[str, Any]]":
    """The flight recorder's entries, the oldest first. NCCL's are kept apart from the others."""
    c10d = sys.modules["torch"]._C._distributed_c10d
    entries = {}
    for name in ("_dump_fr_trace_json", "_dump_nccl_trace_json"):
        if hasattr(c10d, name):
            for entry in json.loads(getattr(c10d, name)()).get("entries", []):
                entries[entry["time_created_ns"], entry["record_id"]] = entry
    return [entries[key] for key in sorted(entries)]


def _collective(entry: "dict[str, Any]") -> "dict[str, Any]":
    operation = entry["profiling_name"].split(":", 1)[-1]
    sizes = " ".join(map(str, entry["input_sizes"][:4])) if operation in SAME_SIZES else ""
    return {
        "group": entry["process_group"][0],
        "number": entry["collective_seq_id"],
        "operation": f"{operation[:60]} {sizes[:60]}".strip(),
    }


def _collectives() -> "dict[str, Any]":
    """The first collective that has not finished, or else the last, and some before it."""
    entries = _recorded()
    if not entries:
        return {}
    pending = next((i for i, entry in enumerate(entries) if not entry["retired"]), None)
    end = len(entries) if pending is None else pending + 1
    # Coalesced operations share a number, and sends and receives have none of their own.
    uses = collections.Counter(
        (entry["process_group"][0], entry["collective_seq_id"])
        for entry in entries
        if not entry["is_p2p"]
    )
    recent = [_collective(one) for one in entries[:end][-RECENT_COLLECTIVES:] if not one["is_p2p"]]
    return {
        "state": "working" if pending is None else "waiting",
        "collectives": [one for one in recent if uses[one["group"], one["number"]] == 1],
        "waited_ms": int(time.time() * 1000 - entries[end - 1]["time_created_ns"] / 1e6),
    }


def _stack_of(error: BaseException) -> str:
    """Where it was raised, as faulthandler would write that."""
    trace = error.__traceback__
    inner = list(traceback.walk_tb(trace))[::-1]
    caller = trace and trace.tb_frame.f_back
    frames = inner + (list(traceback.walk_stack(caller)) if caller else [])
    return "".join(
        f'  File "{frame.f_code.co_filename}", line {line} in {frame.f_code.co_name}\n'
        for frame, line in frames[:40]
    )


def _tell_position(error: "BaseException | None", has_left: bool) -> None:
    if _is_waived:  # Reading a full recorder takes as long as a warm start.
        return
    position: dict[str, Any] = {}
    errors = _hook.exceptions_behind(error)
    if errors or not has_left:  # An ordinary exit does not wait for the recorder.
        with contextlib.suppress(Exception):  # A device that has failed cannot be asked.
            position = _collectives()
    if has_left:
        position.update(state="left", lines=_left_from)
    if errors:
        position["error"] = _hook.summary_of(errors[0])[:1000]
        position["first_error"] = _hook.summary_of(errors[-1])[:1000]
        position["lines"] = _hook.traceback_of(errors[-1])[-4000:]
        position["stack"] = _stack_of(errors[-1])
    _hook.tell("position", json.dumps(position))


def _note_leaving(frames: Any) -> None:
    """Keeps the program's own frames, the innermost last."""
    global _left_from
    ours = os.path.dirname(_hook.__file__)
    kept = [one for one in frames if not one.filename.startswith(ours)]
    _left_from = _left_from or "".join(traceback.format_list(kept[-10:]))[-4000:]


def _is_destroying(frame: "FrameType | None") -> bool:
    while frame and frame.f_code.co_name != "destroy_process_group":
        frame = frame.f_back
    return bool(frame and frame.f_locals.get("group") is None)


def _is_ending(frame: "FrameType | None") -> bool:
    """The program's frames are gone. _on_end is about to tell where it ended."""
    while frame and frame.f_back:
        frame = frame.f_back
    return frame is None or frame.f_globals is vars(_hook)


def _handled_error(thread: "int | None") -> Any:
    exceptions: Any = getattr(sys, "_current_exceptions", dict)()  # from 3.10
    handled = exceptions.get(thread)
    return handled[1] if isinstance(handled, tuple) else handled  # before 3.12


def _look_for_deadlock(thread: "int | None", looks: int) -> int:
    """Returns how many looks in a row have found the thread handling an exception. A program may
    well train in a handler, so the recorder is read ever more rarely."""
    looks = looks + 1 if _hook.exceptions_behind(_handled_error(thread)) else 0
    is_due = looks > 1 and looks & (looks - 1) == 0 and not _has_left and not _has_ended
    if is_due and _collectives().get("state") == "waiting":
        _hook.tell("position", json.dumps({"is_held_up": True}))
    return looks


def _tell_position_of(thread: int) -> None:
    error = _handled_error(thread)
    frame = sys._current_frames().get(thread)
    if not _has_ended and not _is_ending(frame):
        _tell_position(error, _has_left or _is_destroying(frame))


def _answer(questions: socket.socket) -> None:
    global _is_waived
    main = threading.main_thread()
    looks = 0
    with contextlib.suppress(OSError):  # The program has closed the socket.
        while True:
            try:
                if questions.recv(1) != b"?":
                    break
            except socket.timeout:  # noqa: UP041 (it is no TimeoutError before 3.10)
                with contextlib.suppress(Exception):  # The collective's timeout still ends it.
                    looks = _look_for_deadlock(main.ident, looks)
                continue
            with contextlib.suppress(Exception):  # The agent goes by the stack alone.
                _tell_position_of(main.ident or 0)
        _is_waived = True


def _on_end(ending: "BaseException | None" = None) -> None:
    global _has_ended
    if _member_pid != os.getpid() or _has_ended:
        return
    _has_ended = True
    if isinstance(ending, SystemExit):
        _note_leaving(traceback.extract_tb(ending.__traceback__))
    _tell_position(ending, has_left=True)


def _on_join() -> None:
    global _member_pid, _has_left, _left_from, _step_hook
    _has_left, _left_from = False, ""
    if _step_hook:
        _step_hook.remove()
        _step_hook = None
    _hook.tell("position", "{}")
    if _member_pid == os.getpid():
        return
    _member_pid = os.getpid()
    _hook.end_listeners.append(_on_end)
    atexit.register(_on_end)
    agent = f"\0{os.environ['HOWDAH_AGENT']}"
    questions = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    questions.settimeout(LOOK_S)
    questions.bind(f"{agent}-{os.getpid()}")
    questions.connect(agent)  # Nobody else can then send to it.
    _thread.start_new_thread(_answer, (questions,))


def _on_leave() -> None:
    global _has_left
    if _member_pid != os.getpid() or _has_ended:
        return
    _has_left = True
    _note_leaving([one for one in traceback.extract_stack() if one.name != "destroy_process_group"])
    _tell_position(sys.exc_info()[1], has_left=True)


def watch_default_group(module: Any) -> None:
    """init_process_group and destroy_process_group both end by setting the default group."""
    update: Any = getattr(module, "_update_default_pg", None)
    if update is None:
        return

    @functools.wraps(update)
    def update_and_tell(group: Any) -> None:
        update(group)
        with contextlib.suppress(Exception):  # The agent goes by the stack alone.
            if group is None:
                _on_leave()
            elif group.size() > 1:
                _on_join()

    module._update_default_pg = update_and_tell


def _warn_if_alone() -> None:
    rpc: Any = sys.modules.get("torch.distributed.rpc.api")
    uses_rpc = rpc and rpc._is_current_rpc_agent_set()
    if _step_hook and not uses_rpc and not any(name in sys.modules for name in OTHER_COLLECTIVES):
        _hook.tell(
            "alone",
            "the workers have formed no process group, so each trains a separate model. For one "
            "model, call torch.distributed.init_process_group and use DistributedDataParallel, or "
            "on CPUs give Trainer use_cpu=True. If the workers are meant to be independent, use "
            "--framework none",
        )


def _count_step(*_: object) -> None:
    global _steps_alone
    if _steps_alone >= STEPS_ALONE:
        return
    _steps_alone += 1
    if _steps_alone == 1:
        atexit.register(_warn_if_alone)
    elif _steps_alone == STEPS_ALONE:
        _warn_if_alone()


def watch_for_steps_alone(module: Any) -> None:
    """Joining a group removes the hook, so a distributed program never pays for it."""
    global _step_hook
    if hasattr(module, "register_optimizer_step_post_hook") and not _member_pid:
        _step_hook = module.register_optimizer_step_post_hook(_count_step)


def watch_for_first_step(module: Any) -> None:
    """An attempt that has trained did not fail at once, so its restart does not wait."""
    if not hasattr(module, "register_optimizer_step_post_hook"):
        return
    has_told = False

    def on_step(*_: object) -> None:
        nonlocal has_told
        compiler = getattr(sys.modules["torch"], "compiler", None)
        if getattr(compiler, "is_compiling", bool)():
            return
        if not has_told:
            has_told = True
            _hook.tell("stepped")
        # torch is going through the hooks, from which only the last may be removed meanwhile.
        if next(reversed(module._global_optimizer_post_hooks)) == handle.id:
            handle.remove()

    handle = module.register_optimizer_step_post_hook(on_step)


def watch_steps(module: Any) -> None:
    env = os.environ
    is_first_of_several = env.get("RANK") == "0" and env.get("WORLD_SIZE", "1") != "1"
    if is_first_of_several and "TORCHELASTIC_RUN_ID" in env:
        watch_for_steps_alone(module)
    if env.get("HOWDAH_ATTEMPT", "0") != "0":  # The first restart never waits.
        watch_for_first_step(module)


def await_store(module: Any) -> None:
    """Warm ranks start within a millisecond of each other. One that finds rank 0 not yet listening
    would sleep for about half a second before torch tried again."""
    create: Any = getattr(module, "_create_c10d_store", None)
    if create is None:
        return

    @functools.wraps(create)
    def await_and_create(hostname: str, port: int, rank: int, *args: Any, **options: Any) -> Any:
        deadline = time.monotonic() + STORE_WAIT_S
        while rank != 0 and time.monotonic() < deadline:
            try:
                socket.create_connection((hostname, port), STORE_WAIT_S).close()
            except ConnectionRefusedError:
                time.sleep(0.004)
                continue
            except (OSError, OverflowError):  # torch says what is wrong.
                pass
            break
        return create(hostname, port, rank, *args, **options)

    module._create_c10d_store = await_and_create


def change_for(name: str) -> Any:
    if name == "torch.distributed.rendezvous" and "_howdah_fork_server" in sys.modules:
        return await_store
    if name == "torch.distributed.distributed_c10d":
        return watch_default_group
    return watch_steps if name == "torch.optim.optimizer" else None
