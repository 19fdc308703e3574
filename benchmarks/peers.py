"""The peers, each behind one function that gives the seconds of its fit and its result.

Converting the data to a peer's own form is never counted against it. Penchant's times include that.
"""

import contextlib
import ctypes
import io
import json
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.harness import THREADS, Cells, Split, timed


def matrix(cells: Cells, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((cells.values, (cells.users, cells.items)), shape)


def _structure(**fields: Any) -> Any:
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


def libmf(library: Path, data: Split, rank: int, repeat: int) -> tuple[float, float]:
    """20 epochs at the penalty 0.05, with its fastest way of taking data: no copy."""
    whole, real, flag = ctypes.c_int, ctypes.c_float, ctypes.c_bool
    problem = _structure(m=whole, n=whole, size=ctypes.c_longlong, cells=ctypes.c_void_p)
    settings = _structure(
        **dict.fromkeys(["loss", "rank", "threads", "bins", "epochs"], whole),
        **dict.fromkeys(["p1", "p2", "q1", "q2", "eta", "alpha", "c"], real),
        **dict.fromkeys(["nonnegative", "quiet", "copy"], flag),
    )
    rows = ctypes.POINTER(real)
    model = _structure(loss=whole, m=whole, n=whole, rank=whole, mean=real, p=rows, q=rows)
    mf = ctypes.CDLL(str(library))
    mf.mf_get_default_param.restype, mf.mf_train.restype = settings, ctypes.POINTER(model)
    chosen = mf.mf_get_default_param()
    chosen.rank, chosen.threads, chosen.epochs = rank, THREADS, 20
    chosen.p2, chosen.q2, chosen.quiet, chosen.copy = 0.05, 0.05, True, False
    runs = []
    for _ in range(repeat):
        cells = np.rec.fromarrays(data.train)
        given = ctypes.byref(problem(*data.shape, len(cells), cells.ctypes.data))
        runs.append(timed(lambda given=given: mf.mf_train(given, chosen)))
    time, fitted = min(time for time, _ in runs), runs[-1][1].contents
    p, q = (
        np.ctypeslib.as_array(side, (size, rank))
        for side, size in zip((fitted.p, fitted.q), data.shape, strict=True)
    )

    def predict(users: np.ndarray, items: np.ndarray) -> np.ndarray:
        known = (users < len(p)) & (items < len(q))
        left, right = p.take(users, 0, mode="clip"), q.take(items, 0, mode="clip")
        return np.where(known, np.einsum("ij,ij->i", left, right), fitted.mean)

    return time, data.error(predict)


def libpmf(program: Path, data: Split, rank: int) -> list[tuple[float, float]]:
    """The seconds of solving alone and the test error after each sweep, at its fastest setting."""
    with tempfile.TemporaryDirectory() as folder:
        lines = ["{} {}".format(*data.shape)]
        for name, (users, items, values) in (("train", data.train), ("test", data.known_test)):
            frame = pl.DataFrame([users + 1, items + 1, values])
            frame.write_csv(Path(folder, name), separator=" ", include_header=False)
            lines.append(f"{len(frame)} {name}")
        Path(folder, "meta").write_text("\n".join(lines))
        options = f"-k {rank} -n {THREADS} -l 0.05 -t 10 -T 1 -p 1 -q 1".split()
        command = [program.resolve(), *options, folder, "model"]
        printed = subprocess.check_output(command, cwd=folder)  # it also writes its factors there
    found = re.findall(rf"rank {rank} time (\S+) .* rmse (\S+)", printed.decode())
    return [(float(time), float(error)) for time, error in found]


def notebook_class(path: Path) -> Any:
    """The class `MF` as the teaching notebook defines it."""
    names: dict[str, Any] = {"np": np}
    sources = ("".join(cell["source"]) for cell in json.loads(path.read_text("utf-8"))["cells"])
    exec(next(source for source in sources if "class MF" in source), names)
    return names["MF"]


def surprise_svd(data: Split) -> tuple[float, float]:
    """At its defaults."""
    import pandas as pd
    from surprise import SVD, Dataset, Reader

    frame = pd.DataFrame(data.train._asdict())
    reader = Reader(rating_scale=(frame["values"].min(), frame["values"].max()))
    train = Dataset.load_from_df(frame, reader).build_full_trainset()
    time, model = timed(lambda: SVD(random_state=0).fit(train))
    each = np.frompyfunc(lambda user, item: model.predict(user, item).est, 2, 1)
    return time, data.error(lambda users, items: each(users, items).astype(float))


def cmfrec_als(data: Split, rank: int) -> tuple[float, float]:
    """Ten sweeps of conjugate gradients in 32-bit floats, with a count-scaled penalty."""
    from cmfrec import CMF

    cells = matrix(data.train, data.shape).tocoo()
    settings = {"lambda_": 0.05, "scale_lam": True, "use_cg": True, "finalize_chol": False}
    settings |= {"use_float": True, "precompute_for_predictions": False, "verbose": False}
    model = CMF(k=rank, niter=10, nthreads=THREADS, **settings)
    time = timed(lambda: model.fit(cells), 2)[0]
    return time, data._replace(test=data.known_test).error(model.predict)


def myfm_gibbs(data: Split, rank: int) -> tuple[float, float]:
    """100 sweeps, with each user's items and each item's users as grouped relation blocks."""
    from myfm import MyFMRegressor, RelationBlock

    users, items = (size + 1 for size in data.shape)
    chosen = matrix(data.train._replace(values=np.ones(len(data.train.values))), (users, items))
    sides = []
    for rows in (chosen, chosen.T.tocsr()):
        scales = sparse.diags(np.maximum(rows.getnnz(axis=1), 1) ** -0.5)
        sides.append(sparse.hstack([sparse.identity(rows.shape[0]), scales @ rows], "csr"))

    def blocks(*indices: np.ndarray) -> list[Any]:
        return [RelationBlock(at, side) for at, side in zip(indices, sides, strict=True)]

    model, given = MyFMRegressor(rank, random_seed=0), blocks(*data.train[:2])
    settings = {"n_iter": 100, "n_kept_samples": 95, "group_shapes": [users, items, items, users]}
    time = timed(lambda: model.fit(None, data.train.values, given, **settings))[0]
    return time, data.error(lambda *pairs: model.predict(None, blocks(*pairs)))


def implicit_als(cells: sparse.csr_matrix, repeat: int = 1, **settings: Any) -> tuple[float, Any]:
    """The seconds and the model."""
    from implicit.cpu.als import AlternatingLeastSquares

    def fit() -> Any:
        model = AlternatingLeastSquares(num_threads=THREADS, random_state=0, **settings)
        model.fit(cells, show_progress=False)
        return model

    return serial_blas(fit, repeat)


def irspack_als(
    cells: sparse.csr_matrix, rank: int, sweeps: int, penalty: float, confidence: float
) -> tuple[float, tuple[np.ndarray, np.ndarray]]:
    """The seconds and the factors. Its objective is implicit's, divided by `confidence - 1`."""
    from irspack import IALSRecommender

    scale = 1 / (confidence - 1)
    settings = {"alpha0": scale, "reg": penalty * scale, "nu": 0, "loss_type": "ORIGINAL"}
    model = IALSRecommender(cells, rank, train_epochs=sweeps, n_threads=THREADS, **settings)
    with contextlib.redirect_stdout(io.StringIO()):  # its progress bar
        time = timed(model.learn)[0]
    return time, (model.get_user_embedding(), model.get_item_embedding())


def serial_blas(work: Callable[[], Any], repeat: int) -> tuple[float, Any]:
    """`timed`, with BLAS held to one thread as implicit asks of its users."""
    with threadpool_limits(1, "blas"):
        return timed(work, repeat)
