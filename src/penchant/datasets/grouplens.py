"""The MovieLens sets, downloaded once from GroupLens and checked against their digests."""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from penchant.data.ratings import Ratings
from penchant.errors import InputError, needs_extra
from penchant.io.output import PathLike
from penchant.io.reading import read
from penchant.limits import check_choice

if TYPE_CHECKING:
    import polars as pl

URL = "https://files.grouplens.org/datasets/movielens/"

# SHA-256 of each archive, as TensorFlow Datasets records them in url_checksums/movielens.txt.
DIGESTS = {
    "ml-latest-small": "696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
    "ml-100k": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "ml-1m": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "ml-20m": "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    "ml-25m": "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
}
_RATINGS = {"ml-100k": "u.data", "ml-1m": "ratings.dat"}


class MovieLens(NamedTuple):
    """A MovieLens data set."""

    ratings: Ratings
    """With their times."""
    items: "pl.DataFrame"
    """Item, title and |-separated genres: give it to `fit` as `item_attributes`."""


def movielens(
    name: str = "ml-latest-small", *, cache: PathLike | None = None, url: str = URL
) -> MovieLens:
    """Give `(ratings, items)`. GroupLens's terms of use are in the archive's README.

    Args:
        name: "ml-latest-small", "ml-100k", "ml-1m", "ml-20m" or "ml-25m".
        cache: The folder that keeps the archive; by default the user's cache for penchant.
        url: The folder to download from, for a mirror.
    """
    check_choice("name", str(name), list(DIGESTS))
    with zipfile.ZipFile(_fetched(name, cache, url)) as archive:
        folder = zipfile.Path(archive, f"{name}/")
        with (folder / _RATINGS.get(name, "ratings.csv")).open("rb") as file:
            ratings = read(file, user=1, item=2, rating=3, time=4, kind="ratings")
        return MovieLens(ratings, _items(name, folder))


def _fetched(name: str, cache: PathLike | None, url: str) -> str:
    with needs_extra("datasets"):
        import pooch
    folder = pooch.os_cache("penchant") if cache is None else Path(cache).expanduser()
    file = f"{name}.zip"
    address = f"{url.rstrip('/')}/{file}"
    try:
        return str(pooch.retrieve(address, f"sha256:{DIGESTS[name]}", file, folder))
    except OSError as error:
        raise InputError(
            f"Cannot download {address} to {folder}: {error}. Try again, or put the file there."
        ) from error
    except ValueError as error:
        raise InputError(f"{address} is not the known {name}, and was not kept. {error}") from error


def _items(name: str, folder: zipfile.Path) -> "pl.DataFrame":
    import polars as pl

    if name not in _RATINGS:
        return pl.read_csv((folder / "movies.csv").read_bytes()).rename({"movieId": "item"})
    if name == "ml-1m":
        rows = _lines(folder / "movies.dat", "::")
    else:  # each film ends in a flag for every genre
        genres = [row[0] for row in _lines(folder / "u.genre", "|")]
        rows = [
            [*row[:2], "|".join(g for g, flag in zip(genres, row[5:], strict=True) if flag == "1")]
            for row in _lines(folder / "u.item", "|")
        ]
    return pl.DataFrame(rows, ["item", "title", "genres"], orient="row").cast({"item": pl.Int64})


def _lines(file: zipfile.Path, separator: str) -> list[list[str]]:
    return [line.split(separator) for line in file.read_text("latin-1").split("\n") if line]
