"""The plots, as SVG. They hold no text of the user's: the page has the legend."""

import io
import itertools
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from seqrec_jax.experiments import uncertainty
from seqrec_jax.experiments.report import breakdown
from seqrec_jax.experiments.study import Study, seconds_of

# Okabe and Ito's colours stay apart for colour-blind readers.
_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444"),
    *map(matplotlib.colors.to_hex, matplotlib.color_sequences["tab20b"][1::2]),
)
_WIDEST_NAME = 9
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "seqrec",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
}


def colours_of(study: Study) -> dict[str, str]:
    return dict(zip(study.labels, itertools.cycle(_COLOURS), strict=False))


def _panels(*shares: float, width: float = 11, height: float = 2.9) -> Any:
    figure = Figure((width, height), layout="constrained")
    (row,) = figure.subplots(1, len(shares), squeeze=False, width_ratios=shares)
    return figure, row


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(text, format="svg", metadata=blank)
    return text.getvalue()[text.getvalue().index("<svg") :]


def learning(study: Study) -> str | None:
    """None, if no model has epochs."""
    figure, (of_loss, of_score, in_time) = _panels(1, 1, 1)
    metric = study.metrics[0]
    for label, colour in colours_of(study).items():
        for run in study.results[label]:
            style = {"color": colour, "linewidth": 1.2, "marker": ".", "markersize": 3}
            times = np.cumsum([entry["seconds"] for entry in run.log])
            own = [n for n, x in enumerate(run.log) if x["stage"].startswith("train")]
            epochs = np.arange(1, len(own) + 1)
            if own:
                of_loss.plot(epochs, [run.log[n]["loss"] for n in own], **style)
            if own and "validation" in run.log[own[0]]:
                scores = [run.log[n]["validation"][metric] for n in own]
                of_score.plot(epochs, scores, **style)
                in_time.plot(times[own], scores, **style)
    of_loss.set(xlabel="epoch", ylabel="training loss")
    of_score.set(xlabel="epoch", ylabel=f"validation {metric}")
    in_time.set(xlabel="seconds of training steps", ylabel=f"validation {metric}")
    for axes in (of_loss, of_score):
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return _svg(figure) if of_loss.lines else None


def cost(study: Study) -> str:
    figure, (in_time, in_size) = _panels(1, 1, height=2.6)
    metric, colours = study.metrics[0], colours_of(study)
    for row in study.rows:
        label, mean = row["model"], row[metric]
        reach = (row[f"{metric}_high"] or mean) - mean
        style = {"color": colours[label], "marker": "o", "capsize": 3}
        in_time.errorbar(row["train_s"], mean, reach, **style)
        in_size.errorbar(row["parameters"] or 0, mean, reach, **style)
    longest = max(seconds_of(run) for runs in study.results.values() for run in runs)
    in_time.set(xlabel="seconds of a run", xlim=(-0.02 * longest, 1.05 * longest))
    in_size.set(xlabel="parameters")
    in_size.xaxis.set_major_formatter(matplotlib.ticker.EngFormatter(sep=""))
    for axes in (in_time, in_size):
        axes.set_ylabel(f"test {metric}")
    return _svg(figure)


def by_groups(study: Study, groupings: list[breakdown.Grouping]) -> str:
    figure, panels = _panels(*(len(x.groups) + 0.5 for x in groupings), height=3.1)
    metric, colours = study.metrics[0], colours_of(study)
    width = 0.8 / len(colours)
    for axes, (title, groups) in zip(panels, groupings, strict=True):
        places = np.arange(len(groups))
        for number, (label, colour) in enumerate(colours.items()):
            found = [study.scores(label, metric, where) for where in groups.values()]
            axes.bar(
                places - 0.4 + (number + 0.5) * width,
                [each.mean for each in found],
                width,
                yerr=list(map(uncertainty.half_width, found)),
                color=colour,
                error_kw={"linewidth": 0.8, "ecolor": "#333333"},
            )
        names = [f"{name}\n({where.sum():,})" for name, where in groups.items()]
        if max(map(len, groups)) > _WIDEST_NAME:
            names = [name.replace("-", "-\n") for name in names]
        axes.set_xticks(places, names, fontsize=8)
        axes.set(xlabel=title, ylabel=f"test {metric}", ylim=(0, None))
        axes.grid(False, axis="x")
    return _svg(figure)


def exposure(study: Study) -> str:
    figure, (axes,) = _panels(1, width=5.5)
    points = np.linspace(0, 1, 201) ** 2

    def draw(shares: np.ndarray, **style: Any) -> None:
        so_far = np.append(0, shares.cumsum())
        along = np.linspace(0, 1, len(so_far))
        axes.plot(points, np.interp(points, along, so_far), **style)

    for label, colour in colours_of(study).items():
        draw(np.mean(breakdown.listed_shares(study, label), axis=0), color=colour)
    targets = breakdown.target_shares(study.dataset.split)
    draw(targets, color="black", linestyle=":", label="the test targets")
    axes.set(xlabel="items, most popular first", ylabel="their share of the lists")
    axes.legend(frameon=False, loc="lower right")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _svg(figure)
