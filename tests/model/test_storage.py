import functools
import hashlib
import json
import tracemalloc
from contextlib import suppress
from operator import getitem
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
import xxhash

import penchant
from penchant.errors import ModelFileError, OutputError, PenchantError

SAVED = Path(__file__).parent / "saved"


def answers(model):
    user, items = model.users[3], model.items[:9]
    given = [
        *(model.recommend_all(4).rows(), model.recommend(history={items[1]: 5}), model.settings),
        *(model.similar_items(items[0]), model.explain(user, items[0]), model.curve, model.bounds),
        *(
            model.titles_of(items),
            model.update(([user], ["new"], [model._state.liked_value]), text_ids=True).recommend(
                user
            ),
        ),
    ]
    if model.predicts:
        given += [
            model.predict(user, items).tolist(),
            np.array(model.interval(user, items)).tolist(),
        ]
    return given


def test_a_model_loads_to_identical_answers(model, tmp_path):
    model.save(tmp_path / "model.penchant")
    assert answers(penchant.load(tmp_path / "model.penchant")) == answers(model)


@pytest.mark.parametrize("seed", range(12))
def test_any_model_loads_to_identical_answers(seed, tmp_path):
    rng = np.random.default_rng(seed)
    ids = [
        ["007", "7", "NA", "1e5", "é", "漢", "=a", "a/b", "x\ny"],
        [2**63 - 1, -5, 0, 1, 2, 3, 4, 5, 6],
    ]
    users, items = (np.array(ids[rng.integers(2)], object)[rng.integers(0, 9, 80)] for _ in "12")
    solver = [penchant.SGD, penchant.ALS, penchant.Bayesian, penchant.ImplicitALS][seed % 4]
    data = users.tolist(), items.tolist(), rng.random(80) * 10.0 ** rng.integers(0, 5)
    model = penchant.fit(data, solver(rank=int(rng.integers(1, 40)), epochs=5))
    model.save(tmp_path / "model")
    assert answers(penchant.load(tmp_path / "model")) == answers(model)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "small.penchant"
    path.write_bytes((SAVED / "format-1.penchant").read_bytes())
    return path


def test_any_changed_byte_or_cut_is_an_error(path):
    whole = path.read_bytes()
    header = 8 + int.from_bytes(whole[:8], "little")
    for place in [*range(12), *range(12, len(whole), 97), header - 1, len(whole) - 1]:
        changed = whole[:place] + bytes([whole[place] ^ 0x29]) + whole[place + 1 :]
        for damaged in (changed, whole[:place], whole + b"\0"):
            path.write_bytes(damaged)
            with pytest.raises(ModelFileError, match=path.name):
                penchant.load(path)


def test_a_loaded_model_does_not_depend_on_its_file(default_model, tmp_path):
    default_model.save(path := tmp_path / "model.penchant")
    loaded = penchant.load(path)
    with path.open("r+b") as file:
        file.write(b"\xff" * path.stat().st_size)
        file.truncate(10)
    assert answers(loaded) == answers(default_model)


def test_loading_holds_no_second_copy(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "model.penchant"
    columns = *rng.integers(0, [[20_000], [300]], (2, 200_000)), rng.integers(1, 6, 200_000)
    penchant.fit(columns, penchant.ALS(60, 1)).save(path)
    penchant.load(path)  # compiles
    tracemalloc.start()
    penchant.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * path.stat().st_size


def test_other_files_are_named_as_such(path):
    safetensors.numpy.save_file({"weights": np.ones(3)}, path)
    for other in (path, __file__):
        with pytest.raises(ModelFileError, match="not a penchant model"):
            penchant.load(other)
    for unreadable in (path.parent, path.parent / "missing"):
        with pytest.raises(ModelFileError, match="Cannot read"):
            penchant.load(unreadable)


def rewrite(path, change):
    """Change a file's contents and put the right checksum on it, as docs/model-file.md says."""
    with safetensors.safe_open(path, "np") as file:
        description = json.loads(file.metadata()["penchant"])
    arrays = {name: array.copy() for name, array in safetensors.numpy.load_file(path).items()}
    change(description, arrays)
    data = safetensors.numpy.save(arrays, {"penchant": json.dumps(description)})
    size = int.from_bytes(data[:8], "little")
    start, stop = (8 + size + n for n in json.loads(data[8 : 8 + size])["checksum"]["data_offsets"])
    digest = hashlib.sha256 if stop - start == 32 else xxhash.xxh3_128
    path.write_bytes(data[:start] + digest(data[:start] + data[stop:]).digest() + data[stop:])


def test_a_newer_format_says_to_upgrade(path):
    rewrite(path, lambda description, _: description.update(format=99))
    with pytest.raises(ModelFileError, match=r"format 99.*Upgrade"):
        penchant.load(path)


def test_contents_that_disagree_are_refused_although_the_checksum_is_right(path):
    whole = path.read_bytes()
    rewrite(path, lambda *_: None)
    assert penchant.load(path).predicts
    names = set(safetensors.numpy.load(whole)) - {"checksum", "curve"}
    changes = [lambda _, a, n=n: a.update({n: a[n][:-1]}) for n in names]
    changes += [lambda _, a, n=n: a.update({n: a[n].astype(np.int16)}) for n in names]
    changes += [lambda _, a, n=n: a[n].fill(np.nan) for n in names if "rating" in n or "prior" in n]
    changes += [
        lambda _, a: a["history.items"].put(0, -1),
        lambda _, a: a["history.items"].put(-1, 10**6),
        lambda _, a: a["history.items"].put([0, 1], a["history.items"][[1, 0]]),
        lambda _, a: a["users.counts"].put([0, 1], [-1, a["users.counts"][:2].sum() + 1]),
        lambda _, a: a["users.vocabulary.offsets"].put(1, 10**9),
        lambda _, a: a.pop("items.ranking.factors"),
        lambda d, _: d["rating"].update(rank=400),
        lambda d, _: d["rating"].update(scale=0),
        lambda d, _: d["ranking"].update(confidence=0),
        lambda d, _: d.update(bounds=[5, 1]),
        lambda d, _: d.update(settings=[["os.system", {}]]),
        lambda d, _: d.update(format="1"),
    ]
    for change in changes:
        path.write_bytes(whole)
        rewrite(path, change)
        with pytest.raises(ModelFileError, match="not a valid penchant model"):
            penchant.load(path)


@functools.cache
def full_model(kind):
    """A learned ranker with times, attributes, and either ratings or types and returns."""
    rng, shape = np.random.default_rng(0), (1500, 8)
    items = (rng.integers(0, 90, (1500, 1)) + rng.integers(1, 3, shape).cumsum(axis=1)) % 90
    times = 1_700_000_000 + rng.integers(0, 10**4, (1500, 1)) + 3000 * np.arange(8)
    users, moods = np.arange(1500).repeat(8), rng.normal(size=(1500, 2)).repeat(4)
    log = pl.DataFrame({"user": users, "item": items.ravel(), "timestamp": times.ravel()})
    if kind == "ratings":
        log = log.with_columns(rating=np.clip(3.5 + moods, 1, 5).round())
    else:
        log = log.with_columns(quantity=1, event=rng.choice(["view", "buy", "buy"], len(log)))
        log = pl.concat([log, log.head(5).with_columns(quantity=-1)])
    ids = np.arange(99)
    products = {"item": ids, "title": [f"thing {it}" for it in ids], "price": ids * 1.5}
    products["tags"] = [f"a{it // 9}|b{it % 3}" for it in ids]
    model = penchant.fit(log, item_attributes=pl.DataFrame(products))
    assert model._state.ranker.network is not None
    return model.update(log.slice(100, 20).drop("timestamp").with_columns(user=1500))


@pytest.mark.parametrize("kind", ["ratings", "counts"])
def test_every_tensor_of_a_learned_ranker_is_checked_and_documented(kind, path):
    full_model(kind).save(path)
    whole = path.read_bytes()
    rewrite(path, lambda *_: None)
    assert penchant.load(path).recommend(3) == full_model(kind).recommend(3)
    manual = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text()
    for name, array in safetensors.numpy.load(whole).items():
        assert f"{name.rpartition('.')[2]}`" in manual, name
        wrong = [array[:-1], np.zeros(array.shape, np.int16)]
        if array.dtype.kind == "f" and ".features." not in name:
            wrong.append(np.full_like(array, np.nan))
        if name.endswith(("indices", "indptr", "items", "users", "types", "counts")):
            limits = np.iinfo(array.dtype)
            wrong += [np.full_like(array, it) for it in (limits.min, limits.max) if it]
        for changed in wrong * (name not in ("checksum", "curve") and array.size > 0):
            path.write_bytes(whole)
            rewrite(path, lambda _, arrays: arrays.update({name: changed}))  # noqa: B023
            with suppress(ModelFileError):
                penchant.load(path)
                pytest.fail(f"{name} was accepted as {changed!r}")


def places_in(value, place=()):
    """The keys that lead to each part of some JSON."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield (*place, key)
        yield from places_in(value[key], (*place, key))


@pytest.mark.parametrize("kind", ["ratings", "counts"])
def test_any_changed_setting_is_refused_or_harmless(kind, path):
    full_model(kind).save(path)
    whole, places, refused = path.read_bytes(), [], 0
    rewrite(path, lambda description, _: places.extend(places_in(description)))
    values = [None, "x", -1, 0, 10**12, [], {}]
    for number, (*outer, key) in enumerate(places):
        path.write_bytes(whole)
        value = values[number % len(values)]
        rewrite(path, lambda it, _: functools.reduce(getitem, outer, it).__setitem__(key, value))  # noqa: B023
        try:
            model = penchant.load(path)
        except ModelFileError:
            refused += 1
            continue
        with suppress(PenchantError):
            lists = model.recommend(3) + model.recommend(3, history=[1, 2])
            assert np.isfinite([entry.score for entry in lists]).all(), (outer, key, value)
    assert refused > len(places) / 2


def test_a_missing_folder_is_an_error(default_model, tmp_path):
    with pytest.raises(OutputError, match="no folder"):
        default_model.save(tmp_path / "nowhere" / "model.penchant")
