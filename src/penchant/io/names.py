"""The usual names of columns, by role."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal, TypeAlias

Role: TypeAlias = Literal[
    "user", "item", "title", "rating", "count", "weight", "event", "time", "order", "year", "other"
]

FEEDBACK = """view viewed pageview detailview pv click clicked cart addtocart addcart buy bought
    purchase purchased transaction fav favorite favourite wishlist like liked dislike disliked up
    down upvote downvote thumbsup thumbsdown love hate positive negative good bad play
    skip""".split()  # noqa: SIM905
"""Cells that say what a user did or felt."""

_PEOPLE = """customer cust client member viewer reader listener visitor person respondent reviewer
    rater account buyer shopper player student subscriber critic participant profile kunde kunden
    benutzer nutzer usuario utilisateur cliente"""
_THINGS = """movie film book product article song track artist album game joke anime show video
    business restaurant recipe beer wine place venue hotel course app page content artikel produkt
    produit producto pelicula"""
_RATINGS = """rating ratings stars star starrating score yourrating myrating userrating bookrating
    movierating itemrating productrating ratingvalue reviewscore yourated bewertung sterne
    valoracion"""
_COUNTS = """count counts plays playcount listens listencount clicks clickcount views viewcount
    purchases purchasecount quantity qty visits orders downloads frequency anzahl menge units
    unitssold lineitemquantity itemquantity productquantity orderquantity quantityordered clicked
    quantitypurchased qtyordered nplays numplays nclicks numclicks nviews numviews pageviews
    timesplayed streams playtime watchtime watchseconds secondswatched watchminutes minuteswatched
    hoursplayed msplayed dwelltime timespent"""
_TIMES = """time timestamp ts date datetime createdat ratedat daterated ratingdate ratingtimestamp
    unixtime unixreviewtime eventtime orderdate invoicedate purchasedate datum zeit zeitstempel
    eventtimestamp eventdate occurredat purchasedat orderedat transactiondate"""
_EVENTS = "event action interaction behavior behaviour activity feedback"
_ORDERS = """position pos step order sequence seq sequencenumber sequenceno stepnumber eventorder
    addtocartorder"""
_WEAK = "value overall grade vote thumb thumbs liked"
_NOT_VALUES = (
    r"(^| )(id|key|code|no|nr|number|sku|zip|postcode|index|idx|uuid)$|price|\bcost|revenue"
)
_NOT_VALUES += r"|\b(tax|total|subtotal|amount|spend|discount|shipping)\b"
_RECORDS = r"(order|invoice|transaction|basket|receipt|event|review|line)( ?(id|no|nr|number))?"
_COUNTED = r"\b(counts?|cnt|qty|quantity|units|plays?|clicks?|views?|purchases?|purchased|seconds"
_COUNTED += r"|secs|minutes|hours)\b"
_DATES = r"(^| )(date|datetime|timestamp|ts|dt|weekday|day|week|month|quarter|year|hour|at)$|^date "
_OTHER_DATES = r"birth|\bdob\b|release|publi|sign ?up|regist|join|launch|expir|since"
_LABELS = "index row rowid key no nr code label subject patient case"


def _spellings(stems: str, *endings: str) -> str:
    return " ".join(stem + ending for stem in stems.split() for ending in endings)


# Of two names for one role, the one in the earlier line is taken without asking.
_PREFERENCE: list[tuple[Role, str]] = [
    ("user", "userid useridx userindex uid"),
    ("user", "user users"),
    ("user", _spellings(_PEOPLE, "id")),
    ("user", _spellings(f"user {_PEOPLE}", "no", "nr", "number", "key", "code", "uuid")),
    ("user", _PEOPLE),
    ("user", _spellings(f"user {_PEOPLE}", "name")),
    ("user", "email emailaddress useremail customeremail buyeremail billingemail"),
    ("user", "anonymousid userpseudoid fullvisitorid distinctid cookieid"),
    ("user", "session sessionid usersession"),
    ("item", "itemid itemidx itemindex iid"),
    ("item", "item items"),
    ("item", _spellings(_THINGS, "id", "no", "nr", "number", "key", "code")),
    ("item", _spellings("item", "no", "nr", "number", "key", "code", "uuid")),
    ("item", "isbn asin sku stockcode const tconst lineitemsku variantsku productsku itemsku"),
    ("item", "variantid parentasin imdbid upc ean gtin barcode"),
    ("item", _THINGS),
    ("title", "title titel titre " + _spellings(f"item {_THINGS}", "title", "name")),
    ("title", "lineitemname"),
    ("title", "name"),
    ("title", "description productdescription itemdescription"),
    ("rating", _RATINGS),
    ("rating", _WEAK),
    ("count", _COUNTS),
    ("weight", "sampleweight rowweight eventweight"),
    ("weight", "weight confidence"),
    ("event", _spellings(_EVENTS, "type", "name")),
    ("event", _EVENTS),
    ("event", "type"),
    ("time", _TIMES),
    ("time", "when day updatedat reviewtime watcheddate dateadded created"),
    ("order", _ORDERS),
    ("year", "year releaseyear yearpublished yearofpublication jahr"),
    (
        "other",
        "id index row rowid url uri letterboxduri comment comments review genre genres tag tags",
    ),
    ("other", "age price zip category source country city currency gender device"),
]
_KNOWN = {
    name: (role, rank) for rank, (role, names) in enumerate(_PREFERENCE) for name in names.split()
}


@lru_cache(maxsize=1 << 17)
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


def titles_by_preference(names: list[str]) -> list[int]:
    """The columns that are named like a title, the most likely first."""
    titles = [at for at, name in enumerate(names) if role_of(name) == "title"]
    return sorted(titles, key=lambda at: _KNOWN[simplified(names[at])][1])


def is_strong(name: str) -> bool:
    """Whether a value's name tells its kind, as "stars" and "plays" do and "value" does not."""
    return simplified(name) not in _WEAK.split()


def is_weight_or_count(name: str) -> bool:
    """Whether a weight's name is also what some logs call their only value."""
    return simplified(name) in ("weight", "confidence")


def names_a_date(name: str) -> bool:
    """Whether a name, such as "order_date" or "shipped_at", is that of a date or a part of one."""
    return bool(re.search(_DATES, _words(name)))


def may_be_time(name: str) -> bool:
    """Whether a column of this name, if it holds times, may say when an event took place."""
    return not (re.search(_OTHER_DATES, _words(name)) or re.search(_NOT_VALUES, _words(name)))


def may_be_value(name: str) -> bool:
    """False for a name like an id's, a price's, a date's or a title's."""
    is_id = re.search(_NOT_VALUES, _words(name)) or re.fullmatch(r"\w{3,}(?<!pa|al|av|br)id", name)
    return not (is_id or names_a_record(name) or names_a_date(name) or role_of(name))


def names_a_record(name: str) -> bool:
    """Whether a name, such as "order_id", labels a row or a group of rows, and so never an item."""
    return bool(re.fullmatch(_RECORDS, _words(name)))


def names_a_count(name: str) -> bool:
    """Whether a value of this name, such as "plays" or "n_purchases", is a count."""
    if role_of(name) is None:
        return bool(re.search(_COUNTED, _words(name)))
    return role_of(name) in ("count", "weight")


def names_an_opinion(name: str) -> bool:
    """Whether a column of this name, such as "liked_it", may tell likes from dislikes."""
    return bool(re.search(r"like[ds]?\b|\b(thumbs?|vote|sentiment|opinion)\b", _words(name)))


def is_index(name: str) -> bool:
    """Whether this is the name under which pandas, Dask or Spark stores an index."""
    return bool(re.fullmatch(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)?", name))


def _words(name: str) -> str:
    """A name in lower-case words: "order id" for "orderID" and "Order_Id"."""
    return " ".join(
        re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200]).lower())
    )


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
