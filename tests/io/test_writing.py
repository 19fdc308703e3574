import io
import json
import os
import shutil
import stat
import subprocess
import sys

import polars as pl
import pytest

from penchant.errors import OutputError
from penchant.io.output import atomic, check_output
from penchant.io.reading import read
from penchant.io.table import Dialect
from penchant.io.writing import write_table

IDS = ["=1+1", "+x", "-5", "-x", "@a", "'=b", "'-5", "'c", "007", 'a,"b"\nc', "\x1b[31m"]
FRAME = pl.DataFrame({"user": 2**63 - 1, "item": sorted(IDS), "rating": 1.5})
EXTENSIONS = [
    "csv",
    "tsv",
    "csv.gz",
    "tsv.zst",
    "csv.bz2",
    "feather",
    "json",
    "jsonl",
    "parquet",
    "xlsx",
]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_any_id_survives_any_format(extension, tmp_path):
    path = tmp_path / f"out.{extension}"
    write_table(iter([FRAME[:0], FRAME[:4], FRAME[4:]]), path)
    assert read(path).to_frame().rows() == FRAME.rows()
    assert list(tmp_path.iterdir()) == [path]


def test_formulas_get_an_apostrophe_in_csv_only():
    frame, streams = (
        pl.DataFrame({"item": ["=A1", "-5", "a"], "score": -1}),
        [io.StringIO() for _ in range(3)],
    )
    assert write_table(frame, streams[0]) == 1
    assert streams[0].getvalue() == "item,score\n'=A1,-1\n-5,-1\na,-1\n"
    assert write_table(frame, streams[1], escape=False) == 0
    assert "'" not in streams[1].getvalue()
    write_table(frame, streams[2], format="json")
    assert json.loads(streams[2].getvalue()) == frame.to_dicts()


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_ctrl_c_leaves_the_old_file(extension, saved):
    def frames():
        yield FRAME
        raise KeyboardInterrupt

    path = saved("old", f"out.{extension}")
    with pytest.raises(KeyboardInterrupt):
        write_table(frames(), path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


@posix
def test_a_kill_leaves_the_old_file(saved):
    script = (
        "import os, sys; from penchant.io.output import atomic\n"
        "with atomic(sys.argv[1]) as draft: draft.write_text('half'); os.kill(os.getpid(), 9)"
    )
    path = saved("old")
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -9
    assert path.read_text() == "old"


@posix
def test_running_out_of_space_leaves_the_old_file(saved):
    script = """
import resource, sys, numpy as np, polars as pl
from penchant.io.writing import write_table
from penchant.errors import OutputError
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
for path in sys.argv[1:]:
    try:
        write_table(pl.DataFrame({"a": np.random.rand(5000)}), path)
    except OutputError:
        print("refused")
"""
    paths = [saved("old", f"out.{extension}") for extension in EXTENSIONS]
    result = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True)
    assert (result.stdout.split(), result.stderr) == (["refused"] * len(paths), "")
    assert [path.read_text() for path in paths[0].parent.iterdir()] == ["old"] * len(paths)


@posix
def test_links_are_followed_and_permissions_kept(saved):
    path = saved("old")
    path.chmod(0o640)
    link = path.with_name("link")
    link.symlink_to(path)
    with atomic(link) as draft:
        draft.write_text("new")
    assert link.is_symlink()
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o640)


@posix
def test_a_device_is_written_to_and_not_replaced(capfd):
    write_table(pl.DataFrame({"a": [1]}), "/dev/stdout")
    assert capfd.readouterr().out == "a\n1\n"


def test_bad_outputs_are_refused_before_any_work(saved, tmp_path):
    path = saved("old", "in.parquet")
    for given in (path, tmp_path, str(tmp_path / "*.parquet")):
        with pytest.raises(OutputError, match="also an input"):
            check_output(tmp_path / "." / path.name, [None, given])
    with pytest.raises(OutputError, match="no folder"):
        check_output(tmp_path / "absent" / "out.csv")
    with pytest.raises(OutputError, match="is a folder"):
        check_output(tmp_path)


def test_a_read_only_folder_is_refused(tmp_path):
    folder = tmp_path / "locked"
    folder.mkdir(0o555)
    if os.access(folder, os.W_OK):
        pytest.skip("this user may write anywhere")
    with pytest.raises(OutputError, match="Cannot write"):
        check_output(folder / "out.csv")


def test_a_gzip_file_records_no_name(tmp_path):
    for name in "a.csv.gz", "b.csv.gz":
        write_table(FRAME, tmp_path / name)
    assert (tmp_path / "a.csv.gz").read_bytes() == (tmp_path / "b.csv.gz").read_bytes()


def test_a_stream_that_translates_line_ends_gets_no_second_cr():
    windows = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="\r\n")
    write_table(pl.DataFrame({"a": [1]}), windows, dialect=Dialect(line_end="\r\n"))
    windows.flush()
    assert windows.buffer.getvalue() == b"a\r\n1\r\n"


def test_a_file_that_is_a_mount_point_is_refused_before_any_work(saved):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    script = "import sys; from penchant.io.output import check_output; check_output(sys.argv[1])"
    shell = 'mount --bind "$1" "$2" && exec "$3" -c "$4" "$2"'
    files = saved("old", "on the host"), saved("", "out.csv")
    command = ["unshare", "-rm", "sh", "-c", shell, "sh", *files, sys.executable, script]
    assert "is a mount point" in subprocess.run(command, capture_output=True, text=True).stderr
