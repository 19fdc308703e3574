from datetime import datetime

import numpy as np
import polars as pl
import pytest

from penchant.errors import InputError
from penchant.io.grid import read_grid, write_grid


def filled(path, name="out.csv", **options):
    grid = read_grid(path, **options)
    fills = np.full(grid.values.shape, np.nan)
    fills[:, : len(grid.numeric)] = 2.5
    write_grid(grid, fills, path.with_name(name))
    return path.with_name(name)


@pytest.mark.parametrize(
    "text",
    [
        ",Kim,Lee,Kim\nAlien,_,2.50,4\n'=Up,-1,_,3\n",
        "\ufeffid;Ort;a;b\r\n007;Köln;1,5;_\r\n8;;_;-3,0\r\n",
        "1\t_\t3\n_\t_\t_\n4\t5\t_\n",
        'Id,Q1,Q2\nResponse,How good?,How fast?\n"{""a"":1}","{""a"":2}","{""a"":3}"\n'
        "R1,_,5\nR2,4,_\nR3,1,2\n",
        "height,mass\ncm,kg\n170,_\n_,60\n180,80\n",
        "Country,2019,2020,2021\nPeru,1,_,3\nChad,_,2,4\n",
    ],
)
def test_only_the_blanks_change(text, saved):
    expected = text.replace("_", "2,5" if ";" in text else "2.5")
    assert filled(saved(text.replace("_", ""))).read_bytes().decode() == expected


def test_a_unit_beside_each_number_is_written_with_the_fills(saved):
    text = "mass,cost,term\n3 kg,$1,1 yr\n_ kg,$4,2 yr\n4 kg,$_,\n5.5 kg,$2,1 yr\n"
    path = saved(text.replace("_ kg", "").replace("$_", ""))
    assert filled(path).read_text() == text.replace("_", "2.5")


def test_a_closing_code_fence_is_no_row(saved):
    assert len(read_grid(saved("```csv\nname,a,b\nann,1,2\nbob,,3\n```\n")).values) == 2


def test_labels_and_text_are_not_values(saved):
    grid = read_grid(
        saved("Respondent,age,town,group_id,q\n1,30,Oslo,5,n/a\n2,,,,-9\n,,,,\n"), blank=-9
    )
    assert grid.numeric == [1, 4]
    np.testing.assert_array_equal(grid.values, [[30, np.nan], [np.nan, np.nan]])


def test_years_in_the_first_row_are_names(saved):
    grid = read_grid(saved("Land,2019,2020\nPeru,1,\nChad,,2\n"))
    assert (grid.header, grid.values.shape) == (["Land", "2019", "2020"], (2, 2))


def test_a_row_of_totals_is_an_error(saved):
    with pytest.raises(InputError, match=r"line 4.*totals"):
        read_grid(saved("name,a,b\nann,1,2\nbob,,3\nTotal,1,5\n"))


def test_a_stray_word_is_an_error(saved):
    with pytest.raises(InputError, match=r"line 4, column 'b': 'two'"):
        read_grid(saved("a,b\n1,2\n,3\n1,two\n"))


def test_a_workbook_keeps_its_types(workbook):
    day = datetime(2025, 1, 4)
    path = workbook(
        [["id", "day", "a", "b"], ["007", day, 1.23456789012e-5, None], ["x", day, None, 3]]
    )
    found = pl.read_excel(filled(path, "out.xlsx")).rows()
    assert found == [("007", day.date(), 1.23456789012e-5, 2.5), ("x", day.date(), 2.5, 3)]


def test_parquet_keeps_the_types_of_full_columns(tmp_path):
    pl.DataFrame({"a": [1, 2], "b": [None, 3], "c": [True, None]}).write_parquet(tmp_path / "in")
    found = pl.read_parquet(filled(tmp_path / "in", "out.parquet"))
    assert found.rows() == [(1, 2.5, True), (2, 3, None)]
    assert found.dtypes == [pl.Int64, pl.Float64, pl.Boolean]
