import numpy as np
import pytest

from penchant.data.encoding import MAX_DENSE_FEATURES, dense_features
from penchant.data.features import FeatureTable
from penchant.io.attributes import read_attributes


def table_of(**columns):
    size = len(next(iter(columns.values())))
    return read_attributes({"item": range(size), **columns}, "item").features


def as_dense(cells):
    matrix = np.zeros((len(cells), cells.n_columns))
    matrix[cells.row_indices(), cells.indices] = cells.data
    return matrix


def test_tfidf_weighs_shared_tags_by_their_rarity():
    table = table_of(tags=["a|b|all", "a|all|own", "a|b|all", "all"], sale=[0, 1, 0, 1])
    expected = np.array([[1, 1, 0], [1, 0, 1], [1, 1, 0], [0, 0, 1]]) * np.log([4 / 3, 2, 2])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(as_dense(table.tfidf), expected, rtol=1e-6)


def test_tfidf_has_every_tag_and_dense_features_only_the_common_ones():
    table = table_of(tags=[f"t{at % 300}|u{at % 7}" for at in range(3000)])
    matrix, names = dense_features(table)
    assert table.tfidf.n_columns == 307
    assert matrix.shape == (3000, MAX_DENSE_FEATURES)
    assert "tags=u6" in names
    np.testing.assert_allclose(matrix.mean(axis=0), 0, atol=1e-5)


def test_an_outlier_does_not_flatten_the_other_values():
    ages = dense_features(table_of(age=[*np.linspace(18, 70, 199), 1e12]))[0]
    assert ages[:-1].std() > 0.7


def test_changed_rows_replace_only_the_columns_that_they_have():
    old = table_of(tags=["a|b", "secret", "b"], price=[1, 2, 3])
    changes = table_of(Tags=["c|A", "d"], brand=["x", "y"])
    new = old.take(np.int32([0, 1, 2, -1])).updated(np.int32([1, 3]), changes)
    assert new.column("tags").labels.tolist() == ["A", "b", "c", "d"]
    assert as_dense(new.column("tags").cells).tolist() == [
        [1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]
    ]  # fmt: skip
    np.testing.assert_equal(new.column("price").values, [1, 2, 3, np.nan])
    assert new.column("brand").cells.counts.tolist() == [0, 1, 0, 1]


def test_arrays_give_the_table_back_and_are_checked():
    table = table_of(tags=["a|b", "a", "b"], price=[1, 1, 3], title=["Red mug", "Red pot", None])
    arrays = table.to_arrays()
    again = FeatureTable.from_arrays(arrays, 3)
    assert np.array_equal(as_dense(again.tfidf), as_dense(table.tfidf))
    assert again.title_name == "title"
    for name in "0.indptr", "0.indices", "0.data":
        with pytest.raises(ValueError, match="'tags'"):
            FeatureTable.from_arrays(arrays | {name: arrays[name] - 1}, 3)
