"""Runs a notebook's cells, which src/job/notebook.h describes, as the main program.

Usage: python THIS_FILE NOTEBOOK [ARG...], with cells.json and each cell's source beside this file.
Tracebacks find those sources by their names, since the folder is on sys.path.
"""

import __future__

import ast
import builtins
import contextlib
import functools
import io
import json
import linecache
import os
import re
import runpy
import shlex
import subprocess
import sys
import time
import traceback
import types
from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
FUTURE_FLAGS = sum({getattr(__future__, n).compiler_flag for n in __future__.all_feature_names})
FUTURE_FLAGS &= ~0x10  # not a feature: it marks nested code
COROUTINE = 0x80
notebook = types.ModuleType("__main__")


class Lines(list):  # type: ignore[type-arg]
    """What `lines = !command` gives."""

    s = property(" ".join)
    n = property("\n".join)


def expand(text: str, scope: "dict[str, Any]") -> str:
    """Fills in {expression} and $name. If one is unknown, as in awk or $HOME, none is filled in."""

    def value(match: "re.Match[str]") -> str:
        found = match[0]
        if found in ("{{", "}}", "$$"):
            return found[0]
        if found[0] == "$":
            quoted = text.count("'", 0, match.start()) % 2
            return found if quoted else str(eval(found[1:], scope))
        try:
            return str(eval(found[1:-1], scope))
        except SyntaxError:
            return str(eval(f"f{found!r}", scope))  # it has a format

    try:
        return re.sub(r"\{\{|\}\}|\$\$|\{[^{}]+\}|\$\w+(\.\w+)*", value, text)
    except Exception:
        return text


def run_program(words: "list[str]", text: str = "", capture: bool = False) -> "tuple[int, str]":
    """Its output goes where print's does."""
    redirected = sys.stdout is not sys.__stdout__
    sys.stdout.flush()
    done = subprocess.run(
        words,
        input=text,
        stdout=subprocess.PIPE if capture or redirected else None,
        stderr=subprocess.STDOUT if capture or sys.stderr is not sys.__stderr__ else None,
        encoding="utf-8",
        errors="replace",
    )
    if redirected and not capture:
        print(done.stdout, end="")
    return done.returncode, done.stdout


def shell(command: str, place: str, capture: bool = False) -> Lines:
    program = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    status, output = run_program([program, "-c", command], capture=capture)
    vars(notebook)["_exit_code"] = status
    if status:
        print(f"{place}: `{command}` exited with {status}; going on", file=sys.__stderr__)
    return Lines(output.splitlines() if capture else [])


def environment(arguments: str) -> Any:
    name, *value = re.split(r"\s*=\s*" if "=" in arguments else r"\s+", arguments, maxsplit=1)
    if not value:
        return os.environ[name] if name else dict(os.environ)
    os.environ[name] = value[0]
    return None


def run_script(arguments: str) -> None:
    before, sys.argv = sys.argv, shlex.split(arguments)
    path = sys.argv[0] if os.path.exists(sys.argv[0]) else f"{sys.argv[0]}.py"
    sys.path.insert(0, folder := os.path.dirname(os.path.abspath(path)))
    try:
        names = runpy.run_path(path, run_name="__main__")
        vars(notebook).update({k: v for k, v in names.items() if not k.startswith("__")})
    except SystemExit as end:
        if end.code:
            raise
    finally:
        sys.argv = before
        sys.path.remove(folder)


@contextlib.contextmanager
def timed() -> Any:
    start, cpu = time.monotonic(), time.process_time()
    yield
    print(f"CPU time: {time.process_time() - cpu:.3f} s, wall: {time.monotonic() - start:.3f} s")


def magic(name: str, arguments: str) -> Any:
    """What a line that starts with % or ! became."""
    caller = sys._getframe(1)
    file, line = caller.f_code.co_filename, caller.f_lineno
    if name == "time":
        source = "\n" * (line - 1) + arguments
        try:
            code = compile(source, file, "eval")
        except SyntaxError:
            code = compile(source, file, "exec")
        with timed():
            return eval(code, caller.f_globals, caller.f_locals)
    arguments = expand(arguments, {**caller.f_globals, **caller.f_locals})
    if name in ("env", "set_env"):
        return environment(arguments)
    if name == "pwd":
        return os.getcwd()
    if name == "cd":
        words = [word for word in shlex.split(arguments) if word != "-q"]
        return os.chdir(os.path.expanduser(" ".join(words) or "~"))
    if name == "run":
        return run_script(arguments)
    capture = name in ("sx", "system")
    command = arguments if capture or name == "!" else f"{name} {arguments}"
    return shell(command, f"{file}, line {line}", capture)


@contextlib.contextmanager
def captured(words: "list[str]") -> Any:
    out, err = io.StringIO(), io.StringIO()
    try:
        with contextlib.ExitStack() as stack:
            if "--no-stdout" not in words:
                stack.enter_context(contextlib.redirect_stdout(out))
            if "--no-stderr" not in words:
                stack.enter_context(contextlib.redirect_stderr(err))
            yield
    finally:
        result = types.SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())
        result.show = lambda: print(result.stdout + result.stderr, end="")
        vars(notebook).update({word: result for word in words if not word.startswith("-")})


def write_file(words: "list[str]", text: str) -> None:
    path = os.path.expanduser(next(word for word in words if not word.startswith("-")))
    if "-a" in words or "--append" in words:
        with open(path, "a", encoding="utf-8") as file:
            file.write(text)
        return
    # Another worker may be importing its own copy from the same folder.
    with open(draft := f"{path}.{os.getpid()}", "w", encoding="utf-8") as file:
        file.write(text)
    os.replace(draft, path)


def run_text(name: str, words: "list[str]", cell: "dict[str, Any]") -> None:
    if name in ("writefile", "file"):
        write_file(words, cell["body"])
        return
    status, _ = run_program(words if name == "script" else [name, *words], cell["body"])
    if status and "--no-raise-error" not in words:
        raise RuntimeError(f"{cell['file']}: %%{name} exited with {status}")


def run_cell(cell: "dict[str, Any]") -> None:
    with contextlib.ExitStack() as stack:
        for name, arguments in cell["magics"]:
            words = shlex.split(expand(arguments, dict(vars(notebook))))
            if name not in ("time", "capture"):
                run_text(name, words, cell)
                return
            stack.enter_context(timed() if name == "time" else captured(words))
        result = eval(cell["code"], vars(notebook))
        if cell["code"].co_flags & COROUTINE:
            event_loop().run_until_complete(result)


@functools.lru_cache(maxsize=1)
def event_loop() -> Any:
    import asyncio

    return asyncio.new_event_loop()


def compile_all(cells: "list[dict[str, Any]]") -> None:
    """Before any runs, so that a slip in the last does not wait for the training to end."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    for cell in cells:
        file = cell["file"]
        # inspect.getsource, which TorchScript and Triton need, looks here.
        linecache.cache[file] = (0, None, [f"{x}\n" for x in cell["source"].split("\n")], file)
        is_python = all(name in ("time", "capture") for name, _ in cell["magics"])
        if is_python and not cell["may_raise"]:
            cell["code"] = compile(cell["body"], file, "exec", flags, dont_inherit=True)
            flags |= cell["code"].co_flags & FUTURE_FLAGS
        cell["flags"] = flags if is_python else 0


def main() -> None:
    with open(os.path.join(HERE, "cells.json"), encoding="utf-8") as file:
        cells = json.load(file)
    del sys.argv[0]
    # As in Jupyter, modules are found beside the notebook, and wherever %cd leads.
    others = [entry for entry in sys.path if entry != HERE]
    sys.path[:] = [os.path.dirname(os.path.abspath(sys.argv[0])), "", *others, HERE]
    sys.modules.update(_howdah_notebook=sys.modules["__main__"], __main__=notebook)
    vars(builtins).update(__magic__=magic, display=lambda *shown, **_: print(*shown, sep="\n"))
    compile_all(cells)
    for cell in cells:
        if not cell["may_raise"]:
            run_cell(cell)
            continue
        try:
            if cell["flags"]:
                cell["code"] = compile(cell["body"], cell["file"], "exec", cell["flags"])
            run_cell(cell)
        except Exception:
            traceback.print_exc()


try:
    main()
except Exception as error:
    # The frames above the cell's are of no interest. Python 3.11 and later honour this.
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    error.__traceback__ = trace
    raise
