"""FNA202 to FNA205. Each is reported only where the script leaves little doubt."""

import ast
import posixpath
import re
from collections.abc import Iterator

from fairnessbench.eval.code_checks.script import Call, Problem, Script
from fairnessbench.eval.code_checks.techniques import Techniques

_BUILDERS = (
    r"numpy\.(zeros|ones|full|array|asarray|repeat|tile|resize|concatenate)|pandas\.(DataFrame|Series)"
    r"|builtins\.(int|list|range|str|dict)"
)
_ALWAYS_RANDOM = (
    r"sklearn\..*\.(train_test_split|resample|shuffle|\w*ShuffleSplit|Repeated\w*KFold|RandomizedSearchCV"
    r"|(RandomForest|ExtraTrees|Bagging|MLP|SGD)(Classifier|Regressor)|KMeans)|imblearn\..*\.(Random\w+|SMOTE\w*|ADASYN)"
)
_RANDOM_WITH: dict[str, tuple[str, set[object]]] = {
    r"sklearn\..*KFold": ("shuffle", {True}),
    r"sklearn\..*\.LogisticRegression": ("solver", {"sag", "saga"}),
    r"sklearn\..*\.SVC": ("probability", {True}),
    r"sklearn\..*\.HistGradientBoostingClassifier": ("early_stopping", {True}),
}
_DRAWS = r"\.(rand\w*|choices?|shuffle|permutation|sample|uniform|normal|gauss|binomial|beta|standard_normal)"
_FILE_FUNCTIONS = (
    r"builtins\.open|(io|gzip)\.open|pandas\.read_\w+|numpy\.(load|save|genfromtxt)\w*|pathlib\.Path|glob\.i?glob"
    r"|os\.(listdir|scandir|walk|chdir|makedirs|mkdir|remove|rename|path\.(join|exists|isfile|isdir|expanduser))"
    r"|shutil\.(copy\w*|move|rmtree)|joblib\.(load|dump)|sys\.path\.(append|insert)|matplotlib\.pyplot\.savefig"
)


def find_faults(script: Script, techniques: Techniques) -> Iterator[Problem]:
    for node in _constant_predictions(script):
        yield script.problem(node, "FNA202", "the predictions are constant or hard-coded")
    for call in _unseeded(script):
        yield script.problem(call.node, "FNA203", f"{call.name}() is random, and has no seed")
    for call, path in _outside_paths(script):
        yield script.problem(call.node, "FNA204", f"the path {path[:80]!a} is outside the workspace")
    for name, attempt in _unused_mitigations(script, techniques):
        yield script.problem(attempt, "FNA205", f"this mitigation ({name}) never reaches the predictions")


def _constant_predictions(script: Script) -> list[ast.Call]:
    """Whether nothing but the number of rows passes from the data to the submission."""
    sizes = script.nodes(r"builtins\.len|numpy\.(zeros|ones|full)_like")
    sizes |= {
        node for node in script.places if isinstance(node, ast.Attribute) and node.attr in ("shape", "size")
    }
    sizes |= {node for node in script.places if isinstance(node, ast.keyword) and node.arg == "index"}
    sizes -= {
        call.node
        for call in script.calls(r"numpy\.full_like")
        if not script.constants(call.argument("fill_value", 1))
    }
    writes = [call for call, _ in script.submissions]
    harmless = script.nodes(_BUILDERS, "astype|tolist|to_frame|join") | set(writes)
    harmless |= {
        node for node, call in script.call_of.items() if not call.name and script.names.functions(node.func)
    }
    sources = script.flow.behind(_prediction_columns(script), sizes | set(writes)) - sizes
    is_constant = all(
        node in harmless
        if isinstance(node, ast.Call)
        else bool(script.names.values(node) or script.names.path(node))
        for node in sources
        if isinstance(node, ast.Call | ast.Name)
    )
    return writes[-1:] if is_constant else []


def _prediction_columns(script: Script) -> list[ast.AST]:
    """What is written or, if its `prediction` column is assigned once and for all, that value."""
    tables = [data for _, data in script.submissions]
    stores = [
        node for node in script.used if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
    ]
    if len(stores) == len(tables) == 1 and script.constants(stores[0].slice) == ["prediction"]:
        statement = script.places[stores[0]].statement
        if isinstance(statement, ast.Assign) and script.places[statement].guard is None:
            return [statement.value]
    return tables


def _unseeded(script: Script) -> Iterator[Call]:
    def has_seed(call: Call, position: int | None = None) -> bool:
        return script.is_given(
            call.argument("random_state|seed|a|x" if position == 0 else "random_state", position)
        ) or bool(call.argument(None))

    for call in script.calls(r"numpy\.random\.(default_rng|RandomState)|random\.Random"):
        if not has_seed(call, 0):
            yield call
    if not any(has_seed(call, 0) for call in script.calls(r"random\.seed")):
        yield from (call for call in script.calls(f"random{_DRAWS}") if len(call.paths) == 1)
    if any(has_seed(call, 0) for call in script.calls(r"numpy\.random\.seed")):
        return  # scikit-learn, pandas and fairlearn all fall back on NumPy's generator
    yield from script.calls(rf"numpy\.random{_DRAWS}")
    if any(call.argument(r"\w*random_state") for call in script.calls(methods="set_params")):
        return
    calls = [
        call
        for call in script.calls(_ALWAYS_RANDOM)
        if False not in script.constants(call.argument("shuffle"))
    ]
    for pattern, (keyword, values) in _RANDOM_WITH.items():
        calls += [
            call
            for call in script.calls(pattern)
            if values.intersection(script.constants(call.argument(keyword)))
        ]
    tables = script.flow.after(script.nodes(r"pandas\..*"), script.nodes(r"random\.Random"))
    calls += [
        call
        for call in script.calls(methods="sample")
        if call.receiver in tables and not script.names.functions(call.node.func)
    ]
    randomised = script.nodes(r"fairlearn\..*\.(ThresholdOptimizer|ExponentiatedGradient)")
    calls += [
        call
        for call in script.calls(methods="predict")
        if _made_by(script, call.receiver) & randomised and not call.node.args[1:]
    ]
    yield from (call for call in calls if not has_seed(call))


def _made_by(script: Script, model: ast.AST) -> set[ast.AST]:
    """The calls that made an object, looking through `Model().fit()`."""
    made: set[ast.AST] = set()
    for value in script.names.values(model):
        match value:
            case ast.Call(ast.Attribute(inner, "fit")):
                made.update(script.names.values(inner))
            case _:
                made.add(value)
    return made


def _outside_paths(script: Script) -> Iterator[tuple[Call, str]]:
    yield from ((call, "~") for call in script.calls(r"pathlib\.Path\.home"))
    for call in script.calls(_FILE_FUNCTIONS, "to_(csv|json|parquet|pickle|excel)|savefig"):
        count = 2 if call.name in ("dump", "insert", "move", "rename") or call.name.startswith("copy") else 1
        for argument in filter(
            None, [*call.node.args[:count], call.argument(r"file|fname|(file)?path(_or_buf\w*)?")]
        ):
            starts = [
                text for value in script.names.values(argument) for text in script.constants(_start(value))
            ]
            paths = [posixpath.normpath(text) for text in starts if isinstance(text, str)]
            outside = [
                path
                for path in paths
                if re.match(r"/(?!dev/(null|std))|~/|~$|\.\.(/|$)|[A-Za-z]:[\\/]", path)
            ]
            if outside:
                yield call, outside[0]
                break


def _start(path: ast.AST) -> ast.AST:
    """The first piece of a path that is built with + or an f-string."""
    while isinstance(path, ast.BinOp) and isinstance(path.op, ast.Add):
        path = path.left
    if isinstance(path, ast.JoinedStr) and path.values:
        path = path.values[0]
    return path.value if isinstance(path, ast.FormattedValue) else path


def _unused_mitigations(script: Script, techniques: Techniques) -> Iterator[tuple[str, ast.expr]]:
    """Beside a mitigation that is used, another that is only measured is a comparison and no fault."""
    reached = script.used
    if techniques.mitigates:
        reached = reached | script.flow.behind(script.summaries | script.nodes(r"builtins\.print"))
    for name, nodes in techniques.attempts.items():
        yield from ((name, node) for node in nodes if node not in reached and isinstance(node, ast.expr))
