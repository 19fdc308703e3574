import functools
import hashlib
import threading
import zipfile
from http.server import HTTPServer, SimpleHTTPRequestHandler

import polars as pl
import pytest

import penchant
from penchant.datasets import grouplens
from penchant.errors import InputError, SettingError

ROWS = [(1, 7, 5, 900000001), (1, 8, 3, 900000002), (2, 7, 4, 900000003), (3, 8, 1, 900000004)]
FILMS = [(7, "Café, The (1995)", "Comedy|War"), (8, 'A "B": C (2001)', "War")]


def ratings(separator):
    return "".join(separator.join(map(str, row)) + "\n" for row in ROWS)


ARCHIVES = {
    "ml-latest-small": {
        "ratings.csv": "userId,movieId,rating,timestamp\r\n" + ratings(","),
        "movies.csv": 'movieId,title,genres\r\n7,"Café, The (1995)",Comedy|War\r\n'
        '8,"A ""B"": C (2001)",War\r\n',
    },
    "ml-1m": {
        "ratings.dat": ratings("::"),
        "movies.dat": "".join(f"{item}::{title}::{genres}\n" for item, title, genres in FILMS),
    },
    "ml-100k": {
        "u.data": ratings("\t"),
        "u.genre": "unknown|0\nComedy|1\nWar|2\n\n",
        "u.item": '7|Café, The (1995)|01-Jan-1995||page|0|1|1\n8|A "B": C (2001)||||0|0|1\n',
    },
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Small archives on a loopback server: their folder, and `movielens` pointed at them."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, files in ARCHIVES.items():
        with zipfile.ZipFile(path := folder / f"{name}.zip", "w") as archive:
            for file, text in files.items():
                encoding = "utf-8" if file.endswith(".csv") else "latin-1"
                archive.writestr(f"{name}/{file}", text.encode(encoding))
        monkeypatch.setitem(grouplens.DIGESTS, name, hashlib.sha256(path.read_bytes()).hexdigest())
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield folder, functools.partial(grouplens.movielens, cache=tmp_path / "cache", url=url)
        server.shutdown()


@pytest.mark.parametrize("name", ARCHIVES)
def test_every_layout_gives_ratings_and_titles(site, name):
    found, films = site[1](name)
    assert found.to_frame().with_columns(pl.col("time").dt.epoch("s")).rows() == ROWS
    assert films.rows() == FILMS
    model = penchant.fit(found, penchant.SGD(), item_attributes=films)
    assert model.titles_of([7]) == ["Café, The (1995)"]


def test_the_cache_is_used_and_mended(site, tmp_path):
    folder, movielens = site
    movielens("ml-1m")
    (tmp_path / "cache/ml-1m.zip").write_bytes(b"damaged")
    assert len(movielens("ml-1m").ratings) == 4
    (folder / "ml-1m.zip").unlink()
    assert len(movielens("ml-1m").ratings) == 4


def test_a_changed_or_missing_archive_is_an_error_and_is_not_kept(site, tmp_path):
    folder, movielens = site
    (folder / "ml-1m.zip").write_bytes((folder / "ml-100k.zip").read_bytes())
    with pytest.raises(InputError, match="not the known ml-1m"):
        movielens("ml-1m")
    with pytest.raises(InputError, match="Cannot download"):
        movielens("ml-20m")
    with pytest.raises(SettingError, match="ml-latest-small"):
        movielens("../other")
    assert not list((tmp_path / "cache").iterdir())
