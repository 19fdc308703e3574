"""A visitor's ratings must be on the model's scale."""

import pytest

from penchant.cli import run
from penchant.errors import InputError, SettingError

TEN_POINTS = {"film 001": 10, "film 002": 5.5, "film 003": 1}


def test_ten_points_on_five_stars_need_their_scale(default_model):
    for call in default_model.read_history, lambda given: default_model.recommend(history=given):
        with pytest.raises(InputError, match=r"'film 001': the value 10 .*--history-scale"):
            call(TEN_POINTS)
    assert default_model.read_history(TEN_POINTS, scale=(1, 10)).values.tolist() == [5, 3, 1]


@pytest.mark.parametrize("scale", [None, (1, 5)])
def test_zero_for_unread_is_no_bad_rating(scale, default_model):
    shelf = {"film 001": 0, "film 002": 0, "film 003": 4}
    with pytest.raises(InputError, match="--blank=0"):
        default_model.read_history(shelf, scale=scale)
    assert default_model.read_history(shelf, scale=scale, blank=0).items.tolist() == ["film 003"]
    assert len(default_model.read_history({"film 001": 0}, scale=scale, blank=0)) == 0


@pytest.mark.parametrize("scale", [10, (5, 1), (1, "ten"), (1, 2, 3)])
def test_a_bad_scale_is_refused(scale, default_model):
    with pytest.raises(SettingError, match="history's scale"):
        default_model.read_history(TEN_POINTS, scale=scale)


def test_the_command_line_takes_the_scale(default_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    default_model.save("m")
    (tmp_path / "ten.csv").write_text("Title,Your Rating\nFilm 001,10\nFilm 003,1\n")
    (tmp_path / "five.csv").write_text("Title,Your Rating\nFilm 001,5\nFilm 003,1\n")
    assert run(["recommend", "m", "--history", "ten.csv"]) == 1
    assert run(["recommend", "m", "--history", "ten.csv", "--history-scale", "1", "10"]) == 0
    moved = capsys.readouterr().out
    assert run(["recommend", "m", "--history", "five.csv"]) == 0
    assert capsys.readouterr().out == moved


def test_one_item_given_as_a_history_is_told_from_a_file(default_model):
    with pytest.raises(InputError, match=r"in a list: \['film 001'\]"):
        default_model.recommend(history="film 001")
    with pytest.raises(InputError, match=r"no file mine\.csv"):
        default_model.recommend(history="mine.csv")


def test_explain_needs_a_user_or_a_history(default_model):
    with pytest.raises(SettingError, match="whose list"):
        default_model.explain(None, "film 001")


def test_an_unrated_item_among_rated_ones_is_not_dropped_in_silence(default_model):
    with pytest.raises(InputError, match="none with 'film 001'"):
        default_model.recommend(history=["film 001", ("film 002", 1)])
