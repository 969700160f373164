import sys

import numpy as np
import pandas as pd
import pytest

import designlab as dl
from designlab.cli import main

pytest.importorskip("pyarrow")

FRAME = pd.DataFrame(
    {
        "x": [0.1, 1 / 3, np.nan],
        "n": np.array([1, 2, 3], dtype="int8"),
        "lot": ["007", "1.10", "NA"],
        "size": pd.Categorical(["small", "large", "small"], ["small", "large"]),
        "ok": [True, False, True],
    }
)


@pytest.fixture
def path(tmp_path):
    FRAME.to_parquet(tmp_path / "table.parquet")
    return tmp_path / "table.parquet"


def test_types_are_kept_under_any_name(path):
    expected = FRAME.set_axis(pd.Index([1, 2, 3], name="line"))
    pd.testing.assert_frame_equal(dl.read_table(path), expected)
    pd.testing.assert_frame_equal(dl.read_table(path.rename(path.with_suffix(""))), expected)


def test_identifiers_and_labels_are_text(path):
    FRAME.assign(id=pd.array([2**53 + 1, None, 1], dtype="Int64")).to_parquet(path)
    table = dl.read_table(path, text=["N"])
    assert (table["n"].tolist(), table["id"].iloc[0]) == (["1", "2", "3"], str(2**53 + 1))


def test_a_saved_index_is_a_column_unless_it_only_counts(path):
    FRAME.iloc[[2, 0, 1]].to_parquet(path)
    assert list(dl.read_table(path)) == list(FRAME)
    FRAME.set_index("lot").to_parquet(path)
    assert set(dl.read_table(path)) == set(FRAME)


def test_refusals(path, monkeypatch):
    whole = path.read_bytes()
    for content, cause in [
        (whole[:-20], "not a readable Parquet"),
        (whole[:4] + bytes(200) + whole[204:], "not a readable Parquet"),
        (FRAME.iloc[:0].to_parquet(), "no rows"),
        (FRAME.assign(many=[[1], [2], []]).to_parquet(), "column 'many' holds list"),
    ]:
        path.write_bytes(content)
        with pytest.raises(dl.DesignError, match=cause):
            dl.read_table(path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(dl.DesignError, match=r"needs pyarrow.*designlab\[parquet\]"):
        dl.read_table(path)


def test_a_command_reads_it_but_does_not_write_it(path, capsys):
    command = ["solve", str(path), "--model", "n + size"]
    assert main(command) == 0
    assert "category: small, large" in capsys.readouterr().out
    assert main([*command, "--out", str(out := path.with_name("runs.parquet"))]) != 0
    assert "cannot write .parquet" in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.parametrize("kind", ["float16", "float32"])
def test_a_narrow_float_is_the_decimal_that_it_was_typed_as(tmp_path, kind):
    pd.DataFrame({"x": [0.1, 0.3, None]}, dtype=kind).to_parquet(tmp_path / "a.parquet")
    read = dl.read_table(tmp_path / "a.parquet")["x"]
    assert (read.tolist()[:2], read.isna().sum()) == ([0.1, 0.3], 1)


def test_a_column_of_raw_bytes_is_named(tmp_path):
    pd.DataFrame({"x": [1], "photo": [b"\xff"]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(dl.DesignError, match="column 'photo' holds binary"):
        dl.read_table(tmp_path / "a.parquet")
