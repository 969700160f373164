"""Check a sheet of scores against a study's records, before anything is saved."""

import math
import numbers
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import designlab as dl
from bandits.study.records import Records
from bandits.study.settings import MAX_SCORE

if TYPE_CHECKING:
    import pandas as pd

_FAULTS_SHOWN = 5


@dataclass(frozen=True)
class Receipt:
    """How many rows held a `new` score, a `repeated` one or none (`blank`), and what is left."""

    new: int
    repeated: int
    blank: int
    outstanding: int

    def __str__(self) -> str:
        return (
            f"{self.new} new scores recorded ({self.repeated} already known, {self.blank} blank); "
            f"{self.outstanding} outstanding"
        )


def check_scores(
    scores: "pd.DataFrame | Mapping[str, float]", records: Records, *, amending: bool = False
) -> tuple[dict[int, float], Receipt]:
    """The new scores, or the amended ones, by evaluation number. Any faulty row refuses all."""
    lowest, highest = records.settings.score_range or (-math.inf, math.inf)
    former = defaultdict(list)
    for change in records.changes:
        if change.kind == "amend" and not amending:
            former[change.subject].append(change.old)
    given: dict[int, float] = {}
    faults: list[str] = []
    commas: list[str] = []
    repeated = blank = 0
    for place, given_id, cell in _rows(scores):
        evaluation = records.find(given_id)
        if evaluation is None:
            example = records.id_of(1)
            faults.append(f"{place}: unknown id {given_id!r}; this study's look like {example}")
            continue
        if cell is None:
            blank += 1
            continue
        score, number = _number(cell), evaluation.number
        known = given.get(number, evaluation.score)
        if not abs(score) <= MAX_SCORE:
            # One bad cell leaves a whole column of decimal commas as text: blame that cell first.
            blamed = commas if abs(_number(str(cell).replace(",", "."))) <= MAX_SCORE else faults
            blamed.append(f"{place}: the score {cell!r} of {given_id} is not a usable number")
        elif not lowest <= score <= highest:
            faults.append(
                f"{place}: the score {score:.15g} of {given_id} is outside the study's range, "
                f"{lowest:g} to {highest:g}"
            )
        elif evaluation.replaced_by is not None:
            replacement = records.id_of(evaluation.replaced_by)
            faults.append(f"{place}: {given_id} was withdrawn, and issued again as {replacement}")
        elif known is None and amending:
            faults.append(f"{place}: {given_id} has no score to amend: tell it")
        # Spreadsheets keep 15 digits, so a sheet saved again may differ in the last. An old sheet
        # may also hold what has since been amended.
        elif known is not None and any(
            math.isclose(each, score, rel_tol=1e-14) for each in [known, *former[number]]
        ):
            repeated += 1
            if amending:
                given[number] = known
        elif known is None or (amending and number not in given):
            given[number] = score
        else:
            remedy = "" if number in given else "; to correct a score, amend it"
            faults.append(
                f"{place}: the score {score} of {given_id} conflicts with {known}{remedy}"
            )
    if faults := faults or commas:
        more = [f"and {len(faults) - _FAULTS_SHOWN} more"] * (len(faults) > _FAULTS_SHOWN)
        heading = f"no score was {'amended' if amending else 'recorded'}:"
        raise dl.DesignError("\n  ".join([heading, *faults[:_FAULTS_SHOWN], *more]))
    new = {n: score for n, score in given.items() if score != records.evaluations[n - 1].score}
    left = sum(evaluation.number not in new for evaluation in records.outstanding)
    return new, Receipt(len(new), repeated, blank, left)


def _rows(scores: "pd.DataFrame | Mapping[str, float]") -> Iterator[tuple[str, object, object]]:
    """Each row's place, id and score. Only a table can hold a blank, which is given as None."""
    import pandas as pd

    if isinstance(scores, Mapping):
        for position, (given_id, score) in enumerate(scores.items(), start=1):
            yield f"entry {position}", given_id, math.nan if score is None else score
        return
    if not isinstance(scores, pd.DataFrame):
        raise dl.DesignError("scores must be a table with id and score columns, or a mapping")
    names = [str(name).strip().lower() for name in scores.columns]
    if names.count("id") != 1 or names.count("score") != 1:
        raise dl.DesignError(
            f"the sheet needs one id column and one score column, but has {list(scores.columns)}"
        )
    ids, cells = (scores.iloc[:, names.index(name)].tolist() for name in ("id", "score"))
    for label, given_id, cell in zip(scores.index, ids, cells, strict=True):
        empty = pd.isna(cell) is True or not str(cell).strip()
        named = "" if pd.isna(given_id) is True else given_id
        yield f"{scores.index.name or 'row'} {label}", named, None if empty else cell


def _number(cell: object) -> float:
    """NaN for whatever is not a number."""
    if isinstance(cell, bool) or not isinstance(cell, str | numbers.Real) or "_" in str(cell):
        return math.nan
    try:
        return float(cell)
    except (ValueError, OverflowError):
        return math.nan
