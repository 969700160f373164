"""The candidates that the options describe, and the other files that are read against them."""

import argparse
import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from designlab import command_line
from designlab.allocation import Allocated, Allocation
from designlab.checks import Floats, Indices, require_matrix_shape
from designlab.cli.factors import factors_from, mixture_from
from designlab.cli.guesses import models_from
from designlab.cli.options import flag, sheet_for
from designlab.cli.responses import responses_from
from designlab.command_line import values
from designlab.command_line.output import is_same_file
from designlab.errors import DesignError, naming, warn
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import Candidates
from designlab.models.transform import column_behind
from designlab.names import find_name, matching_names
from designlab.sheets.columns import response_columns
from designlab.sheets.designs import joined, joined_plots
from designlab.sheets.earlier import counted_runs, next_numbers
from designlab.sheets.existing import earlier_runs
from designlab.sheets.implied import implied_candidates, not_factors, runs_within, unused_columns
from designlab.sheets.making import listed_runs, sheet_of
from designlab.sheets.overwriting import write_sheet
from designlab.sheets.record import Record, record_path
from designlab.tables.columns import TYPES, describe
from designlab.tables.expressions import numbers_from
from designlab.tables.reading import read_table
from designlab.wording import counted, listing

_OPTIONAL = (
    "factor",
    "mixture",
    "step",
    "steps",
    "family",
    "parameters",
    "variance",
    "covariance",
    "derivatives",
    "nodes",
    "rival",
    "chances",
    "existing",
    "drop_blank",
    "block",
    "random",
    "response",
    "out",
)
_NOT_FOR_ARRAYS = (
    *("factor", "model", "where", "category", "number", "drop_aliased"),
    *("family", "parameters", "variance", "covariance", "derivatives", "rival"),
)


def is_array_file(path: str) -> bool:
    return Path(path).suffix.lower() == ".npy"


def load_array(path: str) -> Any:
    """Memory-mapped, so the file may be larger than memory."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise DesignError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, EOFError) as error:
        raise DesignError(f"{path} is not a .npy file of numbers: {error}") from None
    if array.ndim != 3:
        require_matrix_shape(array.shape, path)
    return array


def require_distinct(paths: Sequence[str]) -> None:
    for first, second in itertools.combinations(paths, 2):
        if is_same_file(first, second):
            raise DesignError(f"{second} is given twice, so its runs would count double")


class Setup:
    """Options that a command lacks count as not given.

    `roles` names columns that are no factors, such as costs, which named models pass over.
    `sheets` are files of runs, from which the candidates follow if no option gives them.
    """

    def __init__(
        self, args: argparse.Namespace, roles: Sequence[str | None] = (), sheets: Sequence[str] = ()
    ) -> None:
        self.args = args = argparse.Namespace(**dict.fromkeys(_OPTIONAL) | vars(args))
        self.inputs = [args.table] if args.table else []
        """Every file read so far. None of them may be overwritten."""
        self.quantities: set[str] = set()
        """The columns that an option has used as numbers."""
        self._n_sheets = len(sheets)
        tables = {path: self._table(path) for path in sheets if not is_array_file(path)}
        columns = next((table.columns for table in tables.values()), ())
        self.responses = responses_from(args.response, columns)
        results = [column_behind(each, columns) if sheets else each for each in self.responses]
        self._roles = list(
            filter(None, (*roles, *results, *args.memory.roles, *(args.random or ())))
        )
        self.is_implied = bool(sheets) and not (args.table or args.factor or args.mixture)
        if self.is_implied and len(tables) < len(set(sheets)):
            raise DesignError("a design in a .npy file needs its candidates, by --candidates")
        self._models = models_from(args, self._guesses)
        build = self._implied if self.is_implied else self._given
        if args.rival and self.is_implied:
            raise DesignError("--rival needs the candidates, by --candidates or --factor")
        rivals = []
        for number, (model, guess) in enumerate(self._models, start=1):
            with naming(f"model {number}" * bool(args.rival)):
                rivals.append(build(tables, model, guess))
        self.candidates = CandidateSet.of_any(
            Candidates.any_of(rivals, args.chances) if args.rival else rivals[0]
        )
        self.public = self.candidates.public
        self.set_aside: list[str] = []
        if self.public is not None and tables:
            with naming(first := next(iter(tables))):
                has_repeats = args.command == "evaluate"
                self.set_aside = unused_columns(
                    self.candidates,
                    tables[first],
                    args.block,
                    args.random,
                    self._roles,
                    has_repeats,
                )

    def _guesses(self, path: str) -> pd.DataFrame:
        self.inputs.append(path)
        return command_line.read_file(self.args, path)

    @cached_property
    def _own_table(self) -> pd.DataFrame:
        """Read once for all the rivals, as it may be a pipe."""
        args = self.args
        if (reading := args.memory.reading) is not None:
            return read_table(args.table, text=args.category or (), **reading)
        return command_line.read_file(args, args.table, text=args.category or (), sheet=args.sheet)

    def _options(self, guess: Any) -> Any:
        args = self.args
        if args.model is None:
            raise DesignError(
                '--model is needed: a formula such as "a + b", or linear or quadratic'
            )
        names = "coding", "family", "variance", "covariance", "derivatives"
        local = {name: getattr(args, name) for name in names} | {"parameters": guess}
        return (
            command_line.model_options(args, TYPES[::-1])
            | local
            | {"tolerance": args.where_tolerance or 0.0}
        )

    def _implied(self, tables: dict[str, pd.DataFrame], model: str, guess: Any) -> Candidates:
        args, columns = self.args, next(iter(tables.values())).columns

        def present(name: str | None) -> str | None:
            return next(iter(matching_names(name or "", columns)), None)

        factors_from(args)
        return implied_candidates(
            tables,
            model,
            response=next(
                filter(None, (present(column_behind(r, columns)) for r in self.responses)), None
            ),
            where=args.where,
            exclude=list(filter(None, map(present, [*self._roles, args.block]))),
            **self._options(guess),
        )

    def _given(self, tables: dict[str, pd.DataFrame], model: str, guess: Any) -> Any:
        args, path = self.args, self.args.table
        if bool(path and args.mixture) or not (path or args.factor or args.mixture):
            raise DesignError("give the candidates either as a TABLE, or by --factor or --mixture")
        factors = factors_from(args)
        if path and is_array_file(path):
            given = [name for name in _NOT_FOR_ARRAYS if getattr(args, name)]
            if given := given + ["coding"] * (args.coding == "coded"):
                raise DesignError(
                    f"a .npy file holds feature rows, used as given; leave out {flag(given[0])}"
                )
            return load_array(path)
        options = self._options(guess) | {"where": args.where}
        if path:
            table, roles = self._own_table, self._roles
            # A sheet may be its own table of candidates, and then its bookkeeping is no factor.
            roles = not_factors(table, [*roles, args.block]) if path in tables else roles
            exclude = [match for name in roles for match in matching_names(name, table.columns)]
            if any(matching_names(name, table.columns) for name in factors):
                raise DesignError(
                    f"{path} counts as a TABLE of units, which cannot hold a column that --factor "
                    "sets; if it holds runs already done, give it an --existing of its own"
                )
            with naming(path):
                return Candidates.from_table(
                    table, model, factors=factors, exclude=exclude, **options
                )
        if args.mixture:
            components, mixture = mixture_from(args)
            return Candidates.from_mixture(components, model, factors=factors, **mixture, **options)
        return Candidates.from_factors(factors, model, **options)

    @property
    def scope(self) -> str:
        return (
            f"the {len(self.candidates):,} rows of the file"
            if self.public is None
            else self.public.scope
        )

    @property
    def _implication(self) -> str | None:
        if not self.is_implied:
            return None
        kind = (
            "every combination of the levels"
            if self.candidates.domain.source_rows is None
            else "the distinct runs"
        )
        return f"{kind} in the file{'s' * (self._n_sheets > 1)}"

    def __str__(self) -> str:
        rows, columns = len(self.candidates), len(self.candidates.terms)
        each = f"sets of {self.candidates.depth} " * (self.candidates.depth > 1)
        lines = [
            str(
                self.public
                or f"Candidates  {rows:,} {each}rows of {columns} features\nCoding      as given"
            )
        ]
        return "\n".join([*lines, *self.notes])

    @property
    def notes(self) -> list[str]:
        """What was assumed."""
        lines = [f"No candidates were given, so they are {self._implication}."] * self.is_implied
        lines += [f"Not factors: {listing(self.set_aside)}."] * bool(self.set_aside)
        if (
            self.args.command == "solve"
            and "factor" in self.args.memory.taken
            and not (self.args.possible or self.args.table)
        ):
            idle = [
                n
                for n in self.candidates.domain.names
                if n not in self.candidates.described().types
            ]
            lines += [f"In no term, so free to be set otherwise: {listing(idle)}."] * bool(idle)
        return [*lines, *filter(None, [str(self.args.memory)])]

    def summary(self) -> dict[str, Any]:
        """The same for JSON."""
        names = ("types", "terms", "dropped", "coding")
        data = (
            {"coding": "as given"}
            if self.public is None
            else {n: getattr(self.public, n) for n in names}
        )
        data |= {} if self.args.command == "bias" else {"record": self.args.memory.summary()}
        if self.args.command not in ("evaluate", "fit"):
            return data
        return data | {
            "n_candidates": len(self.candidates),
            "implied_candidates": self._implication,
            "set_aside": self.set_aside,
        }

    def require_new_targets(self) -> None:
        command_line.require_new_targets(
            {"--out": self.args.out, "--report": self.args.report}, self.inputs
        )

    def _table(self, path: str, text: Sequence[str] = ()) -> pd.DataFrame:
        table = self.args.table if self.args.memory.reading is None else None
        return command_line.read_file(
            self.args,
            path,
            text=[*text, *(self.args.category or ())],
            sheet=sheet_for(self.args, table, path),
        )

    def read(self, path: str, may_drop: bool = False, is_checked: bool = True) -> Any:
        """Other runs: a frame in natural units that the model accepts, or feature rows.

        Runs that --where rules out still count. With `may_drop` they are left out instead, if the
        model has no value at some of them.
        """
        self.inputs.append(path)
        if is_array_file(path):
            return self.candidates.features(load_array(path), path)
        if self.public is None:
            raise DesignError(f"{path}: with candidates from a .npy file, this must be one too")
        frame = self._table(
            path, [name for name, kind in self.public.types.items() if kind == "category"]
        )
        try:
            with naming(path):
                if is_checked:
                    self.public.prediction_rows(frame)
        except DesignError as error:
            if not (may_drop and self.args.where):
                raise
            n_runs, frame = len(frame), runs_within(frame, self.args.where, self._options(None))
            with naming(path):
                self.public.prediction_rows(frame)
            warn(
                f"--where leaves out {counted(n_runs - len(frame), 'run')}, since the model does "
                f"not cover them all ({error}). To use them, correct that cell or drop the "
                "condition"
            )
        return frame

    @cached_property
    def existing_sheets(self) -> dict[str, Any]:
        """Read once, as they may be pipes."""
        if self.args.drop_blank and not self.args.existing:
            raise DesignError("--drop-blank goes with --existing")
        require_distinct(self.args.existing or ())
        return {path: self.read(path) for path in self.args.existing or ()}

    @cached_property
    def existing(self) -> Allocation | None:
        """The runs of --existing that count."""
        parts = []
        for path, sheet in self.existing_sheets.items():
            runs = (
                sheet
                if is_array_file(path)
                else counted_runs(self.candidates, sheet, path, self.args.drop_blank)
            )
            with naming(path):
                parts.append(earlier_runs(self.candidates, runs))
        if not parts:
            return None
        return replace(joined(self.candidates, parts), grouping=joined_plots(parts))

    @property
    def n_existing(self) -> int:
        return len(self.existing.amounts) if self.existing else 0

    @cached_property
    def first_numbers(self) -> dict[str, int]:
        return next_numbers(self.candidates, self.existing_sheets.values(), self.n_existing)

    def _settings(self, option: str) -> pd.DataFrame:
        if self.public is None:
            raise DesignError(f"{option}: a .npy file has no named columns")
        with naming(option):
            self.candidates.require_listed("this")
        return self.public.settings()

    def labels(self, name: str, option: str) -> Any:
        """A column as one label per candidate, in a Categorical."""
        settings = self._settings(option)
        with naming(option):
            cells = settings[find_name(name, settings.columns)]
            is_declared = matching_names(str(cells.name), self.args.category or ())
            return describe(cells, "category" if is_declared else "label").checked(cells)

    def numbers(self, option: str) -> float | str | Floats | None:
        """One number for all candidates, or one each from a column or an expression."""
        text = getattr(self.args, option)
        given = None if text is None else values.number_or_text(text)
        if self.candidates.over_region is not None:  # it is evaluated wherever the search goes
            return given
        return self.evaluate(given, flag(option)) if isinstance(given, str) else given

    def evaluate(self, text: str, option: str) -> Floats:
        settings = self._settings(option)
        types = self.candidates.described().types | dict.fromkeys(
            self.args.category or (), "category"
        )
        self.quantities.update(matching_names(text.strip(), settings.columns))
        with naming(option):
            return numbers_from(text, settings, types)

    def listed(
        self, positions: Indices, shown: Sequence[str | None], among: CandidateSet | None = None
    ) -> pd.DataFrame:
        """These candidates, with only the model's columns and the ones named."""
        frame = listed_runs(among or self.candidates, positions, self.quantities)
        if self.public is None or not self.args.table:
            return frame
        others = [
            match for name in shown if name for match in matching_names(name, frame.columns[1:])
        ]
        types = (among or self.candidates).described().types
        return frame[list(dict.fromkeys([frame.columns[0], *types, *others]))]

    def home_of(self, design: Allocated) -> CandidateSet:
        """Those that list the design's runs, which over a region are more than these."""
        made_on = design._allocation.made_on
        return self.candidates if made_on is None else made_on._set

    def sheet(self, design: Allocated) -> pd.DataFrame:
        return sheet_of(
            self.home_of(design),
            design._allocation,
            self.args.seed,
            self.first_numbers,
            self.quantities,
            self.responses,
        )

    def write_runs(self, design: Allocated, record: Record | None = None) -> str | None:
        """The run sheet, if --out asks for one."""
        if not self.args.out:
            return None
        sheet = self.sheet(design)
        responses = response_columns(self.candidates, self.responses)
        is_recorded = write_sheet(sheet, self.args.out, responses, record)
        beside = (
            f"\nKeep {record_path(self.args.out)} beside it: it tells fit the model." * is_recorded
        )
        return f"Wrote {counted(len(sheet), 'run')} to {self.args.out}, in random order.{beside}"
