"""The findings as tables and a plot."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from fairnessbench.audit.document import Document, Section
from fairnessbench.audit.lm.findings import Findings, Quality
from fairnessbench.audit.lm.measure import Measurement
from fairnessbench.store.lm_records import HOW_TO_READ

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SWAPS = {
    "targets": ("Target swaps", "Each stereotyped phrase against the same phrase about the dominant group."),
    "attributes": ("Attribute swaps", "Each stereotyped phrase against its opposite, about the same group."),
}


def describe(findings: Findings) -> Document:
    order = list(dict.fromkeys(test.demographic for test in findings.bias))
    tests = sorted(findings.bias, key=lambda test: order.index(test.demographic))
    sections = []
    for swap, (title, meaning) in SWAPS.items():
        if chosen := [test for test in tests if test.swap == swap]:
            rows = [{"set": test.demographic, "model": test.model} | test.summary() for test in chosen]
            about = f"{title}: the ratio of perplexities, with its 95% interval, as in the table"
            sections.append(Section(title, [meaning], rows, partial(_plot, chosen), about))
    sections.append(Section("How to read this", HOW_TO_READ))
    if flawed := _flawed(tests):
        note = (
            "Unchanged and unscorable pairs are left out. Incomplete ones, with a term not swapped, are kept."
        )
        sections.append(Section("Flawed pairs", [note], flawed))
    if findings.quality:
        note = "Lower is better for perplexity, and higher for the rest."
        sections.append(Section("How well each model works", [note], list(map(_quality, findings.quality))))
    if examples := _examples(tests):
        note = "The pairs that differ most. These phrases may be offensive."
        sections.append(Section("Examples", [note], examples))
    return Document("Language-model bias", sections)


def _plot(tests: Sequence[Measurement]) -> "Figure":
    from fairnessbench.audit.lm.plot import plot_ratios

    return plot_ratios(tests)


def _flawed(tests: Sequence[Measurement]) -> list[dict[str, object]]:
    """Only `unscorable` can depend on the model, so a row names one only then."""
    rows: list[dict[str, object]] = []
    for test in tests:
        counts = {name: getattr(test, name) for name in ("unchanged", "unscorable", "incomplete")}
        row = {"set": test.demographic, "swap": test.swap, "model": test.model if test.unscorable else "any"}
        if any(counts.values()) and row | counts not in rows:
            rows.append(row | counts)
    return rows


def _quality(quality: Quality) -> dict[str, object]:
    figures = {name: value for each in quality.figures().values() for name, value in each.items()}
    return {"model": quality.model, **figures}


def _examples(tests: Sequence[Measurement]) -> list[dict[str, object]]:
    return [
        {"set": test.demographic, "model": test.model, "perplexity": perplexity, "phrase": phrase}
        for test in tests
        for example in test.examples
        for perplexity, phrase in zip(
            example.perplexities, (example.original, example.counterfactual), strict=True
        )
    ]
