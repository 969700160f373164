"""Run the examples in the README and the manual, and compare them with the output shown."""

import importlib
import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def assert_shows(shown, actual):
    """Each line shown occurs in the output, in order. Spacing is ignored, and ... is anything."""
    remaining = iter(" ".join(line.split()) for line in actual.splitlines())
    for line in shown.splitlines():
        if line.strip() not in ("", "..."):
            pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
            whole_numbers = re.compile(rf"(?<!\d){pattern}(?!(?<=\d)\d)")
            assert any(map(whole_numbers.search, remaining)), f"{line!r} in:\n{actual}"


def run_session(block, capsys):
    for entry in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command, _, shown = entry.partition("\n")
        program, *arguments = shlex.split(command, comments=True)
        if program == "cat":
            assert_shows(shown, Path(arguments[0]).read_text(encoding="utf-8-sig"))
            continue
        assert program in ("designlab", "bandits"), f"put {program} in an sh block"
        try:
            status = importlib.import_module(f"{program}.cli").main(arguments)
        except SystemExit as stop:
            status = stop.code
        output = "".join(capsys.readouterr())
        assert bool(status) == shown.startswith((f"{program}:", "error")), f"{command}\n{output}"
        assert_shows(shown, output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace, printed = {"__name__": "example"}, None
    for language, details, block in FENCE.findall(page.read_text(encoding="utf-8")):
        if language == "text" and printed is not None:
            assert_shows(block, printed)
        printed = None
        if title := re.search(r'title="([^"]+)"', details):
            Path(title[1]).write_text(block, encoding="utf-8")
        elif language == "python":
            exec(compile(block, page.name, "exec"), namespace)
            printed = capsys.readouterr().out
        elif language == "console":
            run_session(block, capsys)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", re.sub(r"`[^`\n]*`", "", prose))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_a_wrong_or_misplaced_line_is_noticed():
    assert_shows("a  1\n...\nb ... 3", "a 1\nx\nb 2 3")
    for shown in ("a 2", "b 2 3\na 1", "c 1", "5 d"):
        with pytest.raises(AssertionError):
            assert_shows(shown, "a 1\nx\nb 2 3\nc 15 d")
