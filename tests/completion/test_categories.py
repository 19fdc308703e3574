import numpy as np
import pandas as pd
import polars as pl
import pytest

import penchant
from penchant.completion.tables import complete_file
from penchant.sklearn import Imputer


def animals(rows=400, levels=3, seed=0):
    """The truth and a copy with blanks. Weight and length depend on the kind alone."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(levels, size=rows)
    means = rng.normal(size=(2, levels)) if levels > 3 else np.array([[-1, 1, 0], [0, 0, 2]])
    weight, length = means[:, kind] + 0.15 * rng.normal(size=(2, rows))
    truth = pd.DataFrame(
        {"name": [f"n{at}" for at in range(rows)], "kind": [f"k{at}" for at in kind]}
    ).assign(weight=weight, length=length, long=pd.array(length > 1, "boolean"))
    return truth, truth.mask(rng.random(truth.shape) < 0.15)


@pytest.mark.parametrize(("rows", "levels"), [(400, 3), (2000, 150)])
@pytest.mark.parametrize("solver", [None, penchant.Bayesian(epochs=40)])
def test_categories_inform_the_fills_and_stay_as_they_are(rows, levels, solver):
    truth, table = animals(rows, levels)
    filled = penchant.complete(table, solver=solver)
    cells = table["weight"].isna() & table["kind"].notna()
    assert (filled["weight"] - truth["weight"])[cells].std() < 0.35
    others = ["name", "kind", "long"]
    pd.testing.assert_frame_equal(filled[others], table[others])


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_categories_are_filled_in_their_own_type_but_names_are_not(dtype):
    truth, table = animals()
    kinds = table["kind"].astype(dtype).where(table["kind"].notna())  # pandas 2 spells NaN out
    table = table.assign(kind=kinds).set_axis(np.arange(len(table)) // 2)
    filled = penchant.complete(table, categories=True)
    assert filled.dtypes.equals(table.dtypes)
    assert filled["name"].equals(table["name"])
    for name in "kind", "long":
        assert np.mean((filled[name].to_numpy() == truth[name])[table[name].isna().values]) > 0.85


def test_a_category_with_many_levels_is_filled():
    truth, table = animals(2000, 40)
    filled = penchant.complete(table, categories=True)
    cells = table["kind"].isna() & table["weight"].notna() & table["length"].notna()
    assert np.mean((filled["kind"] == truth["kind"])[cells]) > 0.4


def test_frames_and_files_get_the_same_fills(tmp_path):
    table = animals()[1]
    expected = pl.from_pandas(penchant.complete(table, categories=True))
    frame = pl.from_pandas(table)
    for dtype in pl.String, pl.Categorical, pl.Enum(["k2", "k1", "k0"]):
        filled = penchant.complete(frame.cast({"kind": dtype}), categories=True)
        assert filled.equals(expected.cast({"kind": dtype}))
    frame.write_parquet(tmp_path / "in.parquet")
    assert penchant.complete(tmp_path / "in.parquet", categories=True).equals(expected)
    for null in "", "NA":
        frame.write_csv(tmp_path / "in.csv", null_value=null)
        complete_file(tmp_path / "in.csv", tmp_path / "out.csv", categories=True)
        written = pl.read_csv(tmp_path / "out.csv")
        assert written["kind", "long"].equals(expected["kind", "long"])


def test_the_report_tells_of_blank_categories_and_none_is_a_label(tmp_path):
    text = "pool,day,price\nNone,2024-01-01,1\nBig,2024-01-01,9\n,,9\nNone,2024-01-02,\nBig,,8\n"
    (source := tmp_path / "in.csv").write_text(text)
    report = str(complete_file(source, tmp_path / "out.csv"))
    assert "Categories: column 'pool'." in report
    assert "Left 1 blank in the categories" in report
    filled = penchant.complete(source, categories=True)
    assert filled["pool"].to_list() == ["None", "Big", "Big", "None", "Big"]
    assert filled["day"].null_count() == 2


def test_a_table_of_categories_alone():
    table = pl.DataFrame({"town": ["Oslo", "Rome"] * 20, "land": ["no", "it"] * 19 + [None] * 2})
    assert penchant.complete(table, categories=True)["land"].to_list() == ["no", "it"] * 20
    with pytest.raises(penchant.PenchantError, match="categories=True"):
        penchant.complete(table)


@pytest.mark.parametrize("categories", [False, True])
def test_the_imputer_fills_a_frame_as_complete_does(categories):
    table = animals()[1].astype({"kind": "category"})
    expected = penchant.complete(table, categories=categories)
    imputer = Imputer(categories=categories)
    for filled in imputer.fit_transform(table), imputer.fit_transform(pl.from_pandas(table)):
        filled = filled if isinstance(filled, pd.DataFrame) else filled.to_pandas()
        pd.testing.assert_frame_equal(
            filled.astype(expected.dtypes), expected, check_categorical=False
        )


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pl.from_pandas, pd.DataFrame.to_numpy])
def test_the_imputer_keeps_a_new_label_and_fills_with_those_it_knows(convert):
    table = animals()[1][["kind", "weight", "length"]]
    new = pd.DataFrame({"kind": ["other", None], "weight": [None, 1], "length": [2.0, 0]})
    filled = np.asarray(Imputer(categories=True).fit(convert(table)).transform(convert(new)))
    assert filled[:, 0].tolist() == ["other", "k1"]
    assert filled[0, 1] == pytest.approx(0, abs=0.3)
