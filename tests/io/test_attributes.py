import numpy as np
import polars as pl
import pytest

from penchant.data.features import NumberColumn
from penchant.errors import InputError
from penchant.io.attributes import read_attributes

FILMS = """movieId,title,genres,budget,released,studio
4,Dune (2021),Drama|Space,,2021-10-22,a
1,Alien (1979),Space|Horror,11,1979-05-25,b
3,,drama,60,1995-12-15,c
2,Up in Space (2009),,175,2009-05-29,d
"""
GENRES = ["Action", "Comedy", "Drama", "Horror", "Film Noir"]


def contents(data, side="item", like=None, **options):
    """Each column's numbers, or each row's labels, by the column's name."""
    found = {}
    for column in read_attributes(data, side, like, **options).features.columns:
        if isinstance(column, NumberColumn):
            found[column.name] = [None if np.isnan(it) else it for it in column.values]
        else:
            rows = np.split(column.labels[column.cells.indices], column.cells.indptr[1:-1])
            found[column.name] = [row.tolist() for row in rows]
    return found


def test_numbers_dates_tags_and_titles(saved):
    films, found = read_attributes(saved(FILMS), "item"), contents(saved(FILMS))
    assert films.ids.ids.tolist() == [1, 2, 3, 4]
    assert films.titles.tolist() == ["Alien (1979)", "Up in Space (2009)", None, "Dune (2021)"]
    assert found["genres"] == [["Horror", "Space"], [], ["Drama"], ["Drama", "Space"]]
    assert found["budget"] == [11, 175, 60, None]
    assert np.argsort(found["released"]).tolist() == [0, 2, 1, 3]
    assert found["year"] == [1979, 2009, None, 2021]
    assert found["title"] == [["alien"], ["in", "space", "up"], [], ["dune"]]
    assert "'genres' (3 tags)" in films.report[-1]


def test_the_form_of_the_table_does_not_matter(saved):
    path = saved(FILMS)
    frame = pl.read_csv(path, try_parse_dates=True).with_columns(pl.col("genres").str.split("|"))
    printed = frame.to_pandas().assign(genres=frame["genres"].to_list()).to_csv()
    for data in (
        frame.reverse(),
        frame.explode("genres", empty_as_null=True),
        saved((FILMS + FILMS.splitlines()[1]).replace(",", ";"), "b.csv"),
        saved(printed, "c.csv"),
        saved(FILMS.replace("Up in", "Up\u00a0in") + "-,,,,,\n", "d.csv"),
    ):
        assert contents(data) == contents(path)


@pytest.mark.parametrize("mark", [", ", ",", ";", " | "])
@pytest.mark.parametrize("name", ["genre", "mood"])
def test_tags_are_split_at_commas_and_semicolons(mark, name):
    rng = np.random.default_rng(0)
    tags = [sorted(rng.choice(GENRES, 1 + at % 3, replace=False).tolist()) for at in range(30)]
    assert contents({"item": range(30), name: list(map(mark.join, tags))})[name] == tags


def test_a_comma_within_a_name_is_kept():
    makers = ["Acme, Inc.", "Bolt, Inc.", "Cog", "Dyne, Ltd."] * 3
    assert contents({"item": range(12), "maker": makers})["maker"] == [[it] for it in makers]


def test_with_no_header_the_title_is_the_column_of_distinct_text(saved):
    path = saved("1,1991,Red Orbit\n2,1992,Pale Crypt\n3,1993,Blue Harbour\n4,1993,Slow Train\n")
    assert read_attributes(path, "item").titles[1] == "Pale Crypt"
    assert contents(path)["column 2"] == [1991, 1992, 1993, 1993]


def test_a_description_gives_the_titles_unless_there_is_a_name():
    table = {"sku": ["a", "b"], "Description": ["Red <b>mug</b>", "Blue mug, blue lid"]}
    assert read_attributes(table, "item").titles.tolist() == table["Description"]
    named = read_attributes(table | {"name": ["Rosso", "Azure"]}, "item")
    assert named.titles.tolist() == ["Rosso", "Azure"]
    assert read_attributes(table, "item", named.features).titles is None
    assert contents(table)["Description"] == [["mug", "red"], ["blue", "lid", "mug"]]


def test_running_text_is_read_as_words():
    blurbs = [f"A story of {it} and, later, of {it}s" for it in ("cat", "dog", "owl")]
    assert "owls" in contents({"item": range(3), "blurb": blurbs})["blurb"][2]


def test_words_among_numbers_make_categories_unless_they_are_named_as_blanks(saved):
    codes = [*map(str, range(71950, 71959)), "T8H1N"]
    path = saved("".join(f"{at}|{20 + at}|nurse|{code}\n" for at, code in enumerate(codes)))
    assert contents(path, "user")["column 4"] == [[code] for code in codes]
    assert "'T8H1N' in line 10" in read_attributes(path, "user").report[-1]
    assert contents(path, "user", blank="T8H1N")["column 4"][-2:] == [71958, None]


def test_a_few_new_rows_are_read_as_the_earlier_table_was():
    moods = ["calm, dark", "dark, odd", "odd, calm", "odd"]
    table = {"item": range(4), "size": ["S", "M", "38", "L"], "mood": moods, "price": range(4)}
    like = read_attributes(table, "item").features
    new = {"item": [9], "size": [40], "mood": ["calm, new"]}
    assert contents(new, like=like) == {"size": [["40"]], "mood": [["calm", "new"]]}
    with pytest.raises(InputError, match="'cheap' is not a finite number"):
        contents({"item": [9], "price": ["cheap"]}, like=like)


@pytest.mark.parametrize(("row", "name"), [("1,Aliens", "title"), ("1,,,12", "budget")])
def test_the_rows_of_one_id_may_differ_only_in_their_tags(saved, row, name):
    with pytest.raises(InputError, match=rf"line 6, column '{name}'.*line 3"):
        read_attributes(saved(f"{FILMS}{row}\n"), "item")
