"""Reads the user's source, to tell whether an import may happen before that source has run.

It looks at the text and not only at what one attempt did, since the next attempt or trial may take
another branch. A statement matters if it stores into an imported module, calls one for its effect,
or calls a function of the user's that does either.
"""

import ast
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder

Frames = list[tuple[str, int]]

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
# Calls, by their last name, that change nothing which an import looks at.
_HARMLESS = {"dump", "exit", "flush", "makedirs", "mkdir", "sleep", "touch", "write", "write_text"}
# Calls that do, whatever they are called on and even if their result is used.
_EFFECTS = {"addHandler", "chdir", "eval", "exec", "load_dotenv", "putenv", "register", "seed"}
_EFFECTS |= {"setLevel", "signal", "unsetenv"}
_PATCHES = {"setattr", "delattr", "patch", "patch_all", "monkey_patch", "set_default_device"}
_PATCHES |= {"set_default_dtype", "set_default_tensor_type"}
_ENVIRON_WRITES = {"clear", "pop", "setdefault", "update"}
# After a look at one of these, what a program computes may differ from one start to the next.
_INPUTS = {"argv", "environ", "getenv", "params", "parse_args", "parse_known_args"}


def is_installed(path: str) -> bool:
    return (
        path.startswith(_STANDARD_LIBRARY) or "/site-packages" in path or "/dist-packages" in path
    )


def _last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", "") or getattr(node, "id", ""))


def _is_store(node: ast.AST) -> bool:
    return isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load)


def _is_loaded_callable(dotted: str) -> bool:
    """Does not use getattr on a module, which might import something."""
    first, *rest = dotted.split(".")
    value: object = sys.modules.get(first)
    for name in rest:
        if isinstance(value, type):
            value = getattr(value, name, None)
        else:
            members = getattr(value, "__dict__", {})
            value = members.get(name) or sys.modules.get(f"{members.get('__name__')}.{name}")
    return callable(value) or isinstance(value, type(sys))


def _source_of(name: str, folders: Sequence[str]) -> str:
    spec = PathFinder.find_spec(name, list(folders)) if folders else None
    return spec.origin if spec and spec.origin and spec.origin.endswith(".py") else ""


class _File:
    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file:
            self.text = file.read()
        self.tree = ast.parse(self.text)
        self.nodes = list(ast.walk(self.tree))
        self.aliases: dict[str, str] = {}
        for node in self.nodes:
            if isinstance(node, ast.Import):
                for one in node.names:
                    top = one.name.partition(".")[0]
                    self.aliases[one.asname or top] = one.name if one.asname else top
            elif isinstance(node, ast.ImportFrom):
                for one in node.names:
                    self.aliases[one.asname or one.name] = f"{node.module}.{one.name}"
        for node in self.nodes:  # as in `env = os.environ`
            if isinstance(node, ast.Assign) and isinstance(node.value, (ast.Attribute, ast.Name)):
                dotted = self.dotted(node.value)
                if dotted and isinstance(node.targets[0], ast.Name):
                    self.aliases.setdefault(node.targets[0].id, dotted)

    def dotted(self, node: ast.AST) -> str:
        """The full name of an expression that starts at something imported; otherwise empty."""
        if isinstance(node, ast.Attribute):
            start = self.dotted(node.value)
            return start and f"{start}.{node.attr}"
        if isinstance(node, (ast.Subscript, ast.Call)):
            return self.dotted(node.func if isinstance(node, ast.Call) else node.value)
        return self.aliases.get(node.id, "") if isinstance(node, ast.Name) else ""

    def around(self, line: int) -> list[ast.stmt]:
        """The statements that hold the line, the outermost first."""
        statements = (one for one in self.nodes if isinstance(one, ast.stmt))
        return [one for one in statements if one.lineno <= line <= (one.end_lineno or 0)]

    def place(self, node: ast.AST) -> str:
        return f"{os.path.basename(self.path)}, line {getattr(node, 'lineno', 1)}"


class Sources:
    """The user's files that the frames of an import log name, and all that those import."""

    def __init__(self) -> None:
        self.files: dict[str, _File] = {}
        self.folders: list[str] = []
        # Where they assign each variable, and each attribute of an imported module.
        self.variables: dict[str, str] = {}
        self._attributes: dict[str, str] = {}
        self._patch = ""
        self._lookups: dict[tuple[str, tuple[str, ...]], str] = {}

    def read(self, path: str) -> _File:
        if path not in self.files:
            file = self.files[path] = _File(path)
            for node in file.nodes:
                self._note_store(file, node)
                for imported in self.imported_by(file, node):
                    self.read(imported)
        return self.files[path]

    def _note_store(self, file: _File, node: ast.AST) -> None:
        keys: list[ast.AST] = []
        if isinstance(node, ast.Subscript) and _is_store(node):
            keys = [node.slice] if file.dotted(node) == "os.environ" else []
        elif _is_store(node) and file.dotted(node):
            self._attributes[file.dotted(node)] = file.place(node)
        elif isinstance(node, ast.Call) and _last_name(node.func) in _PATCHES:
            is_about_module = any(map(file.dotted, [node.func, *node.args[:1]]))
            self._patch = self._patch or (file.place(node) if is_about_module else "")
        elif isinstance(node, ast.Call) and _writes_variable(file, node):
            keys = [*node.keywords, *(one for first in node.args[:1] for one in ast.walk(first))]
        for key in keys:
            name = key.arg if isinstance(key, ast.keyword) else getattr(key, "value", None)
            if isinstance(name, str):
                self.variables[name] = file.place(node)

    def imported_by(self, file: _File, node: ast.AST) -> Iterator[str]:
        """The user's files that an import statement runs."""
        if isinstance(node, ast.Import):
            names, start = [one.name for one in node.names], self.folders
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{one.name}".lstrip(".") for one in node.names]
            package = os.path.normpath(os.path.join(file.path, *[".."] * node.level))
            start = [package] if node.level else self.folders
        else:
            return
        for name in names:
            folders = start
            for part in name.split("."):
                lookup = part, tuple(folders)
                if lookup not in self._lookups:
                    self._lookups[lookup] = _source_of(*lookup)
                if origin := self._lookups[lookup]:
                    yield origin
                inner = (os.path.join(one, part) for one in folders)
                folders = [one for one in inner if os.path.isdir(one)]

    def find_patch(self) -> str:
        """Where the user's code replaces a function, class or module that is loaded now."""
        places = (place for name, place in self._attributes.items() if _is_loaded_callable(name))
        return self._patch or next(places, "")

    def is_import_statement(self, path: str, line: int) -> bool:
        around = self.read(path).around(line)
        return any(isinstance(one, (ast.Import, ast.ImportFrom)) for one in around)

    def find_condition(self, path: str, line: int) -> str:
        """Where an `if` decides whether the line runs."""
        file = self.read(path)
        for one in file.around(line):
            if isinstance(one, ast.If) and "__name__" not in ast.dump(one.test):
                return file.place(one)
        return ""

    def find_effect(self, frames: Frames) -> "tuple[str, str]":
        """The first statement that matters and can run before these frames are reached, and the
        first that filters warnings."""
        search = _Search(self, frames)
        return next(search.effects(), ""), search.warning_filter

    def has_changed(self) -> bool:
        """Whether a file was edited, or an import would now run another."""
        for path, known in self.files.items():
            try:
                with open(path, "rb") as file:
                    if file.read() != known.text:
                        return True
            except OSError:
                return True
        return any(_source_of(*lookup) != origin for lookup, origin in self._lookups.items())


def _writes_variable(file: _File, call: ast.Call) -> bool:
    owner, _, method = file.dotted(call.func).rpartition(".")
    is_method = isinstance(call.func, ast.Attribute) and method in _ENVIRON_WRITES
    return (owner == "os.environ" and is_method) or method in ("putenv", "unsetenv")


class _Search:
    """One walk, in the order of execution, up to the lines of some frames."""

    def __init__(self, sources: Sources, frames: Frames) -> None:
        self._sources = sources
        self._scopes: list[tuple[_File, ast.AST]] = []
        self._last_lines: dict[ast.AST, int] = {}
        self._seen: set[ast.AST] = set()
        self._definitions: dict[str, list[tuple[_File, ast.AST]]] = {}
        self._has_read_input = False
        self.warning_filter = ""
        for path, line in frames:
            file = sources.read(path)
            functions = [one for one in file.around(line) if isinstance(one, _FUNCTIONS)]
            scope: ast.AST = functions[-1] if functions else file.tree
            self._last_lines[scope] = max(line, self._last_lines.get(scope, 0))
            self._scopes += [(file, file.tree), (file, scope)]

    def effects(self) -> Iterator[str]:
        for file, scope in self._scopes:
            yield from self._enter(file, scope)

    def _enter(self, file: _File, scope: ast.AST) -> Iterator[str]:
        if scope in self._seen:
            return
        self._seen.add(scope)
        last_line = self._last_lines.get(scope, sys.maxsize)
        for node in ast.iter_child_nodes(scope):
            yield from self._visit(file, node, last_line)

    def _visit(self, file: _File, node: ast.AST, last_line: int) -> Iterator[str]:
        if getattr(node, "lineno", 0) > last_line:
            return
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            parts = node.body if isinstance(node, ast.ClassDef) else [node]
            bodies = [(file, one) for one in parts if isinstance(one, _FUNCTIONS)]
            self._definitions.setdefault(node.name, []).extend(bodies)
            if not isinstance(node, ast.ClassDef):
                return
        if _is_main_guard(node) and file is not self._scopes[0][0]:
            return
        for path in self._sources.imported_by(file, node):
            imported = self._sources.read(path)
            yield from self._enter(imported, imported.tree)
        if self._matters(file, node, last_line):
            yield file.place(node)
        self._has_read_input |= _last_name(node) in _INPUTS
        for child in ast.iter_child_nodes(node):
            yield from self._visit(file, child, last_line)
        if isinstance(node, ast.Call):
            name = file.dotted(node.func).rpartition(".")[2] or _last_name(node.func)
            for owner, body in list(self._definitions.get(name, ())):
                yield from self._enter(owner, body)

    def _matters(self, file: _File, node: ast.AST, last_line: int) -> bool:
        if isinstance(node, ast.Call):
            return _last_name(node.func) in _EFFECTS | _PATCHES or _writes_variable(file, node)
        if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)):
            dotted = file.dotted(node)
            return dotted == "sys.modules" or (bool(dotted) and _is_store(node))
        dotted = file.dotted(node.value)
        name = dotted.rpartition(".")[2]
        if dotted in ("sys.path.append", "sys.path.insert"):  # The import log has the result.
            inputs = (_last_name(one) in _INPUTS for one in ast.walk(node))
            return self._has_read_input or any(inputs)
        if dotted.startswith("warnings.") and "'ignore'" in ast.dump(node):
            self.warning_filter = self.warning_filter or file.place(node)
            return False
        leads_to_import = (node.end_lineno or 0) >= last_line and name not in _EFFECTS
        return bool(dotted) and not (
            name in _HARMLESS or name in self._definitions or leads_to_import
        )


def _is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "'__main__'" in ast.dump(node.test) and not node.orelse
