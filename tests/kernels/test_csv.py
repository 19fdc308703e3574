"""The one-pass parser agrees with Python's own, or gives up."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penchant.kernels import csv

KINDS = np.array([csv.TEXT, csv.SKIP, csv.DECIMAL, csv.INTEGER])
texts = st.text("ab é'.0", max_size=20).map("x{}".format)
decimals = st.from_regex(r"-?[0-9]{1,7}(\.[0-9]{0,8})?", fullmatch=True)
integers = st.integers(0, 999) | st.integers(0, 10**18 - 1)


def parsed(text):
    out = np.zeros((4, text.count("\n")), np.int64)
    codes = np.frombuffer(text.encode(), np.uint8)
    return out if csv.parse_plain(codes, ord(","), KINDS, out, out.view(np.float64)) else None


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(texts, texts, decimals, integers), min_size=1, max_size=8))
def test_plain_rows_parse_exactly(rows):
    text = "".join(",".join(map(str, row)) + "\n" for row in rows * 2)
    keys, checks, values, numbers = parsed(text)
    ids, _, written, expected = zip(*rows * 2, strict=True)
    assert values.view(np.float64).tolist() == list(map(float, written))
    assert numbers.tolist() == list(expected)
    content, copied = np.frombuffer(text.encode(), np.uint8), np.empty(4 * len(text), np.uint8)
    size = csv.copy_cells(content, ord(","), checks.view(np.uint64), copied)
    assert copied[:size].tobytes().decode().splitlines() == list(ids)
    assert len(set(zip(keys, checks >> 32, ids, strict=True))) == len(set(keys)) == len(set(ids))


def test_every_byte_of_a_text_counts_in_both_of_its_hashes():
    ids = ["a" * at + "b" + "a" * rest for at in range(26) for rest in range(26)]
    keys, checks, *_ = parsed("".join(f"{id},x,1,1\n" for id in ids))
    assert len(set(keys)) == len(set(checks >> 32)) == len(ids)


@pytest.mark.parametrize(
    "row",
    [
        *(f"a,b,1,{cell}" for cell in ("007", "+7", "-7", "7.0", "7 ", "", "9" * 19, "7,8")),
        *(f"a,b,{cell},7" for cell in ("1e3", "", "-", "nan", "0.12345678901234567")),
        *(f"{cell},b,1,7" for cell in ("", " a", '"a"', "'=a")),
        'a,"b,1,7',
        "a,b",
        "",
    ],
)
def test_anything_else_is_left_to_the_full_parser(row):
    assert parsed("a,b,1.5,7\n" * 2) is not None
    assert parsed(f"a,b,1.5,7\n{row}\n") is None
