"""LightGBM's side of `hearthgate-lab model`. It works in the current folder, and prints one number.

peer.py train ROWS      writes NAME.txt and NAME.json for the models `plain` and `mixed`
peer.py time            nanoseconds for a call that scores one row of `plain`
peer.py auc FILE LABEL  its untuned five-fold AUC on a CSV file whose other columns are all categories
"""

import csv
import ctypes
import json
import pathlib
import sys
import time
from collections.abc import Callable

import lightgbm
import numpy as np
from numpy.typing import NDArray

COLUMNS = 40
TESTED = 2000
PARAMETERS = {"objective": "binary", "verbose": -1, "num_threads": 1}
random = np.random.default_rng(1)


def train(count: int) -> int:
    """Trains 100 trees of 31 leaves on numbers, and again with missing values and a category among them."""
    rows = random.normal(size=(count + TESTED, COLUMNS)).astype(np.float32)
    rows[:, 0] = random.integers(0, 50, len(rows))
    margins = np.sin(rows[:, 0]) + rows[:, 1] * rows[:, 2] + rows[:, 3:] @ random.normal(0, 0.4, COLUMNS - 3)
    labels = margins + random.logistic(size=len(rows)) > 0
    for name, categories, missing in [("plain", [], 0.0), ("mixed", [0], 0.1)]:
        rows[random.random(rows.shape) < missing] = np.nan
        model = lightgbm.train(
            PARAMETERS, lightgbm.Dataset(rows[TESTED:], labels[TESTED:], categorical_feature=categories)
        )
        model.save_model(f"{name}.txt")
        cells = [[None if np.isnan(cell) else float(cell) for cell in row] for row in rows[:TESTED]]
        chances = np.asarray(model.predict(rows[:TESTED])).tolist()
        pathlib.Path(f"{name}.json").write_text(json.dumps(list(zip(cells, chances, strict=True))))
    return count


def single_row_ns() -> float:
    """Times the C library's fastest call, less what Python takes to make an empty call with the same arguments."""
    library, model = lightgbm.libpath._LIB, lightgbm.Booster(model_file="plain.txt")
    tested = json.loads(pathlib.Path("plain.json").read_text())
    rows = np.array([row for row, _ in tested], dtype=np.float32)
    config, length, chance = ctypes.c_void_p(), ctypes.c_int64(), ctypes.c_double()
    # A normal prediction, by every tree, from 32-bit floats.
    setting = (0, 0, -1, 0, COLUMNS, b"num_threads=1")
    library.LGBM_BoosterPredictForMatSingleRowFastInit(model._handle, *setting, ctypes.byref(config))
    calls = [
        (config, ctypes.c_void_p(row.ctypes.data), ctypes.byref(length), ctypes.byref(chance)) for row in rows
    ] * 20

    def each_ns(function: Callable[..., object]) -> float:
        started = time.process_time_ns()
        for call in calls:
            function(*call)
        return (time.process_time_ns() - started) / len(calls)

    taken = each_ns(library.LGBM_BoosterPredictForMatSingleRowFast) - each_ns(library.LGBM_GetLastError)
    if abs(chance.value - tested[-1][1]) > 1e-9:
        sys.exit("the single-row call did not give the model's prediction")
    return taken


def auc(path: str, label: str) -> float:
    with pathlib.Path(path).open(newline="", encoding="utf-8-sig") as file:
        header, *cells = csv.reader(file)
    codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in np.array(cells).T])
    labels, rows = codes[:, header.index(label)], np.delete(codes, header.index(label), axis=1)
    order = random.permutation(len(labels))
    order, chances = order[np.argsort(labels[order], kind="stable")], np.zeros(len(labels))
    for test in (order[fold::5] for fold in range(5)):
        rest = np.setdiff1d(order, test)
        data = lightgbm.Dataset(rows[rest], labels[rest], categorical_feature=list(range(rows.shape[1])))
        chances[test] = lightgbm.train(PARAMETERS, data).predict(rows[test])
    return outranks(chances[labels == 1], np.sort(chances[labels == 0]))


def outranks(yeses: NDArray[np.float64], noes: NDArray[np.float64]) -> float:
    return float(np.mean(np.searchsorted(noes, yeses, "left") + np.searchsorted(noes, yeses, "right")) / 2 / len(noes))


match sys.argv[1:]:
    case ["train", count]:
        print(train(int(count)))
    case ["time"]:
        print(single_row_ns())
    case ["auc", path, label]:
        print(auc(path, label))
    case _:
        sys.exit(__doc__)
