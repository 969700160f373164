"""A file that is read in blocks gives exactly what it gives line by line."""

import contextlib

import numpy as np
import pytest

import designlab as dl
from designlab.tables import packed, reading, regular
from tests.files.long_files import long_file

ROWS = "".join(f"{row},{row / 7},site {row % 3}\n" for row in range(1000))


def outcome(path, **options):
    try:
        table = dl.read_table(path, **options)
    except dl.DesignError as error:
        return str(error)
    columns = [*table.items(), *dl.as_written(table, table.columns).items()]
    return table.index.tolist(), [(name, each.dtype, repr(each.tolist())) for name, each in columns]


def test_blocks_and_lines_agree(tmp_path, monkeypatch):
    path, split = tmp_path / "table.csv", set()
    monkeypatch.setattr(regular, "_BLOCK_ROWS", 1)
    for seed in range(50):
        content, options = long_file(seed)
        path.write_bytes(content)
        with monkeypatch.context() as patch:
            patch.setattr(
                regular, "PackedCells", lambda *a, s=seed: split.add(s) or packed.PackedCells(*a)
            )
            found = outcome(path, **options)
            patch.setattr(regular, "_HEAD_LINES", 10**6)
            assert found == outcome(path, **options), seed
    assert len(split) >= 20, "too few files were read in blocks"


@pytest.mark.parametrize("form", ["{!r}", "{:.4f}", "{:.18e}"])
@pytest.mark.parametrize("threads", [1, 3])
def test_numbers_are_those_of_python_to_the_last_bit(tmp_path, monkeypatch, form, threads):
    monkeypatch.setattr(regular, "_BLOCK_ROWS", 1)
    monkeypatch.setattr(regular, "allowed_threads", lambda: threads)
    cells = [form.format(x) for x in np.random.default_rng(0).standard_normal(1500).tolist()]
    (tmp_path / "x.csv").write_text("\n".join(["x", *cells]))
    assert dl.read_table(tmp_path / "x.csv")["x"].tolist() == list(map(float, cells))


def test_labels_with_equal_hashes_stay_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "_MIXER", np.uint64(0))
    labels = ["northern site", "southern site"] * 300
    (tmp_path / "x.csv").write_text("\n".join(["x", *labels]))
    assert dl.read_table(tmp_path / "x.csv")["x"].tolist() == labels


@pytest.mark.parametrize(
    ("limit", "last", "cause"),
    [
        ("MAX_FILE_BYTES", "", "a table is limited to 0 MB"),
        ("MAX_CELLS", "", "limited to 2,999 cells"),
        ("MAX_IRREGULAR_BYTES", "", None),
        ("MAX_IRREGULAR_BYTES", "1,2\n", "line 1002 has 2 cells, not 3. Such a file is limited"),
        ("MAX_IRREGULAR_BYTES", '1,2,5" pipe\n', "a quote stands inside a cell"),
    ],
)
def test_limits(tmp_path, monkeypatch, limit, last, cause):
    monkeypatch.setattr(reading, limit, 2999)
    (tmp_path / "x.csv").write_text("a,b,c\n" + ROWS + last)
    with pytest.raises(dl.DesignError, match=cause) if cause else contextlib.nullcontext():
        dl.read_table(tmp_path / "x.csv")
