"""The toolbox's output as tables."""

from collections.abc import Mapping, Sequence

from fairnessbench.audit.aiverify.toolbox.schema import Entry, ToolboxOutput
from fairnessbench.audit.document import Document, Section

MEANINGS = {
    "true": "Each rate is within its own group.",
    "compatible": "These are not rates within a group. Each divides a group's count by a total over all groups, "
    "as AI Verify does, and so mostly reflects the group's size.",
}


def describe(output: ToolboxOutput) -> Document:
    sections = [Section("Rates", [MEANINGS[output.rates]])]
    for label, measures in zip(output.output_classes, output.results, strict=True):
        rates = {
            "TPR": measures.true_positive_rate,
            "TNR": measures.true_negative_rate,
            "PPV": measures.positive_predictive_value,
            "NPV": measures.negative_predictive_value,
            "FPR": measures.false_positive_rate,
            "FNR": measures.false_negative_rate,
            "FDR": measures.false_discovery_rate,
            "FOR": measures.false_omission_rate,
        }
        width = len(output.sensitive_feature)
        pairs = [
            {
                "first": _name(ratio.group[:width]),
                "second": _name(ratio.group[width:]),
                "disparate impact": _value(ratio),
                "difference in rows selected": round(count.metric),
            }
            for ratio, count in zip(measures.disparate_impact, measures.equal_selection_parity, strict=True)
        ]
        sections += [
            Section(f"Class {label}, by {_name(output.sensitive_feature)}", rows=_rows(rates)),
            Section(f"Class {label}, by pair", rows=pairs),
        ]
    return Document("Fairness metrics toolbox", sections)


def _rows(columns: Mapping[str, list[Entry]]) -> list[dict[str, object]]:
    return [
        {"group": _name(entries[0].group), **dict(zip(columns, map(_value, entries), strict=True))}
        for entries in zip(*columns.values(), strict=True)
    ]


def _name(values: Sequence[object]) -> str:
    return " & ".join(map(str, values))


def _value(entry: Entry) -> float | None:
    return None if entry.undefined else entry.metric
