import json
import shlex
from pathlib import Path

import pytest

from designlab.cli import main


class Shell:
    """Runs `designlab ...` in this process, in an empty folder."""

    def __init__(self, capsys):
        self._capsys = capsys

    def _run(self, command):
        try:
            status = main(shlex.split(command))
        except SystemExit as stop:
            status = stop.code
        return status, *self._capsys.readouterr()

    def text(self, command):
        status, out, err = self._run(command)
        assert status == 0, err
        return out

    def json(self, command):
        return json.loads(self.text(f"{command} --json"), parse_constant=pytest.fail)

    def refusal(self, command):
        status, out, err = self._run(f"{command} --json")
        assert (bool(status), out) == (True, "")
        return err

    def write(self, name, content):
        Path(name).write_text(content, encoding="utf-8")


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)
