import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import penchant
from penchant.completion import imputer
from penchant.completion.tables import complete_file
from penchant.errors import InputError, OutputError, PenchantWarning, SettingError

NAN = np.nan
SURVEY = (
    "name;age;pay;score\r\nann;31;2500,50;4\r\n=bob;;3100;5\r\ncy;45;n/a;\r\n007;52;4100,0;1\r\n"
)


def planted(rows=300, columns=8, noise=0.3, seed=0):
    """A table of rank 2, the same with blanks, and where those are."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(rows, 2)) @ rng.normal(size=(2, columns))
    truth = truth / truth.std(axis=0) + rng.normal(size=truth.shape) * noise
    hidden = rng.random(truth.shape) < 0.15
    return truth, np.where(hidden, NAN, truth), hidden


def error(filled, truth, hidden):
    return np.sqrt(np.mean(((filled - truth) / truth.std(axis=0))[hidden] ** 2))


@pytest.mark.parametrize("shape", [(300, 8), (40, 50), (200, 90)])
def test_fills_come_near_the_noise_and_nothing_else_changes(shape):
    truth, table, hidden = planted(*shape)
    given = table.copy()
    filled = penchant.complete(table)
    assert error(filled, truth, hidden) < 0.42
    assert np.array_equal(filled[~hidden], truth[~hidden])
    assert np.array_equal(table, given, equal_nan=True)


def test_every_rating_solver_fills(rating_solver):
    truth, table, hidden = planted(columns=20)
    assert error(penchant.complete(table, solver=rating_solver), truth, hidden) < 0.55


def test_exact_and_curved_relations_are_learned():
    x, y = np.random.default_rng(0).uniform(-2, 2, (2, 500))
    truth = np.column_stack([x, y, x + y, x * y])
    hidden = np.zeros(truth.shape, bool)
    hidden[:50, 2] = hidden[50:100, 3] = True
    filled = penchant.complete(np.where(hidden, NAN, truth))
    assert error(filled[:, 2], truth[:, 2], hidden[:, 2]) < 0.05
    assert error(filled[:, 3], truth[:, 3], hidden[:, 3]) < 0.25


def test_a_product_of_skewed_columns_is_learned():
    factors = np.random.default_rng(0).lognormal(0, 0.4, (300, 6))
    truth = np.column_stack([factors, factors.prod(axis=1) ** 0.5])
    hidden = np.zeros(truth.shape, bool)
    hidden[:60, -1] = True
    assert error(penchant.complete(np.where(hidden, NAN, truth)), truth, hidden) < 0.12


def test_a_short_table_of_yes_and_no_is_filled_with_chances():
    truth, _, hidden = planted(rows=22, columns=30)
    truth = (truth > 0.3) * 1.0
    fills = penchant.complete(np.where(hidden, NAN, truth))[hidden]
    assert np.all((fills >= 0) & (fills <= 1))
    assert np.mean((fills > 0.5) == truth[hidden]) > 0.75


def test_units_and_threads_do_not_matter():
    _, table, _ = planted()
    scale = np.array([1e-200, 1e-6, 1, 20, 1e6, 1e200, 1, 1])
    shift = np.array([0, 0, 0, 0, 0, 0, 1e9, -1e4])
    plain = penchant.complete(table, threads=1)
    assert (penchant.complete(table * scale + shift) - shift) / scale == pytest.approx(
        plain, abs=0.05
    )
    assert np.array_equal(penchant.complete(table, threads=3), plain)


def test_a_long_table_is_learned_from_a_sample_that_keeps_rare_columns(monkeypatch):
    truth, table, hidden = planted(rows=3000)
    table[150:, 0], hidden[150:, 0] = NAN, True
    monkeypatch.setattr(imputer, "_ENOUGH_VALUES", 200)
    monkeypatch.setattr(imputer, "_BATCH_CELLS", 100_000)
    assert error(penchant.complete(table), truth, hidden) < 0.45


@pytest.mark.parametrize("shape", [(200, 8), (30, 20), (200, 70)])
def test_a_nearly_empty_rows_fills_do_not_swing_with_the_seed(shape):
    truth, table, _ = planted(*shape)
    table[0, 1:], table[0, 0], table[1] = NAN, 1, NAN
    fills = np.array([penchant.complete(table, seed=seed)[:2] for seed in range(3)])
    assert np.ptp(fills, axis=0).max() < 0.2
    assert fills[0, 1] == pytest.approx(truth.mean(axis=0), abs=0.25)


def test_a_value_far_off_its_scale_is_kept_and_reported_but_not_learned_from(tmp_path):
    table = planted()[1]
    table[:, 2] = np.round(40_000 * np.exp(table[:, 2] / 2))
    table[7, 2] = NAN
    expected = penchant.complete(table, level=0.9)
    table[7, 2] = 999_999_999
    with pytest.warns(PenchantWarning, match="999999999 in row 7 .* column 2"):
        results = penchant.complete(table, level=0.9)
    for found, wanted in zip(results, expected, strict=True):
        wanted[7, 2] = table[7, 2]
        assert np.array_equal(found, wanted)
    pl.DataFrame(table).write_csv(tmp_path / "in.csv")
    assert "999999999" in str(complete_file(tmp_path / "in.csv", tmp_path / "out.csv"))
    assert penchant.complete(table, bounds={2: (0, 1e9)})[:, 2].mean() > 3e6


def test_points_that_may_group_thousands_are_asked_about(tmp_path):
    (source := tmp_path / "in.csv").write_text("who;age;pay\na;54;57.200\nb;37;69.200\nc;40;\n")
    with pytest.raises(InputError, match="decimal="):
        penchant.complete(source)
    assert penchant.complete(source, decimal=",")["pay"][0] == 57_200


def test_fills_keep_within_each_columns_bounds():
    _, table, hidden = planted()
    table[:, 0] = np.clip(np.round(3 + 3 * table[:, 0]), 1, 5)
    table[:, 1] = np.exp(2 * table[:, 1])
    table[:, 2] = np.where(hidden[:, 2], NAN, 7)
    for filled in penchant.complete(table, bounds={3: (-0.1, None)}, level=0.99):
        assert 1 <= filled[:, 0].min() <= filled[:, 0].max() <= 5
        assert filled[:, 1].min() >= 0
        assert np.all(filled[:, 2] == 7)
        assert filled[hidden[:, 3], 3].min() >= -0.1 > filled[:, 3].min()
    assert np.abs(penchant.complete(table, bounds=(-1, 1))[hidden]).max() == 1


def test_intervals_cover_each_column_and_widen_for_an_empty_row():
    truth, table, hidden = planted(rows=2500, noise=np.geomspace(0.05, 2, 8))
    table[0] = NAN
    filled, low, high = penchant.complete(table, level=0.8)
    inside = np.sum(hidden & (low <= truth) & (truth <= high), axis=0) / hidden.sum(axis=0)
    assert inside == pytest.approx(0.8, abs=0.07)
    assert np.all((low <= filled) & (filled <= high))
    assert np.array_equal(low == high, ~np.isnan(table))
    assert high[0, 0] - low[0, 0] > 2 * np.median((high - low)[hidden[:, 0], 0])
    assert filled[0] == pytest.approx(truth.mean(axis=0), abs=0.2)


def test_an_empty_column_is_filled_only_where_its_scale_is_known():
    table = planted()[1]
    table[:, 4] = NAN
    assert np.abs(penchant.complete(table + 50)[:, 4] - 50).max() < 3
    table[:, :3] *= 1000
    with pytest.warns(PenchantWarning, match="1 column with no value, such as 4"):
        filled = penchant.complete(table)
    assert np.isnan(filled).any(axis=0).tolist() == [at == 4 for at in range(8)]


@pytest.mark.parametrize("seed", range(25))
def test_tiny_tables_get_finite_fills_and_ordered_intervals(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 6, 2)
    table = rng.integers(1, rng.integers(2, 6), shape) * 10.0 ** rng.integers(
        0, 1 + seed % 4, shape[1]
    )
    table[1:][rng.random(table[1:].shape) < 0.5] = NAN
    filled, low, high = penchant.complete(table, level=0.9)
    assert np.isfinite(filled).all()
    assert np.all((low <= filled) & (filled <= high))


def test_zeros_without_a_blank_are_ambiguous():
    table = np.array([[5, 3, 0, 1], [4, 0, 0, 1], [1, 1, 0, 5], [1, 0, 0, 4], [0, 1, 5, 4]])
    with pytest.raises(InputError, match="blank=0"):
        penchant.complete(table)
    assert np.array_equal(penchant.complete(table, blank=NAN), table)
    filled = penchant.complete(table, blank=0)
    assert 1 <= filled.min() <= filled.max() <= 5
    assert penchant.complete([[0, 1], [2, None], [4, 5]])[0] == [0, 1]


def test_arrays_keep_their_type():
    table = planted(rows=30)[1].astype(np.float32)
    filled = penchant.complete(table)
    assert filled.dtype == np.float32
    assert np.array_equal(penchant.complete(np.nan_to_num(table, nan=-9.9), blank=-9.9), filled)
    masked = penchant.complete(np.ma.masked_invalid(table))
    assert np.array_equal(masked.compressed(), filled.ravel())


def test_pandas_keeps_labels_dtypes_and_other_columns():
    frame = pd.DataFrame(
        {
            "id": [7, NAN, 9, 12],
            "name": ["a", None, "c", "d"],
            "small": np.array([0.1, NAN, 0.3, 0.4], np.float32),
            "whole": 2**62 + np.array([1, 3, 5, 7]) * 1025,
            "nullable": pd.array([1, 2, None, 4], "Int64"),
            "loose": np.array([1.5, None, 2, 3], object),
            "flag": [True, None, False, True],
            "day": pd.to_datetime(["2020-01-01", None, "2020-01-03", "2020-01-04"]),
            "twin": [NAN, 1, 2, 3],
        },
        index=["x", "x", "y", "w"],
    ).rename(columns={"twin": "small"})
    given, filled = frame.copy(), penchant.complete(frame)
    pd.testing.assert_frame_equal(frame, given)
    pd.testing.assert_frame_equal(filled.iloc[:, [0, 1, 3, 6, 7]], frame.iloc[:, [0, 1, 3, 6, 7]])
    numbers = filled.iloc[:, [2, 4, 5, 8]]
    assert list(map(str, numbers.dtypes)) == ["float32", "Float64", "float64", "float64"]
    assert numbers.notna().all(axis=None)
    assert filled.columns.equals(frame.columns)


def test_polars_gives_the_same_fills_as_numpy():
    table = planted(rows=60, columns=3)[1]
    frame = pl.DataFrame({"name": ["x", None] * 30, "a": table[:, 0], "b": table[:, 1]})
    frame = frame.with_columns(c=pl.Series(table[:, 2]).fill_nan(None))
    filled = penchant.complete(frame)
    assert filled.schema == frame.schema
    assert filled["name"].equals(frame["name"])
    assert np.array_equal(filled.drop("name").to_numpy(), penchant.complete(table))
    assert penchant.complete(frame.lazy()).collect().equals(filled)


def test_a_file_is_written_as_it_was_with_its_intervals(tmp_path):
    (source := tmp_path / "in.csv").write_bytes(SURVEY.encode())
    report = complete_file(source, tmp_path / "out.csv", level=0.8, bounds={"score": (1, 5)})
    assert "Filled 3 cells." in report
    lines = (tmp_path / "out.csv").read_bytes().decode().split("\r\n")
    assert [lines[at] for at in (0, 1, 4)] == [SURVEY.split("\r\n")[at] for at in (0, 1, 4)]
    assert lines[2].startswith("'=bob;")
    low, middle, high = (
        penchant.complete(tmp_path / f"out{end}.csv")["age"][1] for end in ("-low", "", "-high")
    )
    assert low < middle < high
    frame = penchant.complete(source, bounds={"score": (1, 5)})
    assert frame["name"].to_list() == ["ann", "=bob", "cy", "007"]
    assert frame["age"][1] == pytest.approx(middle, abs=1e-3)


def test_a_workbook_comes_back_as_a_workbook(tmp_path):
    frame = pl.DataFrame({"name": ["a", "b", "c"], "x": [1.5, None, 3], "y": [None, 20.0, 30]})
    frame.write_excel(tmp_path / "in.xlsx")
    complete_file(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    written, expected = pl.read_excel(tmp_path / "out.xlsx"), penchant.complete(frame)
    assert written["name"].equals(frame["name"])
    assert written.drop("name").to_numpy() == pytest.approx(expected.drop("name").to_numpy())


def test_outputs_are_checked_before_any_is_written(tmp_path):
    (source := tmp_path / "in.csv").write_bytes(SURVEY.encode())
    for low in (source, tmp_path / "out.csv", tmp_path / "missing/low.csv"):
        with pytest.raises(OutputError):
            complete_file(source, tmp_path / "out.csv", low=low)
    with pytest.raises(SettingError, match="output file"):
        complete_file(source, io.StringIO(), level=0.9)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([[1, np.inf], [NAN, 2]], {}, "row 0 .* column 1 is inf"),
        ([[NAN, NAN]], {}, "Every cell"),
        (np.empty((0, 3)), {}, "no rows"),
        ([1, NAN], {}, "two dimensions"),
        (pl.DataFrame({"name": ["a", None]}), {}, "No column"),
        (3, {}, "type int"),
        ([[1, NAN]], {"bounds": {"age": (0, 1)}}, "names 'age'"),
        ([[1, NAN]], {"bounds": (5, 1)}, "above"),
        ([[1, NAN]], {"level": 90}, "level must be"),
        ([[1, NAN]], {"draws": 0}, "draws must be"),
        ([[1, NAN]], {"draws": 2, "level": 0.9}, "not for both"),
        ([[1, NAN]], {"categories": ["kind"]}, "True or False"),
        ([[1, NAN]], {"sheet": 2}, "only to a file"),
        ([[1, NAN]], {"solver": penchant.ImplicitALS()}, "predicts no values"),
    ],
)
def test_bad_input_is_named(table, options, message):
    with pytest.raises(penchant.PenchantError, match=message):
        penchant.complete(table, **options)
