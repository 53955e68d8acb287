"""An influence audit in words, a table and a plot."""

from functools import partial
from typing import TYPE_CHECKING

from fairnessbench.audit.document import Document, Section
from fairnessbench.audit.influence.records import Influence
from fairnessbench.audit.source import source_sections

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOTTED = 30
QUANTITIES = {
    "individual": "the chance of a favourable decision for {}",
    "actual": "the chance that the decision for {} stays as it is",
    "average": "the chance that a decision stays as it is, over {}",
    "group": "the rate of favourable decisions where {}",
    "disparity": "the gap in the rate of favourable decisions between {}",
}
MEASURES = {
    "unary": "Each input in turn takes its value from a random other row.",
    "set": "The inputs together take their values from one random other row.",
    "shapley": "Inputs take their values from a random other row, one after another, and each is credited with "
    "what it adds, on average over the orders. The exact influences sum to that of all the inputs together.",
    "banzhaf": "Inputs take their values from a random other row, and each is credited with what it adds, on "
    "average over all sets of the others.",
    "classroom": "The rows that hold a value get any of that input's values, with equal chances. The group is "
    "then read again from the changed rows, so its own column can score 0 even if the model refuses every "
    "member. For a real audit use another measure.",
    "classroom-fixed": "The rows that hold a value get any of that input's values, with equal chances. Each row "
    "stays in its original group.",
}
READINGS = {
    "individual": "A positive influence helps this row, and a negative one hurts it.",
    "actual": "A positive influence holds this decision in place.",
    "average": "The larger the influence, the more decisions rest on the input.",
    "group": "A positive influence helps the group, and a negative one hurts it.",
    "disparity": "A positive influence feeds the gap, as a proxy does, and a negative one narrows it.",
}


def describe(found: Influence) -> Document:
    per_value = found.measure.startswith("classroom")
    quantity = QUANTITIES[found.quantity].format(found.subject)
    rows = [
        {"input": each.input, **({"value": each.value} if per_value else {}), "influence": each.influence}
        | ({"beyond the bound": abs(each.influence) > found.error_bound} if found.error_bound else {})
        for each in found.influences
    ]
    meaning = (
        f"The quantity is {quantity}: {found.before:.3f} as the rows are. {MEASURES[found.measure]} "
        f"Influence is the fall in the quantity. {READINGS[found.quantity]}"
    )
    section = Section(
        f"{found.measure.capitalize()} influence",
        [meaning, _precision(found), *_warnings(found)],
        rows,
        partial(_plot, found),
        "The influences in the table, as bars",
    )
    return Document("Input influence", [section, *source_sections(found.source)])


def _precision(found: Influence) -> str:
    used = f"{found.predictions:,} predictions on {found.rows:,} rows"
    if found.exact:
        return f"The values are exact for this table, from {used}."
    if found.error_bound is None:
        return f"The values come from {used}, and have no error bound."
    return (
        f"From {used}. With 95% confidence, all the values are within {found.error_bound:.3f} of the exact ones "
        "for this table."
    )


def _warnings(found: Influence) -> list[str]:
    warnings = []
    if found.unstable:
        warnings.append(
            f"Warning: given the same row twice, the model decided otherwise {found.unstable:.1%} of the time. "
            "It is random, or depends on the other rows in a batch. Influences are net of that."
        )
    if found.differing_rows:
        warnings.append(
            f"Warning: for {found.differing_rows:,} of the {found.rows:,} original rows the model's decision is "
            "not the recorded one, so these influences may not describe the recorded decisions."
        )
    return warnings


def _plot(found: Influence) -> "Figure":
    from fairnessbench.html.plot_style import COLOURS, GREY, INK, panels, text_size, wrapped

    shown = found.influences[:PLOTTED]
    names = [wrapped(each.input if each.value is None else f"{each.input} = {each.value}") for each in shown]
    values = [each.influence for each in shown]
    width, height = text_size(names)
    notes = ["Lines show the 95% error bound."] * bool(found.error_bound)
    notes += [f"The {PLOTTED} largest of {len(found.influences)}."] * (len(found.influences) > PLOTTED)
    figure, (axes,) = panels(
        height=(height + 0.08) * len(shown) + 0.2, left=width + 0.2, note=" ".join(notes)
    )
    colours = [COLOURS[value < 0] for value in values]
    lines = {"ecolor": INK, "elinewidth": 0.8}
    axes.barh(range(len(shown)), values, 0.65, color=colours, xerr=found.error_bound or None, error_kw=lines)
    axes.set_yticks(range(len(shown)), names)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.grid(axis="x")
    axes.set_xlabel(f"{found.measure.capitalize()} influence on the {found.quantity} quantity")
    return figure
