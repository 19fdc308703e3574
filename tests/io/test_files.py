"""A file as people save it reads as the clean one does, or gives an error that names the cause."""

import csv
import gzip
import io
import json
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import io as matrix_io
from scipy import sparse

from penchant import limits
from penchant.errors import InputError, LimitError, SettingError
from penchant.io import decoding, id_column
from penchant.io.reading import read

BODY = "ann,007,4.5\nann,7,0\nbob,7,-1\ncy,NA,3\n"
CLEAN = "user,item,rating\n" + BODY
ROWS = [("ann", "007", 4.5), ("ann", "7", 0), ("bob", "7", -1), ("cy", "NA", 3)]
FRAME = pl.DataFrame(ROWS, ["user", "item", "rating"], orient="row")


def rows(data, **options):
    return read(data, **options).to_frame().rows()


def each_line(change, text=CLEAN):
    return "".join(change(at, line) + "\n" for at, line in enumerate(text.splitlines()))


def reordered(text):
    return each_line(lambda _, line: ",".join(line.split(",")[::-1]), text)


FORMS = {
    **{
        f"separator {mark!r}": CLEAN.replace(",", mark) for mark in (",", ";", "\t", "|", "::", " ")
    },
    **{
        f"no header, {mark!r}": BODY.replace(",", mark) for mark in (",", ";", "\t", "|", "::", " ")
    },
    "aligned": each_line(lambda _, line: "  " + line.replace(",", "    ") + " "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": BODY.replace(",", " ").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"'),
    "quotes": each_line(lambda _, line: '"' + line.replace(",", '","') + '"'),
    "spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": each_line(lambda _, line: '"' + line.replace(",", '" , "') + '" '),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": "user,item,rating\n" + BODY.replace("\n", ",\n"),
    "title rows": "Ratings export 2025\nMade by: Kim, Lee\n\n" + CLEAN,
    "padded title": "Export,,\n,,\n" + CLEAN,
    "title and no header": "Export 2025\n" + BODY,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "extra columns": each_line(lambda at, line: f'{at or "id"},{line},"a, b|c"'),
    "stray quotes": each_line(lambda at, line: line + (',12" single' if at else ",format")),
    "index": each_line(lambda at, line: f"{at - 1 if at else ''},{line}"),
    "index and unknown names": each_line(lambda at, line: f"{at - 1},{line}" if at else ",a,b,c"),
    "index with no header cell": each_line(lambda at, line: f"{at},{line}" if at else line),
    "usual names in any order": reordered("CUSTOMER,movie_Id,Stars (1-5)\n" + BODY),
    "unknown names": "who,what,howmuch\n" + BODY,
    "minus sign": CLEAN.replace("-", "\u2212"),
    "full-width digits": CLEAN.replace("4.5", "\uff14\uff0e\uff15"),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines": FRAME.write_ndjson(),
    "JSON": json.dumps(FRAME.to_dicts(), indent=1),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file(form, saved):
    assert rows(saved(FORMS[form])) == ROWS


def test_standard_input_and_open_files(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    assert rows("-") == rows(io.StringIO(CLEAN)) == rows(io.BytesIO(CLEAN.encode())) == ROWS


def test_a_zipped_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("ratings.csv", CLEAN)
    assert rows(tmp_path / "a.zip") == ROWS


def test_parquet_as_a_file_a_folder_and_a_glob(tmp_path):
    FRAME.write_parquet(tmp_path / "all[1].parquet")
    FRAME.write_parquet(tmp_path / "by", partition_by="user")
    (tmp_path / "by" / "_SUCCESS").touch()
    for name in ("all[1].parquet", "by", "by/*/*.parquet"):
        assert rows(tmp_path / name) == ROWS


def test_a_workbook_with_a_title_and_an_empty_first_sheet(workbook):
    path = workbook([], [["Export"], [], FRAME.columns, *ROWS], [["a", "b", 1.25e-12]])
    assert rows(path) == ROWS
    assert rows(path, sheet=3) == [("a", "b", np.float32(1.25e-12))]


def test_a_sheet_that_is_cut_short_is_an_error(workbook, tmp_path):
    with zipfile.ZipFile(workbook(ROWS)) as whole, zipfile.ZipFile(tmp_path / "cut", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name).partition(b"</v>")[0])
    with pytest.raises(InputError, match="not a whole xlsx"):
        read(tmp_path / "cut")


def test_a_cell_far_from_the_table_is_refused(workbook, tmp_path):
    with zipfile.ZipFile(workbook(ROWS)) as near, zipfile.ZipFile(tmp_path / "far", "w") as far:
        for name in near.namelist():
            far.writestr(name, near.read(name).replace(b'r="B1"', b'r="Btime1"'))
    with pytest.raises(LimitError, match="columns"):
        read(tmp_path / "far")


def test_a_failed_formula_is_not_a_blank(workbook):
    with pytest.raises(InputError, match=r"row 3, column 'rating': '#DIV/0!'"):
        read(workbook([FRAME.columns, ROWS[0], ["bob", "x", "#DIV/0!"]]))


@pytest.mark.parametrize(
    ("name", "write"), [("a.mtx", matrix_io.mmwrite), ("a.npz", sparse.save_npz)]
)
def test_matrix_files_keep_their_shape_and_zeros(name, write, tmp_path):
    write(tmp_path / name, sparse.csr_array(([0.0, 2.5], ([0, 2], [1, 0])), (4, 2)))
    assert rows(tmp_path / name) == [(0, 1, 0), (2, 0, 2.5)]
    assert len(read(tmp_path / name).users) == 4


def test_other_encodings_must_be_named(saved):
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        path = saved("user,item,rating\nZoë,x,1\n".encode(encoding))
        with pytest.raises(InputError, match="--encoding"):
            read(path)
        assert rows(path, encoding=encoding) == [("Zoë", "x", 1)]
    with pytest.raises(SettingError, match="not an encoding"):
        read(path, encoding="klingon")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("user,item,rating\n,,\n", "no rows"),
        ("user,item,rating\nann,x,\n", "no rows"),
        (CLEAN + "\nann,x,#DIV/0!\n", r"line 7, column 'rating': '#DIV/0!'"),
        (CLEAN + "ann,x,inf\n", r"line 6.*'inf'"),
        (CLEAN + '"a\nb",x,1\nann,x,good\n', r"line 8.*'good'"),
        ("ann,x,#DIV/0!\n" + BODY, "line 1"),
        (CLEAN + ",x,1\n", r"line 6, column 'user'.*missing"),
        (CLEAN + "\nann, ,1\n", r"line 7, column 'item'.*missing"),
        (CLEAN + "ann,x,4,5\n", r"line 6: '5' lies beyond"),
        ("user,item,rating\nann,x,4,5\nbob,x,3,5\n", "line 2"),
        (CLEAN + 'ann,"x,4\nbob,y,2\n', r"line 6.*never closed"),
        (CLEAN + 'ann,"x,4\nbob,"y",2\n', r"line 6.*never closed"),
        (CLEAN + "ann,x,1e39\n", "largest"),
        ("user,item,rating,score\nann,x,1,2\n", r"'rating', 'score'.*--rating"),
        ("Date,Name,Year,Rating\n2025-01-04,Heat,1995,4.5\n", "no column identifies a user"),
        ('user,item,plays\nann,x,"1,234"\nann,y,5\n', r"line 2.*--decimal"),
        ("user;item;plays\nann;x;1.234\nann;y;5\n", r"line 2.*--decimal"),
        ("0,1,2\n3,4,5\n", "--header"),
        ("1,2,881250949\n1,3,881250950\n", "--time"),
        (FORMS["gzip"][:-12], "cut short"),
        (b"%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 1\0\n", "damaged"),
        (b"PAR1\x15 and no more", "damaged"),
    ],
)
def test_an_error_names_the_place_the_value_and_the_remedy(text, message, saved):
    with pytest.raises(InputError, match=message):
        read(saved(text))


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="no file"):
        read(tmp_path / "absent.csv")


def test_each_decision_has_an_option(saved):
    path = saved("x!y\nwho!a!b!c\n9!ann!x!1,234\n")
    chosen = {"user": 2, "item": "B", "rating": 4, "separator": "!", "skip": 1, "header": True}
    assert rows(path, **chosen, decimal=".") == [("ann", "x", 1234)]
    assert rows(path, **chosen, decimal=",") == [("ann", "x", np.float32(1.234))]
    assert rows(saved(CLEAN), rating=False)[0] == ("ann", "007", 1)
    with pytest.raises(InputError, match="no column 'viewer'"):
        read(path, user="viewer")


@pytest.mark.parametrize(
    "cells", [["1.234,5", "1.234", "2"], ["1,234.5", "1,234", "2"], ["1 234,5", "1234", "+2"]]
)
def test_digit_groups_are_read_where_the_file_shows_its_decimal_mark(cells, saved):
    text = "user;item;rating\n" + "".join(f"a;{at};{cell}\n" for at, cell in enumerate(cells))
    assert read(saved(text)).pairs.data.tolist() == [1234.5, 1234, 2]


def test_blank_values_are_skipped_and_counted(saved):
    ratings = read(saved(CLEAN + "x,x,\nx,y,NaN\nx,z,N/A\nx,w\nx,v,?\n"), blank="?")
    assert ratings.to_frame().rows() == ROWS
    assert len(ratings.users) == 3
    assert "Skipped 5 rows with no value." in ratings.report


def test_a_fourth_column_of_timestamps_is_the_time(saved):
    text = "1::0120735::9::1363245118\n2::2592910::10::1362901837\n"
    assert [row[:3] for row in rows(saved(text))] == [(1, "0120735", 9), (2, "2592910", 10)]
    assert read(saved(text)).events.times.tolist() == [1363245118 * 10**6, 1362901837 * 10**6]


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("10", "9"),
        ("1.7", "1.2"),
        ("2025-02-01", "2025-01-02 23:00"),
        ("2025-01-01T09:00:00Z", "2025-01-01T10:00:00+02:00"),
        ("01.02.2025", "02.01.2025"),
        ("01/02/2025", "13/01/2025"),
        ("2/1/25 1:00 PM", "1/13/25 2:00 AM"),
        ("1 Feb 2025", "2 January 2025"),
    ],
)
def test_the_latest_of_a_repeated_pair_wins(later, earlier, saved):
    ratings = read(saved(f"user,item,rating,date\na,x,5,{later}\na,x,2,{earlier}\n"))
    assert ratings.pairs.data.tolist() == [5]
    assert "Merged 1 repeat of a pair: the latest by time won." in ratings.report


def test_day_or_month_first_matters_only_where_order_does(saved):
    text = "user,item,rating,date\na,x,5,01/02/2025\na,y,2,02/01/2025\n"
    assert len(read(saved(text))) == 2
    with pytest.raises(InputError, match="--day-first"):
        read(saved(text)).required_times()
    path = saved(text.replace(",y,", ",x,"))
    with pytest.raises(InputError, match="--day-first"):
        read(path)
    assert [rows(path, day_first=first)[0][2] for first in (True, False)] == [5, 2]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("user,item\na,x\na,x\n", "counts"),
        ("user,item,date\na,x,2025-01-01\na,x,2025-01-02\n", "counts"),
        ("user,item,plays\na,x,0\na,x,2\n", "counts"),
        ("user,item,stars\na,x,5\na,x,2\n", "ratings"),
    ],
)
def test_columns_tell_counts_from_ratings(text, kind, saved):
    ratings = read(saved(text))
    assert (ratings.kind, ratings.pairs.data.tolist()) == (kind, [2])


def test_limits_are_refused(saved, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK", 64)
    monkeypatch.setattr(limits, "LINE_LENGTH", 100)
    with pytest.raises(LimitError, match="line over 100"):
        read(saved(CLEAN + "x" * 500 + ",y,1\n"))
    monkeypatch.setattr(limits, "UNPACKED_SIZE", 1000)
    with pytest.raises(LimitError, match="unpacked size"):
        read(saved(gzip.compress(CLEAN.encode() + b"\n" * 5000)))


def test_blocks_may_end_anywhere(saved, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK", 100)
    body = "".join(f'{at},"line\n{at}, ""two""",{at % 5}\n\n' for at in range(60))
    text = "user,item,rating\n" + body + "007,x,1\n"
    expected = {(str(at), f'line\n{at}, "two"', at % 5) for at in range(60)} | {("007", "x", 1)}
    assert set(rows(saved(text))) == expected
    with pytest.raises(InputError, match="line 183"):
        read(saved(text + " ,x,1\n"))
    assert len(read(saved("a, b\n" * 70 + "1,2,3\n4,5,6\n"), skip=70)) == 2


labels = st.text("ab07 ,;|\t\"'é語.:-\n", min_size=1, max_size=5).map(lambda text: f"i{text}d")


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    cells=st.dictionaries(
        st.tuples(st.integers(0, 2**63 - 1), labels), st.integers(-40, 40), min_size=1, max_size=6
    ),
    separator=st.sampled_from(",;\t| "),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    order=st.permutations(range(3)),
    top=st.sampled_from(["", "\ufeff", "Export\n\n"]),
    decimal=st.sampled_from(".,"),
    packed=st.booleans(),
)
def test_any_table_in_any_form_reads_back(
    cells, separator, line_end, quoting, order, top, decimal, packed
):
    expected = sorted((user, item, value / 4) for (user, item), value in cells.items())
    if separator == " ":
        quoting = csv.QUOTE_ALL
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    for row in [("userId", "ISBN", "stars"), *expected]:
        row = (*row[:2], str(row[2]).replace(".", decimal))
        writer.writerow([row[at] for at in order])
    content = (top + text.getvalue()).replace("\n", line_end).encode()
    assert rows(io.BytesIO(gzip.compress(content) if packed else content)) == expected


ODD_CELLS = [
    "007",
    "+7",
    "-0",
    "-7",
    " 7",
    "7 ",
    '"7"',
    '"07"',
    "1e3",
    "1.0",
    "3000000000",
    "x",
    "",
]
ODD_CELLS += ["n/a", "inf", "1,5", '"1,5"', "'=a", '"a\nb"', "\t08", "é", "-", "0", "7\n"]


def outcome(path):
    try:
        ratings = read(path)
    except InputError as error:
        return str(error)
    return ratings.to_frame().rows(), ratings.report


@pytest.mark.parametrize("odd", ODD_CELLS)
@pytest.mark.parametrize(
    ("separator", "prefix"), [(",", ""), (",", "film "), ("\t", ""), ("::", "é")]
)
def test_a_late_odd_cell_reads_as_it_would_in_the_first_block(
    saved, monkeypatch, odd, separator, prefix
):
    for column in range(3):
        table = [[str(at), f"{prefix}{at % 9}", str(at % 5 + 0.5)] for at in range(90)]
        table[70][column] = odd
        lines = map(separator.join, [["user", "item", "rating"], *table])
        path = saved("\n".join(lines))
        with monkeypatch.context() as patch:
            patch.setattr(decoding, "BLOCK", 200)
            patch.setattr(id_column, "FEW", 30)
            in_blocks = outcome(path)
        assert in_blocks == outcome(path)


@pytest.mark.parametrize("odd", ['"007"', "1.5", "3000000000", "null", '"x"'])
def test_a_late_odd_value_in_json_lines_reads_as_it_would_at_first(saved, monkeypatch, odd):
    for column in range(3):
        table = [[at, at % 9, at % 5] for at in range(60)]
        table[50][column] = odd
        path = saved("".join(f'{{"user":{u},"item":{i},"rating":{r}}}\n' for u, i, r in table))
        with monkeypatch.context() as patch:
            patch.setattr(decoding, "BLOCK", 400)
            in_blocks = outcome(path)
        assert in_blocks == outcome(path)


def test_a_last_row_of_totals_is_no_rating(saved):
    text = "user,item,rating\nann,1,3\nbob,2,4\ncy,1,1\n"
    for last in "Total,4,8", "all,Average,2.67":
        with pytest.raises(InputError, match="sums up the others"):
            read(saved(text + last))
    assert len(read(saved(text + "Total,4,5"))) == 4


def test_a_zip_whose_member_has_no_name_is_damaged(tmp_path):
    with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
        archive.writestr("x", CLEAN)
    content = (tmp_path / "packed.zip").read_bytes()
    name = content.rindex(b"PK\x01\x02") + 46
    (tmp_path / "packed.zip").write_bytes(content[:name] + b"\0" + content[name + 1 :])
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / "packed.zip")


def test_long_text_ids_stay_distinct_across_blocks(saved, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK", 2000)
    expected = [(f"{at % 50}@example.org", f"film-{at % 997}", at % 5 + 1) for at in range(3000)]
    text = "user,item,rating\n" + "".join("{},{},{}\n".format(*row) for row in expected)
    assert rows(saved(text)) == sorted(expected)
