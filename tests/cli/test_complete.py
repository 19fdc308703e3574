from pathlib import Path

import polars as pl


def test_categories_are_filled_on_request_and_draws_get_a_file_each(cli):
    rows = "cat,4\ndog,30\ncat,5\ndog,28\n" * 10
    Path("pets.csv").write_text(f"kind,kg\n{rows}dog,\n,4\n")
    assert "--categories" in cli("complete pets.csv").err
    assert cli("complete pets.csv --categories").out.endswith("\ncat,4\n")
    assert "Give -o" in cli("complete pets.csv --draws 2").err
    assert cli("complete pets.csv --draws 2 -o draw.csv").status == 0
    for name in "draw-1.csv", "draw-2.csv":
        assert pl.read_csv(name)["kg"][-2] in (28, 30)
