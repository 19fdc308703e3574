import numpy as np
import polars as pl
import pytest

import penchant
from penchant.completion.tables import complete_file


def regression(rows, columns=2, seed=0):
    """y = x + noise, with x blank more often where y is high. Other columns are noisy x."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    truth = np.column_stack([x, x[:, None] + rng.normal(size=(rows, columns - 1))])
    table = truth.copy()
    table[rng.random(rows) < np.where(truth[:, 1] > 0, 0.6, 0.2), 0] = np.nan
    return truth, table


@pytest.mark.parametrize("shape", [(3000, 2), (600, 70)])
def test_draws_keep_the_slope_and_the_spread(shape):
    truth, table = regression(*shape)
    draws = penchant.complete(table, draws=3)
    slope = np.mean([np.polyfit(it[:, 0], it[:, 1], 1)[0] for it in draws])
    assert slope == pytest.approx(np.polyfit(truth[:, 0], truth[:, 1], 1)[0], abs=0.04)
    assert np.std(draws, axis=1).mean(axis=0)[0] == pytest.approx(truth[:, 0].std(), abs=0.04)
    assert np.array_equal(draws[0] == draws[1], ~np.isnan(table))


def test_draws_carry_the_uncertainty_of_the_parameters():
    table = np.random.default_rng(0).normal(size=(1000, 2))
    table[50:, 0] = np.nan
    means = np.mean(penchant.complete(table, draws=40), axis=1)[:, 0]
    assert means.std() == pytest.approx(np.nanstd(table[:, 0]) / 50**0.5, rel=0.35)


def test_draws_are_in_each_columns_own_values():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    truth = pl.DataFrame(
        {
            "answer": np.clip(np.round(2 * x + 6), 2, 10) / 2,
            "age": np.round(40 + 8 * (x + rng.normal(size=500))),
            "side": np.where(x + rng.normal(size=500) > 1, "high", "low"),
        }
    )
    table = truth.select(it.scatter(rng.choice(500, 150), None) for it in truth.clone())
    for drawn in penchant.complete(table, draws=2, categories=True):
        assert set(drawn["answer"]) == set(truth["answer"])
        assert (drawn["age"] % 1 == 0).all()
        assert drawn["side"].null_count() == 0
        assert (drawn["side"] == "high").mean() == pytest.approx(0.24, abs=0.06)
    assert penchant.complete(table, draws=1)[0]["side"].equals(table["side"])


def test_draws_follow_the_seed_and_not_the_threads():
    table = regression(2500, 3)[1]
    one, many = (penchant.complete(table, draws=2, threads=count) for count in (1, 3))
    assert np.array_equal(one, many)
    assert not np.array_equal(one, penchant.complete(table, draws=2, seed=1))


@pytest.mark.parametrize("seed", range(12))
def test_tiny_mixed_tables_are_drawn(seed):
    rng = np.random.default_rng(seed)
    cells = rng.integers(1, 2 + seed % 4, (rng.integers(3, 9), 3)).astype(float)
    cells[1:][rng.random(cells[1:].shape) < 0.4] = np.nan
    table = pl.DataFrame(cells, ["a", "b", "c"], orient="row").fill_nan(None)
    table = table.with_columns(pl.col("c").cast(pl.String).cast(pl.Categorical))
    for drawn in penchant.complete(table, draws=2, categories=True):
        assert sum(drawn.null_count().row(0)) == 0
        assert all(set(drawn[name]) <= set(table[name]) for name in table.columns)


def test_a_files_draws_are_numbered(tmp_path):
    pl.DataFrame(regression(100)[1]).fill_nan(None).write_csv(source := tmp_path / "in.csv")
    report = complete_file(source, tmp_path / "out.csv", draws=2)
    assert report[-1].startswith("Wrote 2 draws")
    for number, drawn in enumerate(penchant.complete(source, draws=2), 1):
        written = pl.read_csv(tmp_path / f"out-{number}.csv")
        assert written.to_numpy() == pytest.approx(drawn.to_numpy(), abs=1e-4)
