"""The cells of an xlsx workbook.

calamine reads the values. It reports no formulas, and it rounds long whole numbers, so one pass
over each sheet's XML finds those, and errors such as #N/A.
"""

import datetime as dt
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any
from xml.etree import ElementTree

from designlab.errors import DesignError
from designlab.names import matching_names, tidy
from designlab.tables.layout import Line, Typed, Uncalculated
from designlab.tables.numbers import is_number
from designlab.wording import listing

MAX_CELLS = 20_000_000
_ANNOTATIONS = {"comment": "comments", "chart": "charts", "media/": "pictures"}
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ElementTree.ParseError, LookupError, ValueError, OverflowError),
)


@dataclass
class _Survey:
    """What one sheet holds beside plain values. Positions count from 1."""

    height: int = 0
    width: int = 0
    special: dict[tuple[int, int], str] = field(default_factory=dict)
    has_blank_formulas: bool = False


def workbook_lines(content: bytes, sheet: str | None, mark: str) -> tuple[list[Line], list[str]]:
    """The rows of the sheet that holds the table, and in words, what else the workbook holds."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        # calamine takes a damaged part for a short one.
        if part := archive.testzip():
            raise zipfile.BadZipFile(f"{part} is damaged")
        surveys = {title: found for title, found in _surveys(archive) if found.height}
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        titles = matching_names(sheet, surveys) if sheet else [t for t in shown if t in surveys]
        sheets = {title: _rows(book, title, surveys[title], mark) for title in titles}
    except DesignError:
        raise
    except (CalamineError, *_DAMAGE) as error:
        raise DesignError(
            f"this is not a readable xlsx workbook ({error}); open it in a spreadsheet and save "
            "it again as .xlsx or .csv"
        ) from None
    if not sheets and not (sheet and surveys):
        return [], []
    chosen = [title for title in sheets if not _holds_only_notes(sheets[title])] or titles
    if len(chosen) != 1:
        raise DesignError(f"choose one of the sheets {listing(surveys)} (--sheet NAME)")
    others = [f"the sheet {title!r}" for title in surveys if title != chosen[0]]
    others += ["formulas"] * surveys[chosen[0]].has_blank_formulas
    lines = [Line(number, row) for number, row in enumerate(sheets[chosen[0]], 1)]
    return lines, others + sorted(set(_annotations(archive)))


def _annotations(archive: zipfile.ZipFile) -> Iterator[str]:
    for part in archive.namelist():
        yield from (words for key, words in _ANNOTATIONS.items() if key in part.lower())
        if "drawings/" in part and b":txBody" in archive.read(part):
            yield "text boxes"


def _holds_only_notes(rows: list[list[str]]) -> bool:
    wide_rows = sum(len(row) - row.count("") > 1 for row in rows)
    return wide_rows < 2 and not any(is_number(cell) for row in rows for cell in row)


def _rows(book: Any, title: str, survey: _Survey, mark: str) -> list[list[str]]:
    if survey.height * survey.width > MAX_CELLS:
        raise DesignError(
            f"the sheet {title!r} reaches to row {survey.height:,} and column {survey.width:,}, "
            f"past the limit of {MAX_CELLS:,} cells; delete stray cells, or save it as .csv"
        )
    rows = [[""] * survey.width for _ in range(survey.height)]
    values = book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
    for row, cells in zip(rows, values, strict=False):
        row[: len(cells)] = (_text(cell, mark) for cell in cells[: survey.width])
    for (number, column), text in survey.special.items():
        rows[number - 1][column - 1] = text
    return rows


def _text(value: object, mark: str) -> str:
    if isinstance(value, str):
        return tidy(value)
    if type(value) in (int, float):
        return re.sub(r"^(-?\d{1,15})\.0$", r"\1", repr(value)).replace(".", mark)
    return Typed(dt.datetime.combine(value, dt.time()) if type(value) is dt.date else value)


def _targets(archive: zipfile.ZipFile, part: str) -> Iterator[tuple[dict[str, str], str]]:
    """Each link from this part of the package, with the name of the part that it leads to."""
    folder, name = posixpath.split(part)
    for link in ElementTree.XML(archive.read(posixpath.join(folder, "_rels", f"{name}.rels"))):
        target = posixpath.join("/", folder, link.attrib["Target"])
        yield link.attrib, posixpath.normpath(target).lstrip("/")


def _surveys(archive: zipfile.ZipFile) -> Iterator[tuple[str, _Survey]]:
    """Namespaces are passed over, since Strict Open XML has its own."""
    links = {link["Type"].rpartition("/")[2]: part for link, part in _targets(archive, "")}
    main = links["officeDocument"]
    parts = {link["Id"]: part for link, part in _targets(archive, main)}
    book = ElementTree.XML(archive.read(main))
    # Programs that cannot calculate save nothing or 0 for a formula, and leave one of these.
    hints = ("fullCalcOnLoad='1'", "fullCalcOnLoad='true'", "calcOnSave='0'")
    is_stale = any(book.findall(f"{{*}}calcPr[@{hint}]") for hint in hints)
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), "")
        if link:
            with archive.open(parts[link]) as stream:
                yield sheet.attrib["name"], _survey(stream, is_stale)


def _survey(stream: IO[bytes], is_stale: bool) -> _Survey:
    survey = _Survey()
    for position, kind, content in _filled_cells(stream):
        survey.height, survey.width = map(max, (survey.height, survey.width), position)
        value = content.get("v")
        if "f" in content:
            is_missing = value in ("", "0") if is_stale else not value and kind != "str"
            if is_missing or value is None:
                survey.special[position] = Uncalculated(f"={content['f']}")
            survey.has_blank_formulas |= not value
        if value and (kind == "e" or (kind == "n" and len(value) > 15 and value.isdigit())):
            survey.special[position] = value
    return survey


def _filled_cells(stream: IO[bytes]) -> Iterator[tuple[tuple[int, int], str, dict[str, str]]]:
    """Each one's position and type, and the text of its elements: v for value, f for formula."""
    number = 0
    for _, row in ElementTree.iterparse(stream):
        if not row.tag.endswith("}row"):
            continue
        number, column = int(float(row.get("r", number + 1))), 0
        for cell in row:
            letters = (name := cell.get("r", "")).rstrip("0123456789")
            number = int(name.removeprefix(letters) or number)
            column = _column_number(letters.upper()) or column + 1
            if len(cell):
                content = {part.tag.rpartition("}")[2]: part.text or "" for part in cell}
                yield (number, column), cell.get("t", "n"), content
        row.clear()


def _column_number(letters: str) -> int:
    return 26 * _column_number(letters[:-1]) + ord(letters[-1]) - 64 if letters else 0
