import pickle

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import penchant
from penchant.sklearn import Imputer


@pytest.fixture
def wine():
    """The table, the same with blanks, and the classes, in random order."""
    table, classes = (
        part.sample(frac=1, random_state=0) for part in load_wine(return_X_y=True, as_frame=True)
    )
    return table, table.mask(np.random.default_rng(0).random(table.shape) < 0.1), classes


@parametrize_with_checks([Imputer()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_fills_as_complete_does(wine):
    assert np.array_equal(Imputer().fit_transform(wine[1]), penchant.complete(wine[1]))


def test_new_rows_are_filled_alike_alone_together_and_after_pickling(wine):
    truth, table, _ = (part.to_numpy() for part in wine)
    imputer, new = Imputer().fit(table[:120]), table[120:]
    filled = imputer.transform(new)
    assert np.sqrt(np.mean(((filled - truth[120:]) / truth.std(axis=0))[np.isnan(new)] ** 2)) < 0.85
    assert np.vstack([imputer.transform([row]) for row in new]) == pytest.approx(filled, rel=1e-5)
    assert np.array_equal(pickle.loads(pickle.dumps(imputer)).transform(new), filled)


def test_a_fitted_imputer_keeps_no_rows(wine):
    table = wine[1].to_numpy()
    small, large = (len(pickle.dumps(Imputer().fit(np.tile(table, (n, 1))))) for n in (1, 10))
    assert small == large


def test_it_works_in_a_pipeline_with_set_output(wine):
    _, table, classes = wine
    pipeline = make_pipeline(
        Imputer(bounds={"ash": (2.3, 2.4)}), StandardScaler(), LogisticRegression()
    )
    pipeline.set_output(transform="pandas").fit(table[:120], classes[:120])
    assert pipeline.score(table[120:], classes[120:]) > 0.9
    filled = pipeline[0].transform(table)
    assert filled.index.equals(table.index)
    assert filled["ash"][table["ash"].isna()].between(2.3, 2.4).all()


def test_reordered_or_missing_columns_are_rejected(wine):
    imputer = Imputer().fit(table := wine[1])
    for other in (table.iloc[:, ::-1], table.iloc[:, 1:]):
        with pytest.raises(ValueError, match="feature names"):
            imputer.transform(other)


def test_zeros_are_values_and_an_empty_column_keeps_its_place(wine):
    assert np.array_equal(Imputer().fit_transform(np.eye(3)), np.eye(3))
    with pytest.warns(penchant.PenchantWarning, match="'hue'"):
        filled = Imputer().fit_transform(wine[1].assign(hue=np.nan))
    assert np.all(filled[:, wine[1].columns.get_loc("hue")] == 0)
