import numpy as np
import pandas as pd
import pytest

from penchant.data.events import TICKS
from penchant.data.titles import Catalogue
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io.history import read_history

ITEMS = Vocabulary.encode([10, 20, 30, 40, 50, 1917])[0]
TITLES = ["Heat (1995)", "Heat (1972)", "Matrix, The (1999)", "Amélie (2001)", "1917 (2019)", "Up"]
CATALOGUE = Catalogue(ITEMS, np.array(TITLES, object))


def matched(data, kind="ratings", **options):
    """The items, and the merged value of each."""
    events = read_history(data, CATALOGUE, kind, **options).events(ITEMS, kind)
    return ITEMS.labels(events.pairs.indices), events.pairs.data.tolist() if events.valued else None


def steps(data):
    """Each event's item and step, oldest first; or None if there is no order."""
    events = read_history(data, CATALOGUE, "counts").events(ITEMS, "counts")
    if events.times is None:
        return None
    order = events.chronological()
    items, times = ITEMS.labels(events.cells.indices[order]), events.times[order] // TICKS
    return list(zip(items, times.tolist(), strict=True))


def test_a_list_is_in_order_and_keeps_its_repeats(saved):
    assert steps([30, 10, 30]) == steps(saved("30\n10\n30\n")) == [(30, 0), (10, 1), (30, 2)]
    assert steps([(30, 2), (10, 1)]) == steps([[30, 2], [10, 1]]) == [(30, 0), (10, 1)]
    assert steps({30: 2, 10: 1}) is steps({30, 10}) is None


@pytest.mark.parametrize(
    "data",
    [
        [{30, 10}, 20],
        [["The Matrix", "Heat (1995)"], 20],
        [[30, 10], [20]],
        [[(30, 2), (10, 1)], 20],
    ],
)
def test_a_basket_is_one_step(data):
    assert steps(data) == [(10, 0), (30, 0), (20, 1)]


def test_a_table_keeps_its_times(saved):
    path = saved("item,date\n10,1970-01-03\n30,1970-01-02\n10,1970-01-01\n")
    assert steps(path) == [(10, 0), (30, 86400), (10, 172800)]
    assert read_history(path, CATALOGUE).time_kind == "date"


def test_a_value_may_be_an_event_type():
    names = "view", "purchase"
    history = read_history([(30, "view"), (10, "purchase")], CATALOGUE, "counts", names)
    assert history.events(ITEMS, "counts", type_names=names).types.tolist() == [1, 0]
    with pytest.raises(InputError, match="event type 'view'"):
        history.events(ITEMS, "counts", type_names=["click"])


def test_a_count_of_zero_is_no_event():
    assert matched({10: 0, 30: 2}, "counts") == ([30], [2])


def test_a_history_means_the_same_under_another_vocabulary():
    later = Vocabulary.encode([5, 6, 30])[0]
    events = read_history({10: 1, 30: 2}, CATALOGUE).events(later, "ratings")
    assert (later.labels(events.cells.indices), events.cells.data.tolist()) == ([30], [2])


def test_a_year_off_by_one_matches_where_one_title_fits(saved):
    path = saved("Name,Year,Rating\nHeat,1996,5\nAmelie,2004,4\nThe Matirx,1999,3\n")
    assert matched(path) == ([10], [5])
    report = str(read_history(path, CATALOGUE).report)
    assert "'Amelie (2004)' (did you mean 'Amélie (2001)'?)" in report
    assert "(did you mean 'Matrix, The (1999)'?)" in report
    both = Catalogue(Vocabulary.encode(["Heat (1995)", "Heat (1997)"])[0])
    assert read_history(path, both).ambiguous == ("Heat (1996)",)


@pytest.mark.parametrize(
    "data",
    [
        {30: 2, "10": 0, 99: 1},
        [(30, 5), (10.0, 0), (30, 2), (40, None)],
        {"the matrix": 2, "Heat (1995)": 0},
        pd.Series({30: 2.0, 10: 0.0}),
        pd.DataFrame({"stars": [2, 0], "movieId": [30, 10]}),
    ],
)
def test_a_history_in_memory(data):
    assert matched(data) == ([10, 30], [0, 2])


def test_a_plain_list_has_no_values_and_counts_add_up(saved):
    assert matched([30, 10, 30]) == matched(saved("Matrix, The\n10\n")) == ([10, 30], None)
    assert matched([(30, 1), ("30", 2)], kind="counts") == ([30], [3])
    assert matched({}) == matched(saved("")) == ([], None)


def test_an_export_is_matched_by_title_and_year(saved):
    path = saved(
        "Date,Name,Year,Rating\n2025-03-01,Heat,1995,4.5\n2025-01-01,Heat,1995,1\n"
        "2025-01-02,AMELIE,2001,3\n2025-01-03,1917,2019,2\n2025-01-04,Heat,,5\n"
        "2025-01-05,The Matrix,2021,5\n"
    )
    assert matched(path) == ([10, 40, 50], [4.5, 3, 2])
    history = read_history(path, CATALOGUE)
    assert (history.ambiguous, history.unmatched) == (("Heat",), ("The Matrix (2021)",))
    assert "'The Matrix (2021)'" in str(history.report)


def test_ids_that_are_titles_match_too(saved):
    items = Catalogue(Vocabulary.encode(["A-1", "Heat (1995)"])[0])
    assert read_history(saved("Name,Year,Rating\nHeat,1995,4\n"), items).items == ["Heat (1995)"]
    assert read_history(["a1"], items).unmatched == ("a1",)


def test_another_services_ids_do_not_overrule_titles(saved):
    assert matched(saved("Book Id,Title,My Rating\n10,Up,4\n20,Emma,3\n")) == ([1917], [4])


@pytest.mark.parametrize(
    "data",
    [{10: "good"}, {10: np.inf}, {None: 1}, 5, pd.DataFrame({"user": [1, 2], "item": [10, 20]})],
)
def test_a_bad_history_is_refused(data):
    with pytest.raises(InputError):
        matched(data)


def test_a_table_keeps_its_event_types_and_weights(saved):
    path = saved("item,event,sample_weight\n30,View,2\n10,purchase,0.5\n")
    names = "purchase", "view"
    events = read_history(path, CATALOGUE, "counts", names).events(ITEMS, "counts", 1, names)
    assert (events.types.tolist(), events.weights.tolist()) == ([0, 1], [0.5, 2])


def test_an_old_imdb_export_gives_the_persons_own_ratings(saved):
    path = saved(
        '"position","const","created","Title","You rated","IMDb Rating","Year"\n'
        '"1","tt1","Mon Jan 30 00:00:00 2017","Heat","7","7.6","1995"\n'
        '"2","tt2","Sun Jan 29 00:00:00 2017","Amelie","4","6.1","2001"\n'
    )
    assert matched(path) == ([10, 40], [7, 4])
    assert read_history(path, CATALOGUE).items.tolist() == [40, 10]


def test_a_value_is_not_guessed_among_many_columns(saved):
    assert matched(saved("item,order_id,unit_price\n10,5001,9.99\n")) == ([10], None)
    with pytest.raises(InputError, match="--no-rating"):
        matched(saved("Title,Runtime,Director,Shelf\nUp,96,Docter,A\n"))
