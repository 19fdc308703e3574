"""Finding an item by its title, as people and other services spell it."""

import re
import unicodedata
import weakref
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from penchant.data.vocabulary import Vocabulary

YEAR = r"\(([12][0-9]{3})(?:[-\u2013][0-9]{0,4} ?)?\)\s*$"
_ARTICLE = re.compile(r"(.*), (the|an?|l[ae]|les|l'|el|il|der|die|das|los|las)\s*(:.*)?")
_BRACKETS = re.compile(r"\((?:a\.k\.a\.)?|\)")
_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())
_NEARBY = 10  # titles on each side of a misspelled one, in sorted order, that are compared with it


class TitleIndex:
    """Items by title, whatever the case, accents, punctuation or place of the article."""

    def __init__(self, titles: Iterable[str | None]) -> None:
        # Flat lists of numbers, since a million small lists keep the garbage collector busy.
        self._last: dict[str, int] = {}
        self._indices, self._years = list[int](), list[int | None]()
        self._earlier: list[int] = []  # for each entry, the one before it with its key, or -1
        for index, title in enumerate(titles):
            if not title:
                continue
            name, year = _split_year(title)
            # Catalogues put a film's other titles in brackets: "Seven (a.k.a. Se7en)".
            others = _BRACKETS.split(name) if "(" in name or ")" in name else ()
            for key in {_key(name), *map(_key, others)} - {""}:
                self._earlier.append(self._last.get(key, -1))
                self._last[key] = len(self._indices)
                self._indices.append(index)
                self._years.append(year)

    def find(self, title: str, year: int | None = None, exact_year: bool = False) -> list[int]:
        """The index of every item with this title and, if one is given, this year.

        Failing that, a year off by one will do: services differ on festival and release dates.
        """
        name, own_year = _split_year(title)
        year = own_year or year
        found = self._entries(_key(name))
        if year is None:
            return [index for index, _ in found]
        for years in ({year}, set() if exact_year else {year - 1, year + 1}, {None}):
            if matches := [index for index, known in found if known in years]:
                return matches
        return []

    def closest(self, title: str) -> int | None:
        """The item that a title which matches none most likely means.

        A slip leaves the start or the end intact, so only neighbours in those orders are tried.
        """
        key, nearby = _key(_split_year(title)[0])[:100], list[str]()
        for step, keys in zip((1, -1), self._sorted_keys, strict=True):
            at = bisect_left(keys, key[::step])
            nearby += [it[::step] for it in keys[max(0, at - _NEARBY) : at + _NEARBY]]
        best = get_close_matches(key, nearby, 1, 0.8)
        return self._entries(best[0])[0][0] if best else None

    def _entries(self, key: str) -> list[tuple[int, int | None]]:
        """The index and year of each item with this key, in order."""
        found, entry = [], self._last.get(key, -1)
        while entry >= 0:
            found.append((self._indices[entry], self._years[entry]))
            entry = self._earlier[entry]
        return found[::-1]

    @cached_property
    def _sorted_keys(self) -> tuple[list[str], list[str]]:
        return sorted(self._last), sorted(key[::-1] for key in self._last)


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A model's items, found by id or else by title. Without titles, text ids may be titles."""

    items: Vocabulary
    titles: NDArray[Any] | None = None
    """A title or None for each of `items`."""

    @property
    def has_titles(self) -> bool:
        """Whether anything can be found by title."""
        return self.titles is not None or self.items.is_text

    def by_title(self, title: str, year: int | None = None) -> list[int]:
        """The index of every item with this title."""
        return self._index(codes=True).find(title, year) if self.has_titles else []

    def by_name(self, name: str, exact_year: bool = False) -> list[int]:
        """As `by_title`, for text that may have been meant as an id.

        Ids with no space in them, such as "a-1" and "A1", are codes, which must match exactly.
        """
        return self._index(codes=False).find(name, None, exact_year) if self.has_titles else []

    def title(self, index: int) -> str:
        """An item's title, or else its id."""
        return str(self.items.ids[index] if self.titles is None else self.titles[index])

    def suggestion(self, name: Any) -> str:
        """Words to put after a name that matches no item; empty if no title is close."""
        is_title = self.has_titles and isinstance(name, str)
        index = self._index(codes=False).closest(name) if is_title else None
        return "" if index is None else f" (did you mean {self.title(index)[:100]!r}?)"

    def _index(self, codes: bool) -> TitleIndex:
        """Built once for an array of titles, and kept as long as the array is."""
        titles = self.items.ids if self.titles is None else self.titles
        key = id(titles), codes or self.titles is not None
        if key not in _indexes:
            _indexes[key] = TitleIndex(it if key[1] or " " in it else None for it in titles)
            weakref.finalize(titles, _indexes.pop, key, None)
        return _indexes[key]


_indexes: dict[tuple[int, bool], TitleIndex] = {}


def _split_year(title: str) -> tuple[str, int | None]:
    match = re.search(YEAR, title) if "(" in title else None
    return (title[: match.start()], int(match[1])) if match else (title, None)


def _key(name: str) -> str:
    name = unicodedata.normalize("NFKD", name[:500]).casefold().strip().replace("&", "and")
    if "," in name and (match := _ARTICLE.fullmatch(name)):
        name = f"{match[2]} {match[1]}{match[3] or ''}"
    if name.isascii():
        return name.encode().translate(None, _PUNCTUATION).decode()
    # Latin accents go, but the vowel signs of other scripts tell words apart.
    return "".join(
        c for c in name if c.isalnum() or (c > "\u036f" and unicodedata.category(c)[0] == "M")
    )
