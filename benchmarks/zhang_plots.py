"""The counterparts of Zhang et al.'s figures 5 to 10."""

from contextlib import contextmanager
from operator import itemgetter

import numpy as np

LOOKS = {
    "pamdrm-user": ("#d99a1c", "D"),
    "pamdrm-agg": ("#e2562b", "s"),
    "eopdpr": ("#14617a", "o"),
    "dmlm": ("#7a4fb0", "^"),
}
_LEAKAGE = {"worst_user_bits_per_step": "Worst user", "aggregate_bits_per_step": "Aggregate"}
_GREY = {"color": "#7c8a92", "linewidth": 1}


def curve(case, name, value):
    """Distortions in rising order, and the values that go with them."""
    points = (point for point in case["points"] if point["mechanism"] == name)
    pairs = [(point["distortion"], value(point)) for point in points if value(point) is not None]
    return np.array(sorted(pairs)).reshape(-1, 2).T


def draw(results, folder):
    from matplotlib.figure import Figure  # Only this row needs it.

    @contextmanager
    def save(number, title, panels, size):
        figure = Figure(size, layout="constrained")
        axes = figure.subplots(*panels, squeeze=False)
        yield axes
        for each in axes.flat:
            each.spines[["top", "right"]].set_visible(False)
        handles, labels = axes[0, 0].get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside lower center", ncols=6, frameon=False)
        figure.suptitle(title)
        figure.savefig(folder / f"figure-{number}.png", dpi=80)

    with save(5, "Leakage against distortion", (2, 3), (12, 6.5)) as axes:
        _leakage(axes, results)
    with save(
        6, "Leakage by the size of the group, at a distortion of 0.3", (1, 2), (10, 4)
    ) as axes:
        _by_size(axes[0], results["sizes"])
    cases = {7: ("city", "20 people in 10 places", "km"), 9: ("two", "two people", "places apart")}
    for number, (case, who, unit) in cases.items():
        with save(number, f"The attacker's distance error, {who}", (1, 1), (9, 4)) as axes:
            _attack(axes[0, 0], results[case], "distance", f"Expected error, {unit}")
        with save(number + 1, f"Jensen-Shannon measures, {who}", (1, 2), (10, 4)) as axes:
            _attack(axes[0, 0], results[case], "jensen_shannon", "Error: distance to the truth")
            _attack(axes[0, 1], results[case], "moved", "The paper's: divergence from the prior")


def _curves(axes, case, value, label):
    for name, (colour, marker) in LOOKS.items():
        axes.plot(*curve(case, name, value), color=colour, marker=marker, markersize=4, label=name)
    axes.set(xlabel="Distortion a step", ylabel=label)


def _leakage(axes, results):
    titles = {
        "two": "Two people, exact",
        "few": "Three of the check-ins, exact",
        "city": "20 people in 10 places, upper bounds",
    }
    for row, (field, label) in zip(axes, _LEAKAGE.items(), strict=True):
        for panel, (case, title) in zip(row, titles.items(), strict=True):
            _curves(panel, results[case], itemgetter(field), f"{label}, bits a step")
            if "entropy" in results[case]:
                panel.axhline(results[case]["entropy"], **_GREY, ls="--", label="entropy of counts")
            panel.set_ylim(bottom=0)
            panel.set_title(title, fontsize=10)


def _by_size(axes, cases):
    places = np.arange(len(cases))
    for panel, (field, label) in zip(axes, _LEAKAGE.items(), strict=True):
        for number, (name, (colour, _)) in enumerate(LOOKS.items()):
            bits = [curve(case, name, itemgetter(field))[1, 0] for case in cases]
            panel.bar(places + (number - 2) / 6, bits, 1 / 6, color=colour, label=name)
        entropies = [case["entropy"] for case in cases]
        panel.bar(places + 2 / 6, entropies, 1 / 6, color="#c5cfd4", label="entropy of counts")
        panel.set_xticks(places, [f"{c['people']} people\n{c['vectors']} vectors" for c in cases])
        panel.set_ylabel(f"{label}, bits a step")


def _attack(axes, case, field, label):
    _curves(axes, case, lambda point: point["attack"][field], label)
    axes.axhline(case["prior_alone"][field], **_GREY, ls="--", label="prior alone")
    axes.axhline(case["true_counts"][field], **_GREY, ls=":", label="true counts")
