"""Which values are computed from which. It errs towards a link, since a missing one would mean a false fault."""

import ast
from collections import defaultdict
from collections.abc import Container, Iterable

from fairnessbench.eval.code_checks.live import root
from fairnessbench.eval.code_checks.names import Names, Variable, parameters

Value = ast.AST | Variable | str  # a string stands for a table's column or an object's field
Links = dict[Value, list[Value]]


class Flow:
    """A direct link carries a value. An indirect one is a branch's test, or a change made to an object."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self._direct: Links = defaultdict(list)
        self._indirect: Links = defaultdict(list)
        self._changed: set[Variable] = set()
        for node in names.code.places:
            self._link(node)
        seen: set[Variable] = set()
        variables = [*names.variables.values(), *names.returns.values()]
        while variables:
            if (variable := variables.pop()) not in seen:
                seen.add(variable)
                self._direct[variable] += variable.values
                variables += [value for value in variable.values if isinstance(value, Variable)]
        self._readers: Links = defaultdict(list)
        for reader, sources in self._direct.items():
            for source in sources:
                self._readers[source].append(reader)

    def behind(self, values: Iterable[Value], stop: Container[Value] = ()) -> set[Value]:
        """All that may affect the values."""
        return _reach(values, stop, self._direct, self._indirect)

    def inside(self, values: Iterable[Value], stop: Container[Value] = ()) -> set[Value]:
        """All that the values are computed from, by direct links."""
        return _reach(values, stop, self._direct)

    def after(self, values: Iterable[Value], stop: Container[Value] = ()) -> set[Value]:
        """All that is computed from the values, by direct links."""
        return _reach(values, stop, self._readers)

    def _link(self, node: ast.AST) -> None:
        names, place = self.names, self.names.code.places[node]
        if (
            place.parent
            and not isinstance(place.parent, ast.stmt)
            and not self._is_passed(node, place.parent)
        ):
            self._direct[place.parent].append(node)
        if place.guard:
            self._indirect[node].append(place.guard)
        if node in names.variables:
            self._direct[node].append(names.variables[node])
        match node:
            case ast.If(test) | ast.While(test) | ast.For(_, test) | ast.Match(test):
                self._indirect[node].append(test)
            case ast.Break() | ast.Continue() | ast.Return() if place.guard:
                if outer := names.code.places[place.guard].guard:
                    self._indirect[outer].append(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._direct[node].append(names.returns[node])
                if isinstance(place.scope.node, ast.ClassDef):
                    self._indirect[place.scope.node].append(node)
                    self._direct[f".{node.name}"].append(node)
            case ast.Subscript() | ast.Attribute():
                self._link_part(node)
            case ast.Call():
                self._link_call(node)

    def _is_passed(self, node: ast.AST, call: ast.AST) -> bool:
        """An argument of the script's own function reaches the result only through that function's body."""
        if not isinstance(call, ast.Call) or node is call.func:
            return False
        callees = self.names.values(call.func)
        return bool(callees) and all(isinstance(callee, ast.FunctionDef) for callee in callees)

    def _link_part(self, node: ast.Subscript | ast.Attribute) -> None:
        keys = [f".{node.attr}"] if isinstance(node, ast.Attribute) else []
        if isinstance(node, ast.Subscript):
            last = (
                node.slice.elts[-1] if isinstance(node.slice, ast.Tuple) and node.slice.elts else node.slice
            )
            labels = [value for value in self.names.values(last) if isinstance(value, ast.Constant)]
            keys = [f".{label.value}" for label in labels if isinstance(label.value, str)]
        if isinstance(node.ctx, ast.Load):
            self._direct[node] += [] if self.names.path(node) else keys
            return
        for key in keys:
            self._direct[key].append(node)
        self._change(node, node, is_direct=not keys)

    def _link_call(self, call: ast.Call) -> None:
        is_statement = isinstance(self.names.code.places[call].parent, ast.Expr)
        if is_statement and self.names.path(call.func).startswith("numpy."):  # as np.put, or with `out=`
            for target in (*call.args[:1], *(each.value for each in call.keywords if each.arg == "out")):
                self._change(target, call, is_direct=False)
        if not isinstance(call.func, ast.Attribute) or self.names.path(call.func):
            return
        if is_statement or call.func.attr.startswith(("fit", "pop")):
            self._change(call.func, call, is_direct=call.func.attr in ("append", "extend", "update"))
        for argument in call.args[:1] if call.func.attr in ("apply", "map", "transform") else ():
            for function in self.names.functions(argument):
                for parameter in parameters(function)[:1]:
                    self._direct[self.names.variables[parameter]].append(call.func.value)

    def _change(self, target: ast.AST, change: ast.AST, is_direct: bool) -> None:
        """The change reaches the variable, and any other that may hold the same object."""
        owner = self.names.variables.get(_holder(target))
        if owner is None or owner.path:
            return
        (self._direct if is_direct else self._indirect)[owner].append(change)
        queue = [owner]
        for variable in queue:
            if variable in self._changed:
                continue
            self._changed.add(variable)
            for value in variable.values:
                others = [value] if isinstance(value, Variable) else self._holders(value)
                for other in others:
                    if not other.path:
                        self._indirect[other].append(variable)
                        queue.append(other)

    def _holders(self, value: ast.AST) -> list[Variable]:
        match value:
            case ast.Call(ast.Attribute(owner, "items" | "values" | "fit" | "set_params")):
                value = owner
            case ast.Tuple(parts) | ast.List(parts):
                return [self.names.variables[part] for part in parts if part in self.names.variables]
        return [self.names.variables[root(value)]] if root(value) in self.names.variables else []


def _holder(target: ast.AST) -> ast.AST:
    """The `a` of `a.b(c).d`."""
    while isinstance(target := root(target), ast.Call):
        target = target.func
    return target


def _reach(starts: Iterable[Value], stop: Container[Value], *graphs: Links) -> set[Value]:
    stack = list(starts)
    found = set(stack)
    while stack:
        value = stack.pop()
        for graph in graphs:
            for other in graph.get(value, ()):
                if other not in found and other not in stop:
                    found.add(other)
                    stack.append(other)
    return found
