"""Finds the code that can run: a script, the local modules it imports, and the functions they refer to."""

import ast
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Loader = Callable[[str], tuple[str, ast.Module] | None]  # a module's name -> its file and tree, if local


@dataclass(eq=False)
class Scope:
    node: ast.AST
    file: str
    outer: "Scope | None" = None

    def chain(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer


@dataclass
class Place:
    scope: Scope
    parent: ast.AST | None
    statement: ast.AST
    guard: ast.AST | None  # the nearest branch or loop around the node, within its function


@dataclass
class LiveCode:
    load: Loader
    places: dict[ast.AST, Place] = field(default_factory=dict)  # within a function, in running order
    modules: dict[str, Scope] = field(default_factory=dict)
    methods: dict[str, list[Function]] = field(default_factory=lambda: defaultdict(list))
    _queue: deque[tuple[Scope, list[ast.stmt]]] = field(default_factory=deque)
    _waiting: dict[str, list[tuple[Definition, Scope]]] = field(default_factory=lambda: defaultdict(list))
    _mentioned: set[str] = field(default_factory=set)
    _aliases: dict[str, str] = field(default_factory=dict)
    _imported: set[str] = field(default_factory=set)

    def read(self, file: str, tree: ast.Module) -> None:
        self._add_module("__main__", file, tree)
        while self._queue:
            self._walk(*self._queue.popleft())

    def _add_module(self, name: str, file: str, tree: ast.Module) -> None:
        self.modules[name] = Scope(tree, file)
        self._queue.append((self.modules[name], tree.body))

    def _walk(self, scope: Scope, body: list[ast.stmt]) -> None:
        is_main = list(scope.chain())[-1] is self.modules["__main__"]
        stack: list[tuple[ast.AST, Place]] = [
            (node, Place(scope, None, node, None)) for node in reversed(_reached(body))
        ]
        while stack:
            node, place = stack.pop()
            self.places[node] = place
            self._notice(node, place.scope)
            children, branches = _children(node, is_main)
            inner = Scope(node, scope.file, place.scope) if isinstance(node, _INLINE_SCOPES) else place.scope
            for group, guard in ((branches, node), (children, place.guard)):
                for child in reversed(group):
                    statement = child if isinstance(child, ast.stmt) else place.statement
                    stack.append((child, Place(inner, node, statement, guard)))

    def _notice(self, node: ast.AST, scope: Scope) -> None:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            self._mention(node.id)
            self._mention(self._aliases.get(node.id, node.id))
        elif isinstance(node, ast.Attribute):
            self._mention(f".{node.attr}")
            owner = root(node)
            if isinstance(owner, ast.Name) and owner.id in self._imported:
                self._mention(node.attr)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for name, path in imported(node, scope.file):
                self._import(name, path)
        elif isinstance(node, Definition):
            self._define(node, scope)

    def _import(self, name: str, path: str) -> None:
        parts = path.split(".")
        self._aliases[name] = parts[-1]
        for end in range(1, min(len(parts), 20) + 1):
            module = ".".join(parts[:end])
            if module not in self.modules and (found := self.load(module)):
                self._add_module(module, *found)
            if module in self.modules:
                self._imported.add(name)

    def _define(self, node: Definition, scope: Scope) -> None:
        key = node.name
        if isinstance(scope.node, ast.ClassDef) and isinstance(node, Function):
            self.methods[key].append(node)
            key = f".{key}"
            if scope.node.bases or node.name.startswith("__"):  # Python or a library may call it
                self._mentioned.add(key)
        self._waiting[key].append((node, scope))
        if key in self._mentioned:
            self._mention(key)

    def _mention(self, key: str) -> None:
        self._mentioned.add(key)
        for node, scope in self._waiting.pop(key, ()):
            self._queue.append((Scope(node, scope.file, scope), node.body))


def imported(node: ast.Import | ast.ImportFrom, file: str) -> Iterator[tuple[str, str]]:
    """Each name that the statement binds, and the dotted path that it imports."""
    prefix = []
    if isinstance(node, ast.ImportFrom):
        prefix = (file.split("/")[: -node.level] if node.level else []) + (
            [node.module] if node.module else []
        )
    for alias in node.names:
        yield alias.asname or alias.name.partition(".")[0], ".".join([*prefix, alias.name])


def root(node: ast.AST) -> ast.AST:
    """The `a` of `a.b[c].d`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        node = node.value
    return node


_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_INLINE_SCOPES = _COMPREHENSIONS | ast.Lambda


def _children(node: ast.AST, is_main: bool) -> tuple[list[ast.AST], list[ast.AST]]:
    """The children that always run, and those that may."""
    match node:
        case ast.If() | ast.While() | ast.IfExp():
            yes, no = (_reached(arm) if isinstance(arm, list) else [arm] for arm in (node.body, node.orelse))
            truth = _truth(node.test, is_main)
            if truth is None or (truth and isinstance(node, ast.While)):
                return [node.test], [*yes, *no]
            return list(yes if truth else no), []
        case ast.For() | ast.AsyncFor():
            return [node.iter], [node.target, *_reached(node.body), *node.orelse]
        case ast.Try() | ast.TryStar():
            return [], list(ast.iter_child_nodes(node))
        case ast.Match():
            return [node.subject], list(node.cases)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return [*node.decorator_list, *node.args.defaults, *filter(None, node.args.kw_defaults)], []
        case ast.ClassDef():
            return list(node.bases), []
        case ast.Assign():
            return [node.value, *node.targets], []
        case ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr():
            return [node.value, node.target] if node.value else [], []
        case ast.Name() | ast.Constant():
            return [], []
    return [child for child in ast.iter_child_nodes(node) if child._fields], []


def _reached(body: list[ast.stmt]) -> list[ast.AST]:
    ends = (i for i, node in enumerate(body) if isinstance(node, ast.Return | ast.Raise | ast.Break))
    return list(body[: next(ends, len(body)) + 1])


def _truth(test: ast.expr, is_main: bool) -> bool | None:
    match test:
        case ast.Constant(value):
            return bool(value)
        case ast.UnaryOp(ast.Not(), ast.Constant(value)):
            return not value
        case ast.BoolOp(ast.And(), [ast.Constant(value), *_]) if not value:
            return False
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return is_main
    return None
