"""Leakage against distortion for every solver that needs no extra, drawn as solvers.png."""

from benchmarks.figure import Figure
from benchmarks.instances import MODELS, STEPS
from crowdveil.leakage.finite.bounds import lower_bound
from crowdveil.leakage.finite.calibration import Target
from crowdveil.leakage.finite.parsing import parse_model
from crowdveil.leakage.finite.solvers import SOLVERS, Problem, score

PANELS = [
    ("C", "aggregate", "C: one person on a route", [0.2, 0.4, 0.8, 1.2]),
    ("F", "aggregate", "F: two unlike pairs", [0.25, 0.5, 1.0, 1.3]),
    ("F", "worst-user", "F: its worst-off person", [0.25, 0.5, 1.0, 1.3]),
]
STYLES = dict(
    zip(("dmlm", "eopdpr", "myopic", "greedy", "tilted", "gradient"), "xP^sDo", strict=True)
)
SHARE = 0.25  # of the usual training and measuring, to keep this to a few minutes


def curves(data):
    from matplotlib.figure import Figure as Drawing

    drawing = Drawing(figsize=(12, 4), layout="constrained")
    for axes, (name, objective, title, targets) in zip(drawing.subplots(1, 3), PANELS, strict=True):
        model = parse_model(MODELS[name])
        problems = [Problem(model, objective, Target(each, STEPS), 0, SHARE) for each in targets]
        for solver, marker in STYLES.items():
            scores = [score(SOLVERS[solver](each), each.rng(2), SHARE) for each in problems]
            bits = [each.of(objective).mean for each in scores]
            reached = [each.distortion.mean for each in scores]
            axes.plot(reached, bits, marker=marker, fillstyle="none", linewidth=1, label=solver)
            for target, figure in zip(targets, bits, strict=True):
                yield Figure(f"{name} {target} {objective}: bits a step by {solver}", figure)
        bounds = [
            lower_bound(model, objective, STEPS, p.target.distortion, p.guess) for p in problems
        ]
        axes.plot(targets, bounds, "k:", label="lower bound")
        axes.set(title=title, xlabel="Distortion", ylabel=f"Bits a step ({objective})", ylim=0)
        axes.spines[["top", "right"]].set_visible(False)
    drawing.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    drawing.savefig(data.work / "solvers.png", dpi=90)


ROWS = {"solver-curves": curves}
