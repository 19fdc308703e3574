"""Finding an item by its title, as people and other services spell it."""

import re
import unicodedata
import weakref
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

YEAR = r"\(([12][0-9]{3})(?:[-\u2013][0-9]{0,4} ?)?\)\s*$"
_ARTICLE = re.compile(r"(.*), (the|an?|l[ae]|les|l'|el|il|der|die|das|los|las)\s*(:.*)?")


class TitleIndex:
    """Items by title, whatever the case, accents, punctuation or place of the article."""

    def __init__(self, titles: Iterable[str | None]) -> None:
        self._items: dict[str, list[tuple[int, int | None]]] = defaultdict(list)
        for index, title in enumerate(titles):
            name, year = _split_year(title or "")
            # Catalogues put a film's other titles in brackets: "Seven (a.k.a. Se7en)".
            others = re.split(r"\((?:a\.k\.a\.)?|\)", name)
            for key in {_key(name), *map(_key, others)} - {""}:
                self._items[key].append((index, year))

    def find(self, title: str, year: int | None = None) -> list[int]:
        """The index of every item with this title and, if one is given, this year."""
        name, own_year = _split_year(title)
        year = own_year or year
        found = self._items.get(_key(name), [])
        same = [index for index, known in found if year is None or known == year]
        return same or [index for index, known in found if known is None]


_indexes: dict[int, TitleIndex] = {}


def index_of(titles: NDArray[Any]) -> TitleIndex:
    """The index of an array of titles, built once and kept as long as the array is."""
    if id(titles) not in _indexes:
        _indexes[id(titles)] = TitleIndex(titles)
        weakref.finalize(titles, _indexes.pop, id(titles), None)
    return _indexes[id(titles)]


def _split_year(title: str) -> tuple[str, int | None]:
    match = re.search(YEAR, title)
    return (title[: match.start()], int(match[1])) if match else (title, None)


def _key(name: str) -> str:
    name = unicodedata.normalize("NFKD", name[:500]).casefold().strip().replace("&", "and")
    if match := _ARTICLE.fullmatch(name):
        name = f"{match[2]} {match[1]}{match[3] or ''}"
    # Latin accents go, but the vowel signs of other scripts tell words apart.
    return "".join(
        c for c in name if c.isalnum() or (c > "\u036f" and unicodedata.category(c)[0] == "M")
    )
