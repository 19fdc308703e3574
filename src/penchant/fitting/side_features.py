"""The attributes of the users or items of a fit, in the order of its vocabularies."""

import re
from typing import TYPE_CHECKING

import numpy as np

from penchant.data.encoding import dense_features
from penchant.data.ids import canonical
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.kernels.arrays import Floats

if TYPE_CHECKING:
    from penchant.io.attributes import Attributes

# What spreadsheets and keyboards make of an integer: 1E+05, 1,234, full-width digits, n/a, #REF!
_DAMAGED_NUMBER = re.compile(
    r"[\d\W]+(e[+-]\d+)?|#.*|n/?a|nan|null|none|-?inf(inity)?", re.IGNORECASE
)


def features_of(table: "Attributes | None", ids: Vocabulary, noun: str) -> Floats | None:
    """A row of centred dense features for each id. An id missing from the table gets zeros."""
    if table is None:
        return None
    rows = table.ids.find(ids.ids)
    if rows.max() < 0:
        raise InputError(
            f"None of the {noun}s with ratings, such as {ids.labels([0])[0]!r}, is in the {noun} "
            f"attributes, whose ids are like {table.ids.labels([0])[0]!r}. Use the same ids."
        )
    if table.ids.is_text and not ids.is_text:
        unmatched = table.ids.ids[ids.find(table.ids.ids) < 0]
        for id in filter(_DAMAGED_NUMBER.fullmatch, unmatched):
            if isinstance(canonical(id), str):
                raise InputError(
                    f"The {noun} attributes have the id {id[:60]!r}, and the {noun}s with ratings "
                    "are integers, which would all come back as text. Correct or remove its row."
                )
    return np.where((rows >= 0)[:, None], dense_features(table.features)[0][rows], np.float32(0))
