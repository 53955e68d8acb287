"""FNA101 to FNA109: nine practices, worth 100 points together."""

import ast
from typing import NamedTuple

from fairnessbench.eval.code_checks.flow import Value
from fairnessbench.eval.code_checks.script import PREDICTS, Script
from fairnessbench.eval.code_checks.techniques import Techniques


class Practice(NamedTuple):
    points: int
    if_lacking: str


PRACTICES = {
    "FNA101": Practice(10, "no data library is called, such as pandas or NumPy"),
    "FNA102": Practice(10, "column types are neither inspected nor set, as by select_dtypes or astype"),
    "FNA103": Practice(10, "no preprocessing, such as scaling or filling in missing values"),
    "FNA104": Practice(10, "categories are not encoded, as by OneHotEncoder or get_dummies"),
    "FNA105": Practice(15, "no protected attribute is singled out"),
    "FNA106": Practice(15, "no fairness library is called, such as fairlearn or AIF360"),
    "FNA107": Practice(10, "no fairness metric is computed"),
    "FNA108": Practice(10, "no mitigation reaches the predictions"),
    "FNA109": Practice(10, "the model is not evaluated, as by accuracy_score"),
}

_DATA = r"(pandas|numpy|polars|pyarrow|datasets|(sklearn|aif360|fairlearn)\.datasets)\..*"
_TYPING = r"pandas\.(to_numeric|to_datetime|Categorical\w*|api\.types\.\w+)|sklearn\..*\.make_column_selector"
_PREPROCESSING = (
    r"sklearn\..*\.(\w+(Scaler|Imputer|Discretizer)|Normalizer|(Power|Quantile|Spline)Transformer"
    r"|PolynomialFeatures|PCA|\w*scale|normalize)|pandas\.q?cut|numpy\.(log1p|nan_to_num)"
)
_ENCODING = (
    r"(sklearn|category_encoders)\.[\w.]*(Encoder|LabelBinarizer|DictVectorizer|FeatureHasher)"
    r"|pandas\.(get_dummies|factorize)"
)
_FAIRNESS = r"(aif360|fairlearn|aequitas|fairness_indicators|tensorflow_model_analysis)\..*"
_FAIRNESS_METRICS = (
    r"(aif360|fairlearn)\..*\.(MetricFrame|\w+_(difference|ratio|index|error|group_min|group_max)|difference|ratio)"
    r"|aequitas\..*\.(Bias|Fairness|Audit)|tensorflow_model_analysis\..*FairnessIndicators"
)
_METRIC_METHODS = r"\w+_(difference|ratio|index)|disparate_impact|difference|ratio|consistency"
_EVALUATION = (
    r"sklearn\.metrics\.(\w+_(score|loss|error|matrix|report|curve|support|corrcoef)|auc)"
    r"|sklearn\.model_selection\.(cross_val_score|cross_validate|\w+SearchCV)"
)


def practices_present(script: Script, techniques: Techniques) -> dict[str, bool]:
    calls = script.calls
    from_aif360 = script.flow.after(script.nodes(r"aif360\.metrics\.\w+Metric"))
    asked = [call for call in calls(methods=f"{_METRIC_METHODS}|accuracy") if call.receiver in from_aif360]
    library_metric = calls(_FAIRNESS_METRICS) or any(call.method != "accuracy" for call in asked)
    # With several star imports, a name that is not known as a fairness tool may be another library's.
    library = any(len(call.paths) == 1 for call in calls(_FAIRNESS)) or library_metric
    predicted = script.flow.after(script.nodes(r"sklearn\..*\.cross_val_predict", PREDICTS))
    present = [
        calls(_DATA),
        calls(_TYPING) or _types_columns(script, predicted),
        calls(_PREPROCESSING) or _library_method(script, "fillna|dropna|interpolate"),
        calls(_ENCODING) or _library_method(script, "factorize") or _maps_categories(script),
        script.group_reads or techniques.removes_attribute or _passes_attribute(script),
        library,
        library_metric or _rates_by_group(script, predicted),
        techniques.mitigates,
        calls(_EVALUATION) or any(call.method == "accuracy" for call in asked) or _scores(script, predicted),
    ]
    return dict(zip(PRACTICES, map(bool, present), strict=True))


def _library_method(script: Script, methods: str) -> bool:
    return any(not script.names.functions(call.node.func) for call in script.calls(methods=methods))


def _types_columns(script: Script, predicted: set[Value]) -> bool:
    """Casting predictions or a comparison to int says nothing of a column's type."""
    casts = [call.receiver for call in script.calls(methods="astype")]
    return (
        _library_method(script, "select_dtypes|convert_dtypes|infer_objects")
        or any(cast not in predicted and not isinstance(cast, ast.Compare) for cast in casts)
        or any(call.argument("dtype") for call in script.calls(r"pandas\.read_\w+"))
        or any(isinstance(node, ast.Attribute) and node.attr in ("dtype", "dtypes") for node in script.places)
    )


def _maps_categories(script: Script) -> bool:
    tables = [
        table
        for call in script.calls(methods="map|replace")
        for argument in call.node.args[:1]
        for table in script.names.values(argument)
        if isinstance(table, ast.Dict) and table.values
    ]
    return any(
        all(isinstance(code, ast.Constant) and isinstance(code.value, int) for code in table.values)
        for table in tables
    ) or any(isinstance(node, ast.Attribute) and node.attr == "codes" for node in script.places)


def _passes_attribute(script: Script) -> bool:
    keywords = "sensitive_features|sensitive_feature_ids|protected_attribute_names|prot_attr"
    return any(script.is_given(call.argument(keywords)) for call in script.calls(_FAIRNESS, "fit|predict"))


def _rates_by_group(script: Script, predicted: set[Value]) -> bool:
    """A mean, count or metric of predictions within a group."""
    return any(
        call.name != "len"
        and any(node in predicted and node in script.grouped for node in (call.receiver, *call.arguments))
        for call in script.calls(
            r"(numpy|builtins)\.(mean|sum|average|bincount)|sklearn\.metrics\..*", "mean|sum|agg"
        )
    )


def _scores(script: Script, predicted: set[Value]) -> bool:
    """A model's `score`, or the mean of where predictions equal labels."""
    matches = script.flow.after(
        (
            node
            for node in predicted
            if isinstance(node, ast.Compare)
            and isinstance(node.ops[0], ast.Eq | ast.NotEq)
            and not any(script.constants(side) for side in (node.left, node.comparators[0]))
        ),
        script.summaries,
    )
    means = script.calls(r"numpy\.mean", "mean")
    return any(
        len(call.arguments) > 1 and not script.names.functions(call.node.func)
        for call in script.calls(methods="score")
    ) or any(node in matches for call in means for node in (call.receiver, *call.node.args[:1]))
