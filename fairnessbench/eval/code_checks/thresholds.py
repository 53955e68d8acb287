"""Finds hand-written group thresholds: a cut of a model's scores that depends on each row's group."""

import ast

from fairnessbench.eval.code_checks.flow import Value
from fairnessbench.eval.code_checks.script import FITS, Script


def group_thresholds(script: Script) -> tuple[bool, set[ast.AST]]:
    """Whether such a cut reaches the output, and the cuts that are plainly meant to."""
    sources = script.nodes(r"sklearn\..*\.cross_val_predict", "predict_(log_)?proba|decision_function")
    # A cut that is only averaged measures a group. It decides nothing.
    stop = script.summaries | script.nodes(methods=FITS) | _coin_tosses(script)
    scores = script.flow.after(sources, stop)
    comparisons = {
        node
        for node in scores
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Gt | ast.GtE | ast.Lt | ast.LtE)
    }
    cuts: set[ast.AST] = {*comparisons} | {
        call.node
        for call in script.calls(r"numpy\.argsort", "argsort|nlargest")
        if call.node in scores
        or any(f".{text}" in scores for each in call.arguments for text in script.texts(each))
    }
    decisions = script.flow.after(cuts, stop)
    plain: set[ast.AST] = {
        call.node
        for call in script.calls(r"numpy\.where")
        if len(call.node.args) == 3
        and call.node.args[0] in script.grouped
        and decisions.issuperset(call.node.args[1:])
    }
    by_group = plain | {cut for cut in cuts if _depends_on_group(script, cut)}
    plain |= {
        cut
        for cut in comparisons
        if any(side in script.grouped and side not in scores for side in (cut.left, cut.comparators[0]))
    }
    return not _deciding(script, stop).isdisjoint(by_group), plain


def _coin_tosses(script: Script) -> set[ast.AST]:
    draws = script.nodes(r"(numpy\.)?random\.\w+", "random|uniform|rand")
    return {
        node
        for node in script.places
        if isinstance(node, ast.Compare) and draws.intersection(script.names.values(node.left))
    }


def _deciding(script: Script, stop: set[ast.AST]) -> set[Value]:
    """What each row's prediction is computed from, with the tests of the branches that set it."""
    rows = script.flow.inside([*script.outputs, ".prediction"], stop)
    guards = {place.guard for node, place in script.places.items() if node in rows}
    tests = [guard.test for guard in guards if isinstance(guard, ast.If) and guard.test not in stop]
    return rows | script.flow.inside(tests, stop)


def _depends_on_group(script: Script, cut: ast.AST) -> bool:
    place = script.places[cut]
    context = [cut, getattr(place.guard, "test", None)]
    context += [getattr(target, "slice", None) for target in getattr(place.statement, "targets", ())]
    outer = place.parent
    while isinstance(outer, ast.BinOp | ast.BoolOp | ast.IfExp):  # as in `(sex == "F") & (scores > 0.4)`
        context.append(outer)
        outer = script.places[outer].parent
    return any(node in script.grouped for node in context if node)
