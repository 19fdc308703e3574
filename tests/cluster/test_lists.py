from dataclasses import replace
from itertools import product

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import penchant
from penchant.cluster import recommend_all, shards
from penchant.errors import InputError, OutputError, SettingError
from penchant.model.attributes import state_of

ALS = penchant.ALS(rank=8, epochs=3)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "options", [{}, {"only": ["film 001", "film 002"]}, {"exclude": "film 003"}, {"only": []}]
)
def test_writes_the_local_lists(client, default_model, tmp_path, options):
    paths = recommend_all(default_model, tmp_path / "lists", 7, client=client, **options)
    assert paths == sorted((tmp_path / "lists").iterdir())
    assert len(paths) == 2
    assert_frame_equal(pl.read_parquet(paths), default_model.recommend_all(7, **options))


def test_rules_give_the_local_lists(client, default_model, tmp_path):
    rules = {"boost": {"film 003": 9}, "diversity": 0.4, "repeats": True}
    paths = recommend_all(default_model, tmp_path / "lists", client=client, **rules)
    assert_frame_equal(pl.read_parquet(paths), default_model.recommend_all(**rules))


def test_a_learned_ranker_gives_the_local_lists(client, shop, write_parts, tmp_path):
    parts = write_parts(shop)
    model = penchant.fit(parts)
    assert state_of(model).ranker.network is not None
    bare = penchant.Model(replace(state_of(model), history=None))
    for (fitted, data), repeats in product([(model, None), (bare, parts)], [False, True, "only"]):
        paths = recommend_all(fitted, tmp_path / "lists", client=client, data=data, repeats=repeats)
        assert_frame_equal(pl.read_parquet(paths), model.recommend_all(repeats=repeats))


def test_data_without_what_the_lists_depend_on_is_refused(client, shop, write_parts, tmp_path):
    bare = penchant.fit(shop, histories=False)
    for frame, message in [
        (shop.drop("time"), "depend on times"),
        (shop.drop("event"), "depend on types of event"),
        (shop.with_columns(pl.col("event").replace("view", "click")), "event type 'click'"),
    ]:
        with pytest.raises(InputError, match=message):
            recommend_all(bare, tmp_path / "lists", client=client, data=write_parts(frame))


def test_a_second_run_leaves_none_of_the_first(client, default_model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shards, "SHARD_CELLS", 1500)
        assert len(recommend_all(default_model, tmp_path / "lists", client=client)) > 2
    recommend_all(default_model, tmp_path / "lists", 3, client=client)
    assert_frame_equal(pl.read_parquet(tmp_path / "lists"), default_model.recommend_all(3))
    assert [path.name for path in tmp_path.iterdir()] == ["lists"]


def test_a_model_without_histories_reads_them_from_the_data(client, table, write_parts, tmp_path):
    parts = write_parts(table)
    bare, local = penchant.fit(parts, ALS, histories=False), penchant.fit(parts, ALS)
    with pytest.raises(SettingError, match="data="):
        recommend_all(bare, tmp_path / "lists", client=client)
    paths = recommend_all(bare, tmp_path / "lists", client=client, data=parts)
    assert_frame_equal(pl.read_parquet(paths), local.recommend_all())

    first, second = (entry.item for entry in local.recommend(0, 2))
    newer = pl.DataFrame({"user": [0, 0, 999], "item": [first, "new", first], "rating": 3.0})
    parts = write_parts(pl.concat([table, newer]))
    paths = recommend_all(bare, tmp_path / "lists", client=client, data=parts)
    assert pl.read_parquet(paths).row(0)[:3] == (0, 1, second)


def test_a_failed_run_leaves_the_earlier_lists(client, table, write_parts, tmp_path):
    model, some = penchant.fit(table, ALS), write_parts(table.filter(pl.col("user") != 299))
    recommend_all(model, tmp_path / "lists", client=client)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="user 299"):
        recommend_all(model, tmp_path / "lists", 3, client=client, data=some)
    assert contents(tmp_path) == before


def test_never_replaces_other_files(client, default_model, parts, tmp_path):
    before = contents(tmp_path)
    for folder in parts, parts / "_SUCCESS", tmp_path / "no" / "parent":
        with pytest.raises(OutputError):
            recommend_all(default_model, folder, client=client)
    assert contents(tmp_path) == before
