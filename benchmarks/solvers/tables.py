"""Reading a million rows, against pandas.read_csv, which checks nothing."""

import csv
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import designlab as dl
from benchmarks.solvers import measure

ROWS = 10**6


def files() -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """A name, a table, and how it is saved."""
    rng = np.random.default_rng(0)
    normal = pd.DataFrame(rng.standard_normal((ROWS, 10))).add_prefix("x")
    whole = pd.DataFrame(rng.integers(0, 10 ** np.arange(1, 7), (ROWS, 6))).add_prefix("n")
    labels = pd.DataFrame(rng.choice(["north", "south", "Zürich", "far east"], (ROWS, 3)))
    labels = labels.add_prefix("site")
    mixed = pd.concat([normal.iloc[:, :4].round(4), whole.iloc[:, :3], labels], axis=1)
    named = mixed.set_axis(np.arange(1, ROWS + 1).astype(str))
    yield "10 columns at full precision", normal, {}
    yield "10 positive columns with 3 decimals", normal.abs(), {"float_format": "%.3f"}
    yield "6 columns of whole numbers", whole, {}
    yield "3 columns of labels", labels, {}
    yield "Mixed: 4 of decimals, 3 whole, 3 of labels", mixed, {}
    yield "Mixed, 5% blank", mixed.astype(object).mask(rng.random(mixed.shape) < 0.05), {}
    yield "Mixed, with a name for each row", mixed.assign(id="id" + named.index), {}
    yield "Mixed, as R writes it", named, {"quoting": csv.QUOTE_NONNUMERIC, "index": True}
    yield "Mixed, BOM and CRLF", mixed, {"encoding": "utf-8-sig", "lineterminator": "\r\n"}
    yield "Mixed, tabs", mixed, {"sep": "\t"}
    yield "Mixed, semicolons and decimal commas", mixed, {"sep": ";", "decimal": ","}


def run() -> None:
    columns = "File", "MB", "pandas, s", "read_table, s", "Ratio"
    measure.print_header("Reading a million rows", *columns)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, table, form in files():
            table.to_csv(path, **{"index": False} | form)
            told = {option: form[option] for option in form.keys() & {"sep", "decimal"}}
            theirs = measure.timed(partial(pd.read_csv, path, **told), repeats=3)[0]
            ours = measure.timed(partial(dl.read_table, path), repeats=3)[0]
            size = f"{path.stat().st_size / 1e6:.0f}"
            measure.print_row(name, size, f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.1f}")
