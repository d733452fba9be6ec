import itertools
import math
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from replay import check_neighbours
from scipy import linalg, stats
from sklearn.cross_decomposition import CCA
from statsmodels.multivariate.cancorr import CanCorr

import crowdveil
from crowdveil import InputError

BOUNDS = {"bounds_x": (-1, 1), "bounds_y": (-1, 1)}

pytestmark = pytest.mark.usefixtures("seeded")


def views(columns=500, rows=(5, 4), shared=2, blur=0.5, seed=0):
    rng = np.random.default_rng(seed)
    common = rng.normal(size=(shared, columns))
    return [
        np.tanh(rng.normal(size=(size, shared)) @ common + blur * rng.normal(size=(size, columns)))
        for size in rows
    ]


@pytest.mark.parametrize("seed", range(3))
def test_exact_cca_agrees_with_statsmodels(seed):
    x, y = views(seed=seed)
    x = x * np.geomspace(1e-4, 1e4, 5)[:, None] + 7
    pairs, oracle = crowdveil.cca(x, y, components=4), CanCorr(y.T, x.T)
    assert pairs.correlations == pytest.approx(oracle.cancorr, abs=1e-8)
    for ours, theirs in ((pairs.u, oracle.x_cancoef), (pairs.v, oracle.y_cancoef)):
        assert np.abs(ours / math.sqrt(500)) == pytest.approx(np.abs(theirs[:, :4]), rel=1e-7)


def test_the_heatmap_is_the_product_of_scikit_learns_variates():
    x, y = views()
    first, second = CCA(2, tol=1e-28, max_iter=5000).fit_transform(x.T, y.T)
    expected = (stats.zscore(first) * stats.zscore(second)).sum(axis=1)
    scores = crowdveil.cca(x, y, components=2).heatmap(x, y).scores
    assert scores == pytest.approx(expected, abs=1e-8)


def test_a_ridge_solves_the_posters_eigenproblem_with_paired_signs():
    x, y = views()
    joined = np.cov(np.vstack([x, y]), bias=True)
    xx, xy, yy = joined[:5, :5], joined[:5, 5:], joined[5:, 5:]
    xx, yy = (part + 0.3 * np.diag(part).mean() * np.eye(len(part)) for part in (xx, yy))
    squares, vectors = linalg.eigh(xy @ np.linalg.solve(yy, xy.T), xx)
    pairs = crowdveil.cca(x, y, components=3, ridge=0.3)
    assert pairs.correlations**2 == pytest.approx(squares[:1:-1], abs=1e-10)
    assert np.abs(pairs.u) == pytest.approx(np.abs(vectors[:, :1:-1]), abs=1e-8)
    assert pairs.u.T @ xy @ pairs.v == pytest.approx(np.diag(pairs.correlations), abs=1e-10)


def test_a_singular_matrix_gives_what_its_independent_rows_give(caplog):
    x, y = views(rows=(2, 4))
    padded = np.vstack([x, x.sum(axis=0), np.full(500, 0.1)])
    pairs, plain = crowdveil.cca(padded, y, components=4), crowdveil.cca(x, y, components=2)
    assert pairs.rank == 2
    assert pairs.correlations == pytest.approx([*plain.correlations, 0, 0])
    assert pairs.heatmap(padded, y).scores == pytest.approx(plain.heatmap(x, y).scores)
    assert "Only 2 of 4 components" in caplog.text


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.full((3, 500), 0.1), {}, "x is constant"),
        (np.zeros((3, 0)), {}, "0 columns"),
        (np.zeros((500, 3)), {}, "transpose"),
        (np.full((3, 500), np.nan), {}, "NaN"),
        ([["a"]], {}, "matrix of numbers"),
        (np.zeros((2001, 1)), {}, "2,000 rows"),
        (views()[0], {"components": 5}, "from 1 to 4"),
        (views()[0], {"ridge": -1}, "ridge"),
    ],
)
def test_refusals_name_the_cause(x, options, message):
    with pytest.raises(InputError, match=message):
        crowdveil.cca(x, views()[1], **options)


@pytest.mark.parametrize("bounds", [None, (1, 1), (2, 1), (0, math.inf), (0, [1, 2]), (0, 1, 2)])
def test_bounds_are_checked(bounds):
    with pytest.raises(InputError, match="bounds_x"):
        crowdveil.dp_cca(*views(), bounds_x=bounds, bounds_y=(-1, 1), epsilon=1)


def test_with_little_noise_dp_cca_is_cca_in_the_datas_own_units():
    x, y = views(2000)
    x = 30 + x * np.arange(1, 6)[:, None]
    bounds = {"bounds_x": (20, 30 + np.arange(1, 6)), "bounds_y": (-1, 3)}
    noisy = crowdveil.dp_cca(x, y, **bounds, epsilon=1e9, delta=0, components=2)
    exact = crowdveil.cca(x, y, components=2)
    assert noisy.correlations == pytest.approx(exact.correlations, abs=1e-3)
    assert noisy.heatmap(x, y).scores == pytest.approx(exact.heatmap(x, y).scores, abs=0.05)


def test_the_ridge_keeps_the_heatmap_useful_under_noise():
    x, y = views(20_000, rows=(12, 12), shared=1, blur=0.2)
    exact = crowdveil.cca(x, y).heatmap(x, y).scores
    noisy = crowdveil.dp_cca(x, y, **BOUNDS, epsilon=1).heatmap(x, y).scores
    assert stats.spearmanr(noisy, exact).statistic > 0.9


@pytest.mark.parametrize("columns", [0, 1, 50])
@pytest.mark.parametrize("epsilon", [1e-4, 1, 1e9])
def test_constant_or_empty_matrices_are_never_refused_or_nan(columns, epsilon):
    same = np.ones((3, columns))
    pairs = crowdveil.dp_cca(same, same, **BOUNDS, epsilon=epsilon, delta=0, components=3)
    assert np.isfinite([pairs.u, pairs.v]).all()
    assert ((pairs.correlations >= 0) & (pairs.correlations <= 1)).all()


def test_the_heatmap_gives_a_column_away_and_says_so(caplog):
    x, y = views(100)
    told_apart = 0
    for _ in range(20):
        pairs = crowdveil.dp_cca(x, y, **BOUNDS, epsilon=0.1, delta=0)
        changed = x.copy()
        changed[:, 1], y[:, 1] = x[:, 0], y[:, 0]
        same, other = pairs.heatmap(changed, y), pairs.heatmap(x, y)
        told_apart += np.isclose(*same.scores[:2], atol=0) > np.isclose(*other.scores[:2], atol=0)
    assert told_apart == 20
    assert same.confidential
    assert "confidential" in repr(same)
    assert "no ε covers it" in caplog.text
    assert "one column" in repr(pairs)
    assert "does not cover a heatmap" in pairs.guarantee


def publish(matrix, _, output, **options):
    pairs = crowdveil.dp_cca(matrix[:2], matrix[2:], **BOUNDS, **options)
    # The heatmap of fixed columns shows the means too.
    scores = pairs.heatmap(np.eye(2, 3), np.ones((1, 3))).scores
    parts = (pairs.u, pairs.v, pairs.correlations, scores)
    Path(output, "pairs").write_bytes(b"".join(part.tobytes() for part in parts))
    return SimpleNamespace(manifest={"privacy": options}, printed=repr(pairs))


@pytest.mark.parametrize("delta", [0, 1e-6])
def test_only_noise_separates_matrices_that_differ_by_a_column(delta):
    rest = np.vstack(views(30, rows=(2, 1)))
    corners = [np.c_[rest, corner] for corner in itertools.product([-50, 0.3, 1], repeat=3)]
    reached = 0
    for first, second in itertools.product([rest, corners[0], corners[-1]], corners):
        ((made, _, squared),) = check_neighbours(
            first, second, None, command=publish, epsilon=1, delta=delta
        )
        reached = max(reached, squared / made.sensitivity.l2_squared)
    assert reached > 0.85


@pytest.mark.parametrize(("factor", "warned"), [(0, True), (0.01, True), (1, False)])
def test_noise_that_drowns_one_matrix_is_warned_of(factor, warned, caplog):
    x = np.random.default_rng(0).uniform(-1, 1, (3, 20_000))
    crowdveil.dp_cca(x, factor * x, **BOUNDS, epsilon=1)
    assert ("noise is as large" in caplog.text) == warned
