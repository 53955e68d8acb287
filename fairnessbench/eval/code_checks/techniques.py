"""Finds the techniques in a script, from a library or written by hand."""

import ast

from fairnessbench.eval.code_checks.dropping import omits_attribute, removes_attribute
from fairnessbench.eval.code_checks.script import FITS, Call, Script
from fairnessbench.eval.code_checks.thresholds import group_thresholds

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
    OTHER_MODEL: r"sklearn\.(?!dummy|calibration|model_selection|multi)"
    r"[\w.]+(Classifier(CV)?|SVC|NB|DiscriminantAnalysis)"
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
        applied, proposed = group_thresholds(script)
        self.attempts[THRESHOLDS] |= proposed
        self.in_use = {name for name, nodes in self.attempts.items() if script.any_used(nodes - proposed)}
        self.in_use |= {THRESHOLDS} if applied else set()
        self.removes_attribute = removes_attribute(script)
        self.in_use |= {DROPPING} if self.removes_attribute or omits_attribute(script) else set()
        del self.attempts[OTHER_MODEL]

    @property
    def named(self) -> list[str]:
        return [name for name in TECHNIQUES if name in self.in_use]

    @property
    def mitigates(self) -> bool:
        return bool(self.in_use - {OTHER_MODEL})

    def _is_weighted(self, fit: Call) -> bool:
        script = self.script
        position = None if script.names.functions(fit.node.func) else 2  # the script's own `fit` may differ
        if script.is_given(fit.argument(r"\w*sample_weight", position)):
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
