import math
import os

import openpyxl
import pandas as pd
import pytest

import designlab as dl

LABELS = ["=1+1", "@SUM(A1)", "-2+3", "+a", "'quoted", "-", 'é, "x"', "a;b"]


@pytest.mark.parametrize("extension", ["csv", "tsv", "xlsx"])
def test_a_table_comes_back_as_it_was(tmp_path, extension):
    frame = pd.DataFrame({"=name": LABELS, "third": -1 / 3, "count": range(len(LABELS))})
    dl.write_table(frame, tmp_path / f"out.{extension}")
    assert dl.read_table(tmp_path / f"out.{extension}").to_dict("list") == frame.to_dict("list")
    assert os.listdir(tmp_path) == [f"out.{extension}"]


def test_text_is_never_a_formula(tmp_path):
    frame = pd.DataFrame({"label": LABELS[:4], "level": -1})
    dl.write_table(frame, tmp_path / "out.xlsx")
    dl.write_table(frame, tmp_path / "out.csv")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert {cell.data_type for cell in cells} == {"s"}
    assert (tmp_path / "out.csv").read_text().split()[1:] == [f"'{x},-1" for x in LABELS[:4]]


def test_numbers_are_written_without_noise(tmp_path):
    frame = pd.DataFrame({"a": [0.030000000000000002, 0.1 + 0.2, 150.0, -0.0], "y": math.nan})
    dl.write_table(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ["a,y", "0.03,", "0.3,", "150,", "0,"]


@pytest.mark.parametrize("old", ["a,response\n1,\n2,7.5\n", "a,yield,response\n1,3,\n", "notes"])
def test_results_are_not_replaced(tmp_path, old):
    path = tmp_path / "sheet.csv"
    path.write_text(old)
    blank = pd.DataFrame({"a": [5], "response": math.nan})
    with pytest.raises(dl.DesignError, match="choose another name"):
        dl.write_table(blank, path)
    assert path.read_text() == old
    dl.write_table(blank, path, overwrite=True)
    dl.write_table(blank.assign(a=6), path)
    assert dl.read_table(path)["a"].tolist() == [6]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "sheet.csv"
    path.write_text("a\n1\n")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(dl.DesignError, match="No space"):
        dl.write_table(pd.DataFrame({"a": [2]}), path)
    assert (path.read_text(), os.listdir(tmp_path)) == ("a\n1\n", ["sheet.csv"])


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_a_rewritten_file_keeps_its_mode_and_its_links(tmp_path, extension):
    path, link = tmp_path / f"sheet.{extension}", tmp_path / f"link.{extension}"
    path.touch(mode=0o600)
    link.symlink_to(path)
    dl.write_table(pd.DataFrame({"a": [2]}), link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert dl.read_table(path)["a"].tolist() == [2]


def test_an_interrupted_write_leaves_nothing(tmp_path):
    def write_half():
        with dl.replacing(tmp_path / "picture.png") as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert os.listdir(tmp_path) == []


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="pipes have no names here")
def test_a_pipe_is_written_to_and_a_folder_is_not(tmp_path):
    reader, writer = os.pipe()
    dl.write_table(pd.DataFrame({"a": [2]}), f"/dev/fd/{writer}")
    os.close(writer)
    with open(reader, "rb") as stream:
        assert stream.read() == b"a\r\n2\r\n"
    with pytest.raises(dl.DesignError, match="not an ordinary file"):
        dl.write_table(pd.DataFrame({"a": [2]}), tmp_path)
