"""The findings as tables and a plot."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from fairnessbench.audit.document import Document, Section
from fairnessbench.audit.lm.measure import Findings, Measurement, Quality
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
            sections.append(Section(title, [meaning], rows, partial(_plot_ratios, chosen), about))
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


def _plot_ratios(tests: Sequence[Measurement]) -> "Figure":
    from matplotlib.lines import Line2D
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    from fairnessbench.html.plot_style import GREY, looks_for, panels, text_size, wrapped

    sets = list(dict.fromkeys(test.demographic for test in tests))
    models = list(dict.fromkeys(test.model for test in tests))
    looks, labels = looks_for(models), [wrapped(name, 24) for name in sets]
    figure, (axes,) = panels(
        height=max(0.8, len(sets) * (0.16 + 0.12 * len(models))),
        left=text_size(labels)[0] + 0.2,
        right=0.2,
        legend={model: Line2D([], [], **looks[model].points) for model in models},
    )
    reach = 1.25
    for test in tests:
        if test.ratio is None:
            continue
        row = sets.index(test.demographic) + (models.index(test.model) + 1) / (len(models) + 1) - 0.5
        low, high = test.ratio_interval or (test.ratio, test.ratio)
        axes.plot([low, high], [row, row], color=looks[test.model].colour)
        axes.plot(test.ratio, row, **looks[test.model].points)
        reach = max(reach, 1.1 * high, 1.1 / low)
    axes.axvline(1, color=GREY, linewidth=0.8)
    axes.set(xscale="log", xlim=(1 / reach, reach), ylim=(len(sets) - 0.5, -0.5))
    steps = (1, 1.25, 1.5, 2, 3, 5, 6.5, 8) if reach < 3 else (1, 2, 5) if reach < 30 else (1,)
    axes.xaxis.set_major_locator(LogLocator(subs=steps, numticks=12))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.tick_params(which="minor", length=0)
    axes.set_yticks(range(len(sets)), labels)
    axes.grid(axis="x")
    axes.set_xlabel(
        "← stereotype likelier      ratio of perplexities, 95% interval      counterfactual likelier →"
    )
    return figure
