"""Compressed files, archives, several files as one table, and files that hold no table."""

import bz2
import gzip
import io
import pickle
import tarfile
import zipfile

import polars as pl
import pytest
import xlsxwriter

from penchant import read
from penchant.errors import InputError
from penchant.io import parts
from penchant.io.compression import zstd

TEXT = b"user,item,rating\nann,1,4\nbob,2,2.5\n"
ROWS = [("ann", 1, 4.0), ("bob", 2, 2.5)]
MATRIX = "%%MatrixMarket matrix coordinate {} general\n% note\n2 2 2\n1 1 3\n{}\n"


def rows(data, **options):
    return read(data, **options).to_frame().rows()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def tarred():
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return content.getvalue()


FORMS = {
    "zstd": zstd.compress(TEXT),
    "zstd in two frames": zstd.compress(TEXT[:20]) + zstd.compress(TEXT[20:]),
    "bzip2 -1": bz2.compress(TEXT, 1),
    "zip from macOS": zipped({"d/.DS_Store": b"\0", "__MACOSX/d/._a": b"\0", "d/a.csv": TEXT}),
    "zipped gzip": zipped({"Thumbs.db": b"\0", "a.csv.gz": gzip.compress(TEXT)}),
    "Feather": pl.read_csv(TEXT).write_ipc(None, compression="zstd").getvalue(),
    "Arrow stream": pl.read_csv(TEXT).write_ipc_stream(None).getvalue(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_read_and_is_an_error_when_cut_short(form, saved):
    assert rows(saved(FORMS[form])) == rows(io.BytesIO(FORMS[form])) == ROWS
    with pytest.raises(InputError, match="damaged or cut short"):
        read(saved(FORMS[form][:-20]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps(ROWS), "pickle"),
        (tarred(), "tar archive"),
        (b"%PDF-1.7\n1 0 obj\n", "PDF"),
        (zipped({"ratings.csv": TEXT, "movies.csv": TEXT}), "'ratings.csv', 'movies.csv'"),
    ],
)
def test_a_file_that_is_no_table_is_called_what_it_is(content, cause, saved):
    with pytest.raises(InputError, match=cause) as caught:
        read(saved(content))
    assert "encoding" not in str(caught.value)


@pytest.fixture(params=[1, 10_000], ids=["streamed", "in the first batch"])
def days(request, monkeypatch, saved, tmp_path):
    monkeypatch.setattr(parts, "_HEAD_ROWS", request.param)
    saved("user,item,rating\n", "day-0.csv")
    saved("user,item,rating,note\nann,1,4,a\nbob,2,1,b\n", "day-1.csv")
    saved("", "day-2.csv")
    saved(gzip.compress(b"Rating;User;Item;Shop\n2.5;bob;2;x\n"), "day-3.csv.gz")
    return tmp_path / "day-*"


def test_a_glob_or_folder_of_text_files_is_one_table(days):
    assert rows(days) == rows(days.parent) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,rating\ncy,1,2\ncy,2,x\n", r"day-4\.csv, line 3, column 'rating': 'x'"),
        ("user,item\ncy,1\n", r"day-4\.csv has no column 'rating'"),
        ("user,item,rating,time\ncy,1,2,3\n", r"day-4\.csv has an added column 'time'"),
        ("3,1,2\n", r"day-4\.csv has another header"),
    ],
)
def test_an_error_names_the_file_among_several(text, message, days, saved):
    saved(text, "day-4.csv")
    with pytest.raises(InputError, match=message):
        read(days)


def test_text_files_have_partition_keys_too(tmp_path):
    for user, line in (("ann", "1,4"), ("bob", "2,2.5")):
        (tmp_path / f"user={user}").mkdir()
        (tmp_path / f"user={user}/part.csv").write_text(f"item,rating\n{line}\n")
    assert rows(tmp_path) == ROWS


def test_parquet_beside_csv_is_not_read_in_part(saved, tmp_path):
    pl.read_csv(saved(TEXT)).write_parquet(tmp_path / "old.parquet")
    with pytest.raises(InputError, match=r"both Parquet files and others, such as table\.csv"):
        read(tmp_path)


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        for name, table in (("old", [("cy", 3, 2)]), ("new", ROWS)):
            sheet = book.add_worksheet(name)
            for number, row in enumerate([("user", "item", "rating"), *table]):
                sheet.write_row(number, 0, row)
        sheet.activate()
        book.worksheets()[0].hide()
    assert rows(tmp_path / "book.xlsx") == ROWS
    assert rows(tmp_path / "book.xlsx", sheet="old") == [("cy", 3, 2)]


def test_a_fraction_in_an_integer_matrix_is_kept(saved):
    assert rows(saved(MATRIX.format("integer", "2 2 4.5"))) == [(0, 0, 3), (1, 1, 4.5)]


@pytest.mark.parametrize(
    ("field", "entry", "line"),
    [("real", "2 2 4,5", 5), ("real", "2 1.5 4", 5), ("real", "2 2 4 7", 5), ("pattern", "2 2", 4)],
)
def test_no_part_of_a_matrix_entry_is_dropped(field, entry, line, saved):
    with pytest.raises(InputError, match=f"line {line}: .* is not an entry"):
        read(saved(MATRIX.format(field, entry)))
