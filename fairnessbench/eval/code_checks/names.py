"""What each name stands for: its variable, the expressions it may hold, and the import behind it."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from fairnessbench.eval.code_checks.live import Definition, Function, LiveCode, Scope, imported

MAX_VALUES = 40  # followed from one expression, which keeps the work in step with a script's length


@dataclass(eq=False)
class Variable:
    """An assignment outside any branch starts a new variable, so an overwritten value is left behind."""

    values: list["ast.AST | Variable"] = field(default_factory=list)
    path: str = ""  # of an import


class Names:
    def __init__(self, code: LiveCode) -> None:
        self.code = code
        self.variables: dict[ast.AST, Variable] = {}
        self.returns: dict[ast.AST, Variable] = defaultdict(Variable)
        self._current: dict[tuple[ast.AST, str], Variable] = {}
        self._any: dict[tuple[ast.AST, str], Variable] = defaultdict(Variable)  # as inner functions see it
        self._stars: dict[str, list[str]] = defaultdict(list)
        self._shared: set[tuple[ast.AST, str]] = set()
        self._values: dict[ast.AST, list[ast.AST]] = {}
        for node, place in code.places.items():
            self._bind(node, place.scope, fresh=place.guard is None)
        for node, place in code.places.items():
            if isinstance(node, ast.Name) and node not in self.variables:
                self.variables[node] = self._look_up(node.id, place.scope)
        for variable in list(self.variables.values()):
            if target := self._in_local_module(variable.path):
                variable.values, variable.path = [target], ""
        for node in code.places:
            if isinstance(node, ast.Attribute) and (target := self._in_local_module(self.path(node))):
                self.variables[node] = target
        for node in code.places:
            self._connect(node)
        self._values.clear()

    def values(self, node: ast.AST) -> list[ast.AST]:
        """The expressions that a node may stand for, through variables, arguments and returns."""
        if not isinstance(node, ast.Name | ast.IfExp) and node not in self.variables:
            return [node]
        if node not in self._values:
            self._values[node] = [each for each in self._follow(node) if isinstance(each, ast.AST)]
        return self._values[node]

    def path(self, node: ast.AST) -> str:
        """The dotted name of what was imported, such as `numpy.random.seed`, or else nothing."""
        suffix = ""
        for _ in range(10):
            found = next(self._follow(node), None)
            if isinstance(found, Variable):
                return found.path + suffix
            if not isinstance(found, ast.Attribute):
                break
            node, suffix = found.value, f".{found.attr}{suffix}"
        return ""

    def functions(self, node: ast.AST) -> list[Function | ast.Lambda]:
        """The script's own functions that a node may refer to. A class gives its constructor."""
        if isinstance(node, ast.Attribute) and node not in self.variables:
            return [] if self.path(node) else list(self.code.methods.get(node.attr, [])[:MAX_VALUES])
        found: list[Function | ast.Lambda] = []
        for value in self.values(node):
            if isinstance(value, ast.ClassDef) and (constructor := self._any.get((value, "__init__"))):
                found += [each for each in self._follow(constructor) if isinstance(each, Function)]
            elif isinstance(value, Function | ast.Lambda):
                found.append(value)
        return found

    def _follow(self, start: ast.AST | Variable) -> Iterator[ast.AST | Variable]:
        queue = [start]
        for item in queue:
            following: list[ast.AST | Variable] = []
            if isinstance(item, Variable) and not item.path:
                following = item.values[:MAX_VALUES]
            elif isinstance(item, ast.AST) and item in self.variables:
                following = [self.variables[item]]
            elif isinstance(item, ast.IfExp):
                following = [item.body, item.orelse]
            else:
                yield item
            if len(queue) < MAX_VALUES:
                queue += [each for each in following if each not in queue]

    def _bind(self, node: ast.AST, scope: Scope, fresh: bool) -> None:
        match node:
            case ast.Name(name, ast.Store()) if (scope.node, name) not in self._shared:
                is_update = isinstance(self.code.places[node].parent, ast.AugAssign)
                self.variables[node] = self._store(scope.node, name, fresh and not is_update)
            case ast.Name(name) if (scope.node, name) in self._current:
                self.variables[node] = self._current[scope.node, name]
            case ast.Global(names) | ast.Nonlocal(names):
                self._shared.update((scope.node, name) for name in names)
            case ast.Import() | ast.ImportFrom():
                for alias, (name, path) in zip(node.names, imported(node, scope.file), strict=True):
                    if name == "*":
                        self._stars[scope.file].append(path.removesuffix(".*"))
                    else:
                        variable = self.variables[alias] = self._store(scope.node, name, fresh)
                        variable.path = name if isinstance(node, ast.Import) and not alias.asname else path
        if isinstance(node, Definition):
            self._store(scope.node, node.name, fresh).values.append(node)
        if isinstance(node, Function | ast.Lambda):
            for parameter in (*parameters(node), *filter(None, (node.args.vararg, node.args.kwarg))):
                self.variables[parameter] = self._store(node, parameter.arg, True)

    def _store(self, owner: ast.AST, name: str, fresh: bool) -> Variable:
        if fresh or (owner, name) not in self._current:
            self._current[owner, name] = Variable()
            self._any[owner, name].values.append(self._current[owner, name])
        return self._current[owner, name]

    def _look_up(self, name: str, scope: Scope) -> Variable:
        for each in scope.chain():
            if (each.node, name) in self._any and (each is scope or not isinstance(each.node, ast.ClassDef)):
                return self._any[each.node, name]
        stars = self._stars[scope.file][-MAX_VALUES:]
        for module in stars:
            if found := self._in_local_module(f"{module}.{name}"):
                return found
        if hasattr(builtins, name):
            return Variable(path=f"builtins.{name}")
        libraries = [module for module in stars if module not in self.code.modules]
        return Variable(path=f"{'|'.join(libraries)}.{name}" if libraries else "")

    def _in_local_module(self, path: str) -> Variable | None:
        module, _, name = path.rpartition(".")
        return self._any.get((self.code.modules[module].node, name)) if module in self.code.modules else None

    def _connect(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr() if node.value:
                self._assign(node.target, node.value)
            case ast.withitem(value, ast.expr() as target):
                self._assign(target, value)
            case ast.For(target, rows) | ast.comprehension(target, rows):
                for table in self.values(rows):
                    for row in table.elts[:MAX_VALUES] if isinstance(table, ast.List | ast.Tuple) else [rows]:
                        self._assign(target, row)
            case ast.Return(ast.expr() as value) | ast.Yield(ast.expr() as value) | ast.YieldFrom(value):
                self.returns[self.code.places[node].scope.node].values.append(value)
            case ast.Call():
                for function in self.functions(node.func):
                    self._pass(node, function)
        if isinstance(node, ast.Lambda):
            self.returns[node].values.append(node.body)
        if isinstance(node, Function | ast.Lambda):
            positional = reversed(node.args.posonlyargs + node.args.args)
            for parameter, default in zip(positional, reversed(node.args.defaults), strict=False):
                self._assign(parameter, default)

    def _assign(self, target: ast.AST, value: ast.AST) -> None:
        if not isinstance(target, ast.Tuple | ast.List):
            if isinstance(target, ast.Starred):
                target = target.value
            self.variables.setdefault(target, Variable()).values.append(value)
            return
        parts = getattr(value, "elts", [])
        if isinstance(value, ast.Call):
            copies = {"zip": 1, "train_test_split": 2}.get(self.path(value.func).rpartition(".")[2], 0)
            parts = [argument for argument in value.args for _ in range(copies)]
        for index, part in enumerate(target.elts):
            self._assign(part, parts[index] if len(parts) == len(target.elts) else value)

    def _pass(self, call: ast.Call, function: Function | ast.Lambda) -> None:
        takers = parameters(function)
        place = self.code.places.get(function)
        is_static = any(
            self.path(each) == "builtins.staticmethod" for each in getattr(function, "decorator_list", [])
        )
        if place and isinstance(place.scope.node, ast.ClassDef) and not is_static:
            takers = takers[1:]
        by_name = {taker.arg: taker for taker in takers}
        rest = [*takers, *filter(None, (function.args.vararg, function.args.kwarg))]
        for index, value in enumerate(call.args):
            for taker in (
                rest[index:] if isinstance(value, ast.Starred) else rest[index : index + 1] or rest[-1:]
            ):
                self._assign(taker, value)
        for keyword in call.keywords:
            for taker in (
                [by_name[keyword.arg]] if keyword.arg in by_name else rest[-1 if keyword.arg else 0 :]
            ):
                self._assign(taker, keyword.value)


def parameters(function: Function | ast.Lambda) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]
