"""What each type of event is worth. The heaviest type is the goal, and a negative one a dislike."""

import re
from collections.abc import Mapping
from typing import Any

from penchant.errors import SettingError
from penchant.limits import real

# The usual order of a shop's or a media site's events. Only the order matters much, since the
# default fit learns what each type is worth.
_USUAL_WORDS = {
    -5.0: "dislike disliked thumbsdown downvote hide hidden notinterested",
    0.0: "impression skip skipped removefromcart remove unlike return refund cancel"
    " productremoved orderrefunded ordercancelled",
    1.0: "view viewed viewitem pageview productview pv visit detail browse open search"
    " productviewed detailview",
    1.5: "click clicked clickout selectitem productclicked",
    2.0: "play played listen watch watched read stream download share comment",
    2.5: "wishlist addtowishlist fav favorite favourite save saved bookmark follow"
    " productaddedtowishlist",
    3.0: "cart addtocart addcart basket addtobasket like liked thumbsup upvote"
    " productadded addedtocart",
    4.0: "checkout begincheckout checkoutstarted",
    5.0: "purchase purchased buy bought order ordered transaction sale conversion booking book"
    " ordercompleted placedorder",
}
_USUAL = {word: weight for weight, words in _USUAL_WORDS.items() for word in words.split()}


def event_weights_for(names: tuple[str, ...], given: Any = None) -> dict[str, float]:
    """The weight of each of a log's types: as given, or else as its name usually means."""
    shown = ", ".join(map(repr, names[:12]))
    if given is None:
        weights = {name: _usual_weight(name) for name in names}
        if len(names) == 1 and not (weights[names[0]] or 0) < 0:
            return {names[0]: 1.0}
    elif not names:
        raise SettingError(
            "event_weights needs a column of event types, and the data has none. Name it with "
            "event= (--event)."
        )
    elif isinstance(given, Mapping):
        by_name = {
            str(name).strip().casefold(): real(f"The weight of {name!r}", weight, -1e6, 1e6)
            for name, weight in given.items()
        }
        weights = {name: by_name.get(name) for name in names} | by_name
    else:
        raise SettingError(
            f"event_weights must be like {{'view': 1, 'buy': 5}}, not {given!r:.60}."
        )
    known = {name: weight for name, weight in weights.items() if weight is not None}
    if missing := [name for name in names if name not in known]:
        raise SettingError(
            f"The event type {missing[0]!r} has no weight. Give one for each of {shown} with "
            "event_weights= (--event-weights). Lists predict the heaviest; 0 ignores a type."
        )
    if names and max(known[name] for name in names) <= 0:
        raise SettingError(
            f"None of the event types {shown} has a weight above 0, so lists have nothing to "
            "predict. Give weights with event_weights= (--event-weights)."
        )
    return known


def _usual_weight(name: str) -> float | None:
    word = re.sub(r"[\W_]", "", name)
    return _USUAL.get(word, _USUAL.get(word.removesuffix("s")))
