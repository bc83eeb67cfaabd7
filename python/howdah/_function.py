"""Pickles a call for _task.py."""

from __future__ import annotations

import functools
import io
import linecache
import pickle
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any

import cloudpickle

from howdah._errors import UsageError


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the source of what travels by value, since a cell has no file for a traceback."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.sources: dict[str, list[str]] = {}

    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, types.CodeType):
            return super().reducer_override(value)
        if (name := value.co_filename) not in self.sources:
            self.sources[name] = linecache.getlines(name)
        # Since 3.1.3 cloudpickle drops the name, by which tracebacks and AutoGraph find the source.
        build, parts = self.dispatch_table[types.CodeType](value)
        return build, tuple(name if part == "<dynamic-code>" else part for part in parts)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _parts_of(value: Any) -> Iterator[tuple[str, object]]:
    if isinstance(value, types.FunctionType):
        used = {name: value.__globals__.get(name) for name in _names_in(value.__code__)}
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or ()):
            used[name] = cell.cell_contents
        yield from ((f"`{name}`, used by {value.__name__}()", part) for name, part in used.items())
    elif isinstance(value, functools.partial):
        for part in (value.func, *value.args, *value.keywords.values()):
            yield "an argument", part


def _culprit(parts: Iterator[tuple[str, object]], seen: set[int]) -> str | None:
    """The innermost of the parts that cannot be pickled."""
    for name, part in parts:
        if id(part) not in seen:
            seen.add(id(part))
            try:
                cloudpickle.dumps(part)
            except Exception:
                return _culprit(_parts_of(part), seen) or name
    return None


def dump(
    function: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    path: list[str],
    file: IO[bytes],
) -> None:
    """`path` goes before the task's own sys.path."""
    call = io.BytesIO()
    pickler = _Pickler(call)
    try:
        pickler.dump((function, tuple(args), dict(kwargs)))
    except Exception as error:
        parts = [
            ("the function", function),
            *((f"args[{i}]", value) for i, value in enumerate(args)),
            *((f"kwargs[{name!r}]", value) for name, value in kwargs.items()),
        ]
        raise UsageError(
            f"cannot send {_culprit(iter(parts), set()) or 'the function'} to the tasks: {error}\n"
            "hint: create that object inside the function"
        ) from error
    pickle.dump({"path": path, "sources": pickler.sources}, file)
    file.write(call.getbuffer())
    file.flush()
