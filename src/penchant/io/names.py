"""The usual names of columns, by role."""

import re
import unicodedata
from typing import Literal, TypeAlias

Role: TypeAlias = Literal["user", "item", "title", "rating", "count", "time", "year", "other"]

_PEOPLE = """customer cust client member viewer reader listener visitor person respondent reviewer
    rater account buyer shopper player student subscriber critic participant profile kunde kunden
    benutzer nutzer usuario utilisateur cliente"""
_THINGS = """movie film book product article song track artist album game joke anime show video
    business restaurant recipe beer wine place venue hotel course app page content artikel produkt
    produit producto pelicula"""
_RATINGS = """rating ratings stars star starrating score yourrating myrating userrating bookrating
    movierating itemrating productrating ratingvalue reviewscore bewertung sterne valoracion"""
_COUNTS = """count counts plays playcount listens listencount clicks clickcount views viewcount
    purchases purchasecount quantity qty visits orders downloads frequency anzahl menge"""
_TIMES = """time timestamp ts date datetime createdat ratedat daterated ratingdate ratingtimestamp
    unixtime unixreviewtime eventtime orderdate invoicedate purchasedate datum zeit zeitstempel"""
_LABELS = "index row rowid key no nr code label subject patient case"


def _spellings(stems: str, *endings: str) -> str:
    return " ".join(stem + ending for stem in stems.split() for ending in endings)


# Of two names for one role, the one in the earlier line is taken without asking.
_PREFERENCE: list[tuple[Role, str]] = [
    ("user", "userid useridx userindex uid"),
    ("user", "user users"),
    ("user", _spellings(_PEOPLE, "id", "no", "nr", "number", "key")),
    ("user", _PEOPLE),
    ("user", _spellings(f"user {_PEOPLE}", "name")),
    ("user", "session sessionid email"),
    ("item", "itemid itemidx itemindex iid"),
    ("item", "item items"),
    ("item", _spellings(_THINGS, "id", "no", "nr", "number", "key", "code")),
    ("item", "isbn asin sku stockcode const tconst"),
    ("item", _THINGS),
    ("title", "title titel titre " + _spellings(f"item {_THINGS}", "title", "name")),
    ("title", "name"),
    ("rating", _RATINGS),
    ("rating", "value overall grade"),
    ("count", _COUNTS),
    ("count", "weight"),
    ("time", _TIMES),
    ("time", "when day updatedat reviewtime watcheddate dateadded"),
    ("year", "year releaseyear yearpublished yearofpublication jahr"),
    ("other", "id index row rowid url uri letterboxduri comment comments review genre genres tags"),
    ("other", "age price zip category description source"),
]
_KNOWN = {
    name: (role, rank) for rank, (role, names) in enumerate(_PREFERENCE) for name in names.split()
}


def simplified(name: str) -> str:
    """A name without case, accents, punctuation or a note in brackets: "Rating (1-5)"."""
    plain = unicodedata.normalize(
        "NFKD", re.sub(r"(?<=\S)\s*[(\[].{0,40}[)\]]\s*$", "", name[:200])
    )
    return "".join(filter(str.isalnum, plain.casefold()))


def role_of(name: str) -> Role | None:
    """What a column of this name holds, if the name is a usual one."""
    return _KNOWN.get(simplified(name), (None, 0))[0]


def best_named(names: list[str], role: Role) -> list[int]:
    """The columns with the most preferred name for a role: usually one, or none."""
    ranks = {
        at: _KNOWN[simplified(name)][1] for at, name in enumerate(names) if role_of(name) == role
    }
    best = min(ranks.values(), default=0)
    return [at for at, rank in ranks.items() if rank == best]


def is_unnamed(name: str) -> bool:
    """Whether this is an empty name, or what pandas or R puts in place of one."""
    return bool(re.fullmatch(r"|Unnamed: \d+(\.\d+)?|\.\.\.1|__index_level_0__", name.strip()))


def names_an_id(name: str, strictly: bool = False) -> bool:
    """Whether a column of this name holds labels, even if they are numbers.

    `strictly` leaves out words that may as well name a measure or an item, such as "Player".
    """
    if re.search(r"(^|[\W_])(?i:id)\s*$|[a-z]I[dD]\s*$", name):
        return True
    labels = role_of(name) in ("user", "item", "title")
    if strictly:
        return labels and simplified(name).endswith("id")
    return labels or is_unnamed(name) or simplified(name) in _LABELS.split()


def names_totals(label: object) -> bool:
    """Whether a row's label says that it sums up the others."""
    totals = "total", "totals", "grandtotal", "sum", "average", "mean", "summe", "gesamt"
    return simplified(str(label)) in totals
