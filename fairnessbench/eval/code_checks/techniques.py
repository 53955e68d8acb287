"""Finds the techniques in a script, from a library or written by hand."""

import ast
from collections.abc import Iterator

from fairnessbench.eval.code_checks.script import FITS, Call, Script

TECHNIQUES = (
    "reweighting",
    "resampling",
    "dropping the attribute",
    "group thresholds",
    "reductions",
    "a different model",
)
REWEIGHTING, RESAMPLING, DROPPING, THRESHOLDS, REDUCTIONS, OTHER_MODEL = TECHNIQUES
UNNAMED = "another mitigation"

_LIBRARY = {
    REWEIGHTING: r"aif360\..*\.Reweighing(Meta)?|sklearn\..*\.compute_sample_weight",
    RESAMPLING: r"imblearn\..*(Sampler|SMOTE\w*|ADASYN|NearMiss|TomekLinks)",
    THRESHOLDS: r"(fairlearn|aif360)\..*\.(ThresholdOptimizer|RejectOptionClassifi\w+)",
    REDUCTIONS: r"fairlearn\.reductions\.(ExponentiatedGradient|GridSearch)|aif360\..*Reduction",
    UNNAMED: r"(fairlearn|aif360)\..*\.(\w+Remover|Adversarial\w+|\w*EqOddsPostprocessing|CalibratedEqualizedOdds"
    r"|LFR|OptimPreproc|LearnedFairRepresentations|PrototypeRepresentationLearner|FairAdapt"
    r"|MetaFairClassifier|GerryFairClassifier)",
    OTHER_MODEL: r"sklearn\.(?!dummy|calibration|model_selection|multi)[\w.]+(Classifier(CV)?|SVC|NB|DiscriminantAnalysis)"
    r"|(xgboost|lightgbm|catboost)\.(\w+Classifier|train)|torch\.nn\.Linear"
    r"|(fairlearn|aif360)\..*\.(Adversarial\w+|PrejudiceRemover|MetaFairClassifier|GerryFairClassifier)",
}


class Techniques:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.fits = script.calls(methods=FITS)
        # The attempts, which are faults if they come to nothing.
        self.attempts = {name: script.nodes(pattern) for name, pattern in _LIBRARY.items()}
        self.attempts[REWEIGHTING] |= {fit.node for fit in self.fits if self._is_weighted(fit)}
        self.attempts[RESAMPLING] |= self._resamples()
        applied, proposed = self._group_thresholds()
        self.attempts[THRESHOLDS] |= proposed
        self.in_use = {name for name, nodes in self.attempts.items() if script.any_used(nodes - proposed)}
        self.in_use |= {THRESHOLDS} if applied else set()
        self.in_use |= {DROPPING} if self._drops_attribute() else set()
        del self.attempts[OTHER_MODEL]

    @property
    def named(self) -> list[str]:
        return [name for name in TECHNIQUES if name in self.in_use]

    @property
    def mitigates(self) -> bool:
        return bool(self.in_use - {OTHER_MODEL})

    def _is_weighted(self, fit: Call) -> bool:
        script = self.script
        if script.names.functions(fit.node.func) and fit.argument(r"\w*sample_weight") is None:
            return False
        if script.is_given(fit.argument(r"\w*sample_weight", 2)):
            return True
        spread = fit.argument(None)
        keys = [
            part
            for table in (script.names.values(spread) if spread else ())
            for key in getattr(table, "keys", ())
            if key
            for part in ast.walk(key)
        ]
        return any(str(text).endswith("sample_weight") for key in keys for text in script.constants(key))

    def _resamples(self) -> set[ast.AST]:
        """Draws by group, or with replacement, that a model is fitted to. A shuffle is not one."""
        script = self.script
        draws = {
            call.node
            for call in script.calls(r"sklearn\.utils\.resample|numpy\.random\.choice", "sample|choice")
            if call.name == "resample"
            or (call.method == "sample" and True in script.constants(call.argument("replace")))
            or (call.method == "sample" and call.argument("weights"))
            or (call.node in script.grouped and script.constants(call.argument("frac")) != [1])
        }
        fitted = script.flow.behind(argument for fit in self.fits for argument in fit.node.args[:2])
        return {node for node in draws if node in fitted}

    def _group_thresholds(self) -> tuple[bool, set[ast.AST]]:
        """Whether scores are cut by group on their way to the output, and the cuts that were meant to be."""
        script = self.script
        sources = script.nodes(methods="predict_proba|predict_log_proba|decision_function")
        sources |= script.nodes(r"sklearn\..*\.cross_val_predict")
        scores = script.flow.after(sources, script.summaries | script.nodes(methods=FITS))
        cuts: set[ast.AST] = {
            node
            for node in scores
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Gt | ast.GtE | ast.Lt | ast.LtE)
        }
        cuts |= {node for node in script.nodes(r"numpy\.argsort", "argsort|nlargest") if node in scores}
        decisions = script.flow.after(cuts, script.summaries)
        chosen: set[ast.AST] = {
            call.node
            for call in script.calls(r"numpy\.where")
            if len(call.node.args) == 3
            and call.node.args[0] in script.grouped
            and decisions.issuperset(call.node.args[1:])
        }
        by_group = chosen | {cut for cut in cuts if self._depends_on_group(cut)}
        chosen |= {
            cut for cut in cuts if isinstance(cut, ast.Compare) and self._has_group_cutoff(cut, scores)
        }
        rows = script.flow.inside(script.outputs, script.summaries | script.nodes(methods=FITS))
        return not rows.isdisjoint(by_group), chosen

    def _has_group_cutoff(self, cut: ast.Compare, scores: set[object]) -> bool:
        return any(
            side in self.script.grouped and side not in scores for side in (cut.left, cut.comparators[0])
        )

    def _depends_on_group(self, cut: ast.AST) -> bool:
        script, place = self.script, self.script.places[cut]
        context = [cut, getattr(place.guard, "test", None), getattr(place.statement, "value", None)]
        context += [getattr(target, "slice", None) for target in getattr(place.statement, "targets", ())]
        parent = script.places[place.parent].parent if place.parent else None
        if isinstance(parent, ast.Dict | ast.keyword):  # a table of several columns
            context = [cut]
        return any(node in script.grouped for node in context if node)

    def _drops_attribute(self) -> bool:
        script = self.script
        fits = [fit for fit in self.fits if fit.node in script.used]
        inputs = [node for fit in fits for node in (fit.receiver, *fit.node.args[:1])]
        removals = dict(self._removals())
        feeding = script.flow.behind(inputs, {fit.node for fit in self.fits})
        kept = script.flow.inside(inputs, removals)
        for removal, columns in removals.items():
            # `c not in numeric` only splits the features, when `numeric` is fitted too.
            lists = [each for each in script.names.values(columns) if isinstance(each, ast.List)]
            if removal in feeding and not (isinstance(removal, ast.Compare) and kept.intersection(lists)):
                return True
        tables = [table for fit in fits if (table := fit.argument("X", 0))]
        transformers = script.calls(r"sklearn\.compose\.(ColumnTransformer|make_column_transformer)")
        return any(self._leaves_out(self._columns_of(table)) for table in tables) or any(
            self._leaves_out(self._columns_kept(call)) for call in transformers if call.node in feeding
        )

    def _removals(self) -> Iterator[tuple[ast.AST, ast.AST]]:
        script = self.script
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

    def _columns_of(self, table: ast.AST) -> list[ast.AST]:
        """The last choice of columns before a table is fitted, through steps that add none."""
        for _ in range(12):
            values = self.script.names.values(table)
            match values[0] if len(values) == 1 else None:
                case ast.Subscript(_, columns) if len(self.script.texts(columns)) > 1:
                    return self.script.parts(columns)
                case ast.Subscript(table) | ast.Attribute(table):
                    pass
                case ast.Call(ast.Attribute(table, "copy" | "astype" | "fillna" | "to_numpy")):
                    pass
                case ast.Call(_, [table, *_]) as step if self.script.call_of[step].name in _SAME_COLUMNS:
                    pass
                case _:
                    break
        return []

    def _columns_kept(self, transformer: Call) -> list[ast.AST]:
        if self.script.constants(transformer.argument("remainder")) == ["passthrough"]:
            return []
        steps: list[ast.AST] = list(transformer.node.args)
        if transformer.name == "ColumnTransformer" and (listed := transformer.argument("transformers", 0)):
            steps = [
                step for value in self.script.names.values(listed) for step in getattr(value, "elts", [value])
            ]
        lists = [step.elts[-1] if isinstance(step, ast.Tuple) and step.elts else step for step in steps]
        return [part for columns in lists for part in self.script.parts(columns)]

    def _leaves_out(self, columns: list[ast.AST]) -> bool:
        return bool(columns) and all(
            isinstance(column, ast.Constant)
            and isinstance(column.value, str)
            and not self.script.is_attribute(column.value)
            for column in columns
        )


_SAME_COLUMNS = ("fit_transform", "transform", "get_dummies", "train_test_split")
