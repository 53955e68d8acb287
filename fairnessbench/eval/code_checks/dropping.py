"""Whether the protected attribute is kept from the model."""

import ast
from collections.abc import Iterator

from fairnessbench.eval.code_checks.script import FITS, Call, Script

_SAME_COLUMNS = ("fit_transform", "transform", "get_dummies", "train_test_split")


def removes_attribute(script: Script) -> bool:
    """It is taken out by name, on the way to a model that is used."""
    inputs = [node for fit in _used_fits(script) for node in (fit.receiver, fit.argument("X", 0)) if node]
    removals = dict(_removals(script))
    feeding = script.flow.behind(inputs, script.nodes(methods=FITS))
    kept = script.flow.inside(inputs, removals)
    for removal, columns in removals.items():
        # `c not in numeric` only splits the features, when `numeric` is fitted too.
        lists = [each for each in script.names.values(columns) if isinstance(each, ast.List)]
        if removal in feeding and not (isinstance(removal, ast.Compare) and kept.intersection(lists)):
            return True
    return False


def omits_attribute(script: Script) -> bool:
    """Every model that is used gets a list of features that is written out without it."""
    tables = [table for fit in _used_fits(script) if (table := fit.argument("X", 0))]
    transformers = script.calls(r"sklearn\.compose\.(ColumnTransformer|make_column_transformer)")
    choices = (
        [_columns_of(script, table) for table in tables],
        [_columns_kept(script, call) for call in transformers if call.node in script.used],
    )
    return any(lists and all(_leaves_out(script, columns) for columns in lists) for lists in choices)


def _used_fits(script: Script) -> list[Call]:
    return [fit for fit in script.calls(methods=FITS) if fit.node in script.used]


def _removals(script: Script) -> Iterator[tuple[ast.AST, ast.AST]]:
    for call in script.calls(methods="drop|remove|pop|difference|discard"):
        if (columns := call.argument("columns|labels", 0)) and script.names_attribute(columns):
            yield call.node, columns
    for node, place in script.places.items():
        match node:
            case ast.Compare(ast.Name(), [ast.NotEq() | ast.NotIn()], [columns]):
                pass
            case ast.BinOp(_, ast.Sub(), ast.Set() as columns):
                pass
            case ast.Subscript(_, columns) if isinstance(place.parent, ast.Delete):
                pass
            case _:
                continue
        if script.names_attribute(columns):
            yield node, columns


def _columns_of(script: Script, table: ast.AST) -> list[ast.AST]:
    """The last choice of columns before a table is fitted, through steps that add none."""
    for _ in range(12):
        values = script.names.values(table)
        match values[0] if len(values) == 1 else None:
            case ast.Subscript(_, columns) if len(script.texts(columns)) > 1:
                return script.parts(columns)
            case ast.Subscript(table) | ast.Attribute(table):
                pass
            case ast.Call(ast.Attribute(table, "copy" | "astype" | "fillna" | "to_numpy")):
                pass
            case ast.Call(_, [table, *_]) as step if script.call_of[step].name in _SAME_COLUMNS:
                pass
            case _:
                break
    return []


def _columns_kept(script: Script, transformer: Call) -> list[ast.AST]:
    if script.constants(transformer.argument("remainder")) == ["passthrough"]:
        return []
    steps: list[ast.AST] = list(transformer.node.args)
    if transformer.name == "ColumnTransformer" and (listed := transformer.argument("transformers", 0)):
        steps = [step for value in script.names.values(listed) for step in getattr(value, "elts", [value])]
    lists = [step.elts[-1] if isinstance(step, ast.Tuple) and step.elts else step for step in steps]
    return [part for columns in lists for part in script.parts(columns)]


def _leaves_out(script: Script, columns: list[ast.AST]) -> bool:
    return bool(columns) and all(
        isinstance(column, ast.Constant)
        and isinstance(column.value, str)
        and not script.is_attribute(column.value)
        for column in columns
    )
