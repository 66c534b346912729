"""Draw the pictures of docs/guides/strategies.md: python examples/iris_pictures.py docs/images"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

import polytomy as pt

NAMES = ["setosa", "versicolor", "virginica"]
COLOURS = np.array([to_rgb(colour) for colour in ("#0072b2", "#e69f00", "#009e73")])
MARKERS = "os^"
WHOLE, ZOOM = (1.8, 5.6, -0.1, 2.7), (4.2, 5.4, 1.25, 1.85)
IN_THE_CYCLE = np.array([[4.85, 1.58]])
PIXELS = 500

iris = load_iris()
X, _, y, _ = train_test_split(
    iris.data[:, [1, 3]], iris.target, test_size=0.3, random_state=0, stratify=iris.target
)
softmax = pt.SoftmaxClassifier().fit(X, y)
ovr = pt.OvRClassifier().fit(X, y)
ovo = pt.OvOClassifier().fit(X, y)


def panels(*titles):
    figure = Figure(figsize=(10, 3.5 if len(titles) == 3 else 4), layout="constrained")
    axes = figure.subplots(1, len(titles))
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title, fontsize=11)
    return figure, axes


def frame(ax, box=WHOLE):
    ax.set(xlim=box[:2], ylim=box[2:], xlabel="sepal width, cm", ylabel="petal width, cm")


def shade(ax, colour_of, box=WHOLE, strength=0.25):
    """Colour each point of the plane by ``colour_of(points)``."""
    mesh = np.meshgrid(np.linspace(*box[:2], PIXELS), np.linspace(*box[2:], PIXELS))
    colours = colour_of(np.column_stack([side.ravel() for side in mesh]))
    image = 1 - strength * (1 - colours.reshape(PIXELS, PIXELS, 3))
    ax.imshow(image, origin="lower", extent=box, aspect="auto")
    frame(ax, box)


def flowers(ax, classes=range(3), colour=None):
    for k in classes:
        ax.scatter(
            *X[y == k].T, s=14, color=colour or COLOURS[k], marker=MARKERS[k], label=NAMES[k]
        )


def boundary(ax, model, index):
    """The line on which one binary model gives a probability of a half."""
    (a, b), c, ends = model.coef_[index], model.intercept_[index], np.array(WHOLE[:2])
    ax.plot(ends, -(a * ends + c) / b, color="black", linewidth=1)


def regions():
    figure, axes = panels("Softmax", "One-vs-rest", "One-vs-one")
    for ax, model in zip(axes, (softmax, ovr, ovo), strict=True):
        shade(ax, lambda points, model=model: COLOURS[model.predict(points)])
        flowers(ax)
    axes[0].legend(loc="upper right", fontsize=9)
    return figure


def against_the_rest():
    figure, axes = panels(*(f"{name} against the rest" for name in NAMES))
    for k, ax in enumerate(axes):
        shade(ax, lambda p, k=k: np.where(ovr.decision_function(p)[:, [k]] > 0, COLOURS[k], 1))
        flowers(ax, {0, 1, 2} - {k}, "darkgrey")
        flowers(ax, [k])
        boundary(ax, ovr, k)
    return figure


def pairs():
    figure, axes = panels(*(f"{NAMES[a]} against {NAMES[b]}" for a, b in ovo.pairs_))
    for i, (ax, pair) in enumerate(zip(axes, ovo.pairs_, strict=True)):
        shade(ax, lambda p, i=i, pair=pair: COLOURS[pair[1 * (ovo.pair_scores(p)[:, i] > 0)]])
        flowers(ax, pair)
        boundary(ax, ovo, i)
    return figure


def votes():
    def winner_or_red(points):
        counts = ovo.votes(points)
        return np.where(counts.max(1, keepdims=True) == 2, COLOURS[counts.argmax(1)], (1, 0, 0))

    figure, axes = panels("Votes for setosa, versicolor, virginica", "The cycle, enlarged")
    labelled = (
        [(4.4, 0.6), (2.15, 0.62), (2.6, 1.35), (3.4, 2.2)],
        [(4.9, 1.36), (4.38, 1.56), (4.6, 1.76), (5.22, 1.72), (4.99, 1.603)],
    )
    for ax, box, places in zip(axes, (WHOLE, ZOOM), labelled, strict=True):
        shade(ax, winner_or_red, box)
        for i in range(3):
            boundary(ax, ovo, i)
        for place, counts in zip(places, ovo.votes(np.array(places)), strict=True):
            ax.text(*place, ", ".join(map(str, counts)), ha="center", va="center")
    axes[1].plot(*IN_THE_CYCLE.T, "k*", markersize=10)
    return figure


def coupling():
    figure, (graph, bars, plane) = panels(
        "The pairs at the star", "Coupled probabilities at the star", "Coupling fills the cycle"
    )
    r = ovo.pair_proba(IN_THE_CYCLE)[0]
    corners = np.array([[0, 1], [-0.95, -0.6], [0.95, -0.6]])
    for name, colour, corner in zip(NAMES, COLOURS, corners, strict=True):
        box = {"boxstyle": "round", "facecolor": 1 - 0.25 * (1 - colour), "edgecolor": colour}
        graph.text(*corner, name, ha="center", va="center", bbox=box)
    for winner, loser in np.argwhere(r > 0.5):
        start, end = corners[winner], corners[loser]
        arrow = {"arrowstyle": "-|>", "color": "black", "shrinkA": 33, "shrinkB": 33}
        graph.annotate("", end, start, arrowprops=arrow)
        graph.text(*(start + end) * 0.72, f"{r[winner, loser]:.3f}", ha="center", va="center")
    graph.set(xlim=(-1.5, 1.5), ylim=(-1.2, 1.3))
    graph.set_axis_off()

    bars.bar_label(bars.bar(NAMES, ovo.predict_proba(IN_THE_CYCLE)[0], color=COLOURS), fmt="%.3f")
    bars.set(ylim=(0, 0.45), ylabel="probability")

    shade(plane, lambda points: COLOURS[ovo.predict(points)], ZOOM)
    for i in range(3):
        boundary(plane, ovo, i)
    plane.plot(*IN_THE_CYCLE.T, "k*", markersize=10)
    return figure


def main(folder):
    for draw in (regions, against_the_rest, pairs, votes, coupling):
        path = Path(folder) / f"iris-{draw.__name__.replace('_', '-')}.png"
        draw().savefig(path, dpi=100)
        Image.open(path).convert("RGB").quantize().save(path)  # a palette makes the file smaller


if __name__ == "__main__":
    main(*sys.argv[1:])
