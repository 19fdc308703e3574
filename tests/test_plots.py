import numpy as np
import pytest
from matplotlib.figure import Figure

import penchant
from penchant import plots
from penchant.errors import OutputError, SettingError


@pytest.fixture
def result(default_model, held_out):
    return penchant.evaluate(default_model, held_out)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def drawn(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines}


def test_the_learning_curve_is_the_models(train, held_out, ax):
    model = penchant.fit(train, penchant.SGD(), validation=held_out)
    lines = drawn(plots.learning_curve(model, ax))
    assert list(lines["training"]) == [epoch.training_rmse for epoch in model.curve]
    assert list(lines["validation"]) == [epoch.validation_rmse for epoch in model.curve]


def test_the_bars_are_the_tables_figures(result, ax):
    widths = [bar.get_width() for bar in plots.comparison(result, ax, metric="ndcg").patches]
    assert widths == [result.ndcg, result["most popular"].ndcg, result["item neighbours"].ndcg]


def test_calibration_passes_through_the_tables_coverage(result, ax):
    shares = drawn(plots.calibration(result, ax))["model"]
    assert result.interval_coverage in shares
    assert np.all(np.diff(shares) >= 0)


def test_unseen_users_are_a_group_of_their_own(default_model, held_out, ax):
    users, items, values = (column.copy() for column in held_out)
    users[0] = 9999
    new = ~default_model.knows_users(users)
    errors = default_model.predict(users[new], items[new], unknown="ignore") - values[new]
    plots.error_by_history(penchant.evaluate(default_model, (users, items, values)), ax)
    assert ax.get_xticklabels()[0].get_text() == "0"
    assert ax.lines[0].get_ydata()[0] == pytest.approx(np.sqrt(np.mean(errors**2)))


@pytest.mark.parametrize(
    ("name", "start"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_each_format_is_written_and_a_title_stays_text(result, tmp_path, name, start):
    plots.save(result, tmp_path / name, title="$\\broken{ $ <b>\x1b")
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_failed_write_leaves_the_old_picture(result, tmp_path, monkeypatch):
    def fail(self, path, **options):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    (path := tmp_path / "a.png").write_bytes(b"old")
    monkeypatch.setattr(Figure, "savefig", fail)
    with pytest.raises(OutputError, match="No space"):
        plots.save(result, path)
    assert path.read_bytes() == b"old"
    with pytest.raises(OutputError, match=r"\.png, \.svg or \.pdf"):
        plots.save(result, tmp_path / "a.bmp")


def test_counts_get_the_plots_that_apply(stars, ax):
    ranker = penchant.ImplicitALS(rank=8, regularization=5, confidence=3)
    result = penchant.cross_validate(stars[:2], ranker, folds=2)
    assert [panel.get_ylabel() for panel in plots.figure(result).axes] == ["", "NDCG@10"]
    for plot in (plots.calibration, plots.learning_curve):
        with pytest.raises(SettingError, match="There (is|are) no"):  # noqa: RUF043
            plot(result, ax)
