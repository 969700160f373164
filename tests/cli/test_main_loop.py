"""What both commands do alike, whatever their streams and whenever they are interrupted."""

import importlib
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PEOPLE = "x,team\n1,Łódź\x1b[2J\n2,m\n-1,Łódź\x1b[2J\n4,m\n"
MODEL = "people.csv --group team --model x"
COMMANDS = {
    "designlab": f"bias {MODEL} --precision 1",
    "bandits": f"simulate {MODEL} --outcome y --horizon 20 --replications 1 --policy naive",
}


@pytest.fixture(params=COMMANDS)
def program(request, shell):
    scores = ["y", "1", "2.5", "0.3", "4"]
    shell.write("people.csv", "\n".join(map("{},{}".format, PEOPLE.split(), scores)))
    return request.param


def run(program, more=""):
    return importlib.import_module(f"{program}.cli").main(f"{COMMANDS[program]} {more}".split())


def test_any_label_is_printed_harmlessly_in_any_encoding(program, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert run(program) == 0
    printed = sys.stdout.buffer.getvalue()
    assert b"\\u0141\xf3d\\u017a\\x1b[2J" in printed
    assert b"\x1b" not in printed


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_missing_stream_changes_nothing_else(program, stream, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, None)
        assert run(program) == 0
        capsys.readouterr()
        assert run(program, "--encoding nonsense") == 1
    assert capsys.readouterr().out == ""


def test_a_reader_that_leaves_is_no_error(program, monkeypatch, capsys):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert (run(program), capsys.readouterr().err) == (0, "")


def test_an_option_given_twice_warns_only_if_the_values_differ(program, capsys):
    assert (run(program, "--seed 3 --seed 3"), capsys.readouterr().err) == (0, "")
    run(program, "--seed 4")
    last = capsys.readouterr().out
    assert run(program, "--seed 3 --seed 4") == 0
    out, err = capsys.readouterr()
    assert out == last
    assert f"{program}: warning: --seed takes one value, so 4 is used and 3 is not" in err


INTERRUPTED_IMPORT = """
import signal, sys, time

def plainly():
    signal.raise_signal(signal.SIGINT)

def in_an_extension():
    try:
        plainly()
    except KeyboardInterrupt:
        pass
    raise ImportError

class in_a_callback:
    def __del__(self):
        plainly()

class Finder:
    def find_spec(self, name, *_):
        if name == "numpy":
            {moment}()
            for _ in range(3000):  # a repeated Ctrl-C cannot cut one sleep short
                time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
from {program}.cli import main
sys.exit(main())
"""


@pytest.mark.parametrize("moment", ["plainly", "in_an_extension", "in_a_callback"])
def test_ctrl_c_during_imports(program, moment):
    code = INTERRUPTED_IMPORT.format(program=program, moment=moment)
    ended = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (130, f"{program}: interrupted\n")
