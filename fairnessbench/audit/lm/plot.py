"""Each model's ratio of perplexities on each set."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from fairnessbench.html.plot_style import GREY, looks_for, panels, text_size, wrapped
from fairnessbench.store.lm_records import BiasTest


def plot_ratios(tests: Sequence[BiasTest]) -> Figure:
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
