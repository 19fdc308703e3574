"""Real faults, in real processes."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import penchant

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and fork")

PRELUDE = """
import os, signal, sys
import numpy as np
import penchant
def data(size):
    rng = np.random.default_rng(0)
    return *np.divmod(rng.choice(size * 10, size, replace=False), 300), rng.integers(1, 6, size)
"""


def start(code, cwd, **environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=cwd, env=os.environ | environment, text=True, **pipes)


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out


# Past this size a write fails as on a full disk, or, with the signal's default action, kills.
HALF_WAY = """
import resource
from penchant.cli import main
model = penchant.load("model.penchant")
model.update(([1], ["film 001"], [2]))
open("new.csv", "w").write("user,item,rating\\n1,film 001,2\\n")
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize("model.penchant") // 2,) * 2)
"""
WRITES = {
    "save": "model.save('model.penchant')",
    "update": "sys.argv[1:] = 'update model.penchant new.csv'.split(); sys.exit(main())",
}


@pytest.mark.parametrize("write", WRITES)
def test_a_kill_half_way_through_a_write_leaves_the_old_file(default_model, tmp_path, write):
    default_model.save(path := tmp_path / "model.penchant")
    before = path.read_bytes()
    code = f"{HALF_WAY}signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n{WRITES[write]}"
    finish(start(code, tmp_path), -signal.SIGXFSZ)
    assert path.read_bytes() == before


def test_a_write_that_runs_out_of_space_leaves_the_old_file_and_no_other(default_model, tmp_path):
    default_model.save(path := tmp_path / "model.penchant")
    before = path.read_bytes()
    code = f"{HALF_WAY}try: {WRITES['save']}\nexcept penchant.PenchantError as error: print(error)"
    assert "Cannot write model.penchant" in finish(start(code, tmp_path))
    assert path.read_bytes() == before
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.penchant", "new.csv"]


@pytest.mark.parametrize("name", ["SGD", "CoordinateDescent", "Bayesian"])
def test_ctrl_c_ends_a_fit_and_the_next_one_works(name, tmp_path):
    code = f"""
        def running(stage, done, total):
            if done == 2: print("running", flush=True)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            penchant.fit(data(300_000), penchant.{name}(epochs=10**6), progress=running, threads=4)
        except KeyboardInterrupt:
            print(len(penchant.fit(data(300_000), penchant.{name}(epochs=3)).curve))
    """
    process = start(code, tmp_path)
    assert process.stdout.readline() == "running\n"
    time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert finish(process) == "3\n"


def test_a_child_forked_after_a_fit_can_fit_and_recommend(tmp_path):
    code = """
        def answer():
            model = penchant.fit(data(200_000), penchant.ALS(epochs=2), threads=2)
            print(model.recommend(1, 3), model.predict([1, 2], [3, 4]), flush=True)
        answer()
        if os.fork() == 0:
            signal.alarm(120)
            answer()
            os._exit(0)
        sys.exit(os.wait()[1] != 0)
    """
    parent, child = finish(start(code, tmp_path)).splitlines()
    assert parent == child


def test_fits_and_lists_from_many_threads_at_once_match_those_made_alone(train, default_model):
    shared = default_model.update(remove_users=[0])  # nothing cached yet
    jobs = [lambda s=s: penchant.fit(train, s).recommend(3) for s in (penchant.SGD(), None)]
    jobs += [lambda u=u: shared.recommend(u, history={"film 001": 5}) for u in shared.users[:100]]
    jobs += [lambda u=u: shared.recommend(u) for u in shared.users]
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(lambda job: job(), jobs))
    assert together == [job() for job in jobs]
