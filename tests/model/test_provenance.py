"""Who may read what is written, and what happens when two write one model."""

import os
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import penchant
from penchant.cli import run
from penchant.errors import OutputError

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
as_root = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs root")

SOLVER = penchant.ALS(rank=2, epochs=2)
BATCH = (["cy"], [1], [4])


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """The model of the public ratings.csv, saved as m, beside a private copy of that file."""
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)
    for name in "ratings.csv", "private.csv":
        Path(name).write_text("user,item,rating\nann,1,4\nann,2,2\nbob,1,5\nbob,3,1\n")
    Path("private.csv").chmod(0o600)
    (fitted := penchant.fit("ratings.csv", SOLVER)).save("m")
    yield fitted
    os.umask(umask)


def mode(name):
    return stat.S_IMODE(Path(name).stat().st_mode)


def test_a_model_is_no_more_readable_than_any_file_that_it_came_from(model):
    model.save("private")
    Path("private").chmod(0o600)
    with Path("private.csv").open() as file:
        from_open_file = penchant.fit(file, SOLVER)
    for number, private in enumerate(
        [
            from_open_file,
            penchant.fit("priv*.csv", SOLVER),
            penchant.fit(penchant.split("private.csv", 1)[0], SOLVER),
            penchant.fit("ratings.csv", SOLVER, start=penchant.load("private")),
            penchant.load("private").update(BATCH),
            model.update("private.csv"),
        ]
    ):
        private.save(f"new-{number}")
        assert mode(f"new-{number}") == 0o600
    assert mode("m") == 0o644
    from_open_file.save("m")
    assert mode("m") == 0o600


@pytest.mark.parametrize(
    "line",
    [
        "fit private.csv --solver als -o new",
        "fit ratings.csv --solver als --user-attributes ages.csv -o new",
        "update m --remove-user bob -o new",
        "recommend m --all -o new",
        "complete ages.csv -o new",
    ],
)
def test_a_command_writes_nothing_more_readable_than_its_inputs(line):
    Path("ages.csv").write_text("user,age,height\nann,30,170\nbob,41,\ncy,52,181\n")
    Path("ages.csv").chmod(0o600)
    Path("m").chmod(0o600)
    assert run(line.split()) == 0
    assert mode("new") == 0o600


@as_root
def test_the_group_that_may_read_the_ratings_may_read_the_model():
    os.chown("private.csv", -1, 4321)
    Path("private.csv").chmod(0o640)
    penchant.fit("private.csv", SOLVER).save("new")
    assert (mode("new"), Path("new").stat().st_gid) == (0o640, 4321)


@as_root
def test_an_update_in_place_keeps_the_owner_group_and_mode():
    os.chown("m", 1234, 4321)
    Path("m").chmod(0o640)
    assert run(["update", "m", "--remove-user", "bob"]) == 0
    assert (mode("m"), Path("m").stat().st_uid, Path("m").stat().st_gid) == (0o640, 1234, 4321)


def test_the_next_write_removes_a_killed_writers_draft():
    before, script = (
        set(Path().iterdir()),
        (
            "import os; from penchant.io.output import atomic\n"
            "with atomic('m') as draft: draft.write_text('bob'); os.kill(os.getpid(), 9)"
        ),
    )
    subprocess.run([sys.executable, "-c", script])
    assert [mode(draft) for draft in Path().glob(".m.*.tmp")] == [0o600]
    assert run(["update", "m", "--remove-user", "bob"]) == 0
    assert set(Path().iterdir()) == before


def test_every_writer_waits_for_the_lock_and_can_give_up(model, capsys):
    held, done = threading.Event(), threading.Event()

    def slow_update():
        with penchant.lock("m"):
            held.set()
            done.wait()
            penchant.load("m").update(BATCH).save("m")

    (other := threading.Thread(target=slow_update)).start()
    try:
        held.wait()
        with pytest.raises(OutputError, match="still writing"):
            model.save("m", wait=0)
        for line in "fit ratings.csv --solver als -o m", "update m --remove-user bob":
            assert run([*line.split(), "--wait", "0.1"]) == 1
            assert "--wait" in capsys.readouterr().err
    finally:
        done.set()
    model.update(remove_users=["bob"]).save("m")
    other.join()
    assert penchant.load("m").users.tolist() == ["ann"]


def test_an_update_cannot_overwrite_a_model_that_was_saved_meanwhile(model):
    loaded = penchant.load("m")
    loaded.update(BATCH).save("m")
    loaded.update(remove_users=["bob"]).save("m")
    penchant.fit("ratings.csv", SOLVER, seed=1).save("m")
    refit = Path("m").read_bytes()
    with pytest.raises(OutputError, match="replaced after this model was loaded"):
        loaded.update(BATCH).save("m")
    assert Path("m").read_bytes() == refit
