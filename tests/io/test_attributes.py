import numpy as np
import polars as pl
import pytest

from penchant.errors import InputError
from penchant.io.attributes import MAX_FEATURES, read_attributes

FILMS = """movieId,title,genres,budget,released,studio
4,Dune (2021),Drama|Space,,2021-10-22,a
1,Alien (1979),Space|Horror,11,1979-05-25,b
3,,drama,60,1995-12-15,c
2,Up (2009),,175,2009-05-29,d
"""


def features(data, **options):
    found = read_attributes(data, "item", **options)
    return dict(zip(found.names, found.features.T, strict=True))


def test_numbers_dates_tags_and_titles(saved):
    films, found = read_attributes(saved(FILMS), "item"), features(saved(FILMS))
    assert films.ids.ids.tolist() == [1, 2, 3, 4]
    assert films.titles.tolist() == ["Alien (1979)", "Up (2009)", None, "Dune (2021)"]
    assert set(found) == {"genres=drama", "genres=space", "budget", "released", "year in the title"}
    assert found["genres=drama"].tolist() == [-0.5, -0.5, 0.5, 0.5]
    assert found["released"].argsort().tolist() == [0, 2, 1, 3]
    assert found["budget"][3] == pytest.approx(0, abs=1e-6)
    assert "'studio'" in films.report[-1]


def test_the_form_of_the_table_does_not_matter(saved):
    path = saved(FILMS)
    frame = pl.read_csv(path, try_parse_dates=True).with_columns(pl.col("genres").str.split("|"))
    expected = read_attributes(path, "item").features
    for data in (
        frame.reverse(),
        saved((FILMS + FILMS.splitlines()[1]).replace(",", ";"), "b.csv"),
    ):
        assert np.array_equal(read_attributes(data, "item").features, expected)


def test_an_outlier_does_not_flatten_the_other_values():
    ages = features({"id": range(200), "age": [*np.linspace(18, 70, 199), 1e12]})["age"]
    assert ages[:-1].std() > 0.7


def test_features_are_bounded_in_number():
    tags = [f"t{at % 300}|u{at % 7}" for at in range(3000)]
    found = features({"item": range(3000), "tags": tags})
    assert len(found) == MAX_FEATURES
    assert "tags=u6" in found


def test_a_repeated_id_must_agree_with_itself(saved):
    with pytest.raises(InputError, match=r"line 6, column 'title'.*line 3"):
        read_attributes(saved(FILMS + "1,Aliens\n"), "item")


def test_a_word_among_numbers_is_an_error():
    table = {"item": range(8), "age": [*map(str, range(7)), "old"]}
    with pytest.raises(InputError, match=r"row 8.*'old'"):
        features(table)
    assert list(features(table, blank="old")) == ["age"]
