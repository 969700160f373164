"""The options that describe the candidates and the model, which every command shares."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from designlab.candidates import Candidates
from designlab.candidates.candidates import Options
from designlab.checks import Floats, Indices, finite_matrix, require_matrix_shape
from designlab.cli import values
from designlab.errors import DesignError, naming
from designlab.files import as_written, read_table
from designlab.files.names import find_name, matching_names

if TYPE_CHECKING:
    import pandas as pd


def add_factor_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("candidates, if there is no TABLE")
    group.add_argument(
        "--factor",
        action="extend",
        nargs="+",
        type=values.assignment,
        metavar="NAME=LEVELS",
        help="a factor: NAME=LOW:HIGH:LEVELS or NAME=A,B,C",
    )
    group.add_argument("--mixture", metavar="A,B,C", help="components whose proportions sum to 1")
    group.add_argument(
        "--steps", type=values.count, metavar="N", help="proportions are multiples of 1/N (10)"
    )


def add_model_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    add = group.add_argument
    add("--model", help='a formula such as "a*b + I(a**2)", or linear, interactions or quadratic')
    add(
        "--where",
        action="append",
        metavar="CONDITION",
        help='keep the candidates that meet it, as in "0.2 <= a + b <= 0.8"',
    )
    add(
        "--where-tolerance",
        type=values.positive,
        metavar="X",
        help="how far apart the two sides of a condition still count as equal",
    )
    add("--category", action="append", metavar="COLUMN", help="treat a column as labels")
    add("--number", action="append", metavar="COLUMN", help="treat a column as numbers")
    add(
        "--coding",
        choices=["auto", "coded", "raw"],
        default="auto",
        help="auto codes numbers to [-1, 1] whenever that keeps the model",
    )
    add("--drop-aliased", action="store_true", help="drop aliased terms instead of refusing them")


def add_local_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("generalised linear models and unequal noise").add_argument
    add("--family", help="logistic, probit, poisson, gamma (inverse link) or gamma-log")
    add(
        "--parameters",
        type=values.guesses,
        metavar="GUESS",
        help="coefficients in natural units: 0.9,0.8 or Intercept=0.9,dose=0.8",
    )
    add("--variance", metavar="VALUE", help="each run's noise variance: a column or an expression")


def read_file(
    args: argparse.Namespace, path: str, *, text: Sequence[str] = (), sheet: str | None = None
) -> pd.DataFrame:
    """A table, read under the file options and with declared categories kept as text."""
    return read_table(
        path,
        sheet=sheet,
        decimal=args.decimal,
        encoding=args.encoding,
        text=[*text, *(args.category or ())],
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
    require_matrix_shape(array.shape, path)
    return array


class Experiment:
    """The candidates that the options describe. Options that a command lacks count as not given.

    `exclude` names columns with another role, such as costs, which named models pass over.
    `frame` holds the candidates when the options give none.
    """

    def __init__(
        self,
        args: argparse.Namespace,
        exclude: Sequence[str | None] = (),
        frame: pd.DataFrame | None = None,
    ) -> None:
        self._args = args
        self.path: str | None = getattr(args, "table", None)
        self.inputs = [self.path] if self.path else []
        """Every file read so far. None of them may be overwritten."""
        self.table = frame
        self._quantities: set[str] = set()
        self.model: Candidates | None = None
        """None when a .npy file gives the feature rows directly."""
        factors, mixture = self._option("factor"), self._option("mixture")
        if frame is None and self.path and (factors or mixture) and self._option("existing"):
            raise DesignError(
                f"{self.path} counts as a TABLE of candidates, which cannot go with --factor or "
                "--mixture; if it holds runs already done, give it an --existing of its own"
            )
        if frame is None and bool(self.path) == bool(factors or mixture):
            raise DesignError("give the candidates either as a TABLE, or by --factor or --mixture")
        if self._option("steps") and not mixture:
            raise DesignError("--steps goes with --mixture")
        self.candidates: Any
        if self.path and is_array_file(self.path):
            self._refuse_model_options()
            self.candidates = load_array(self.path)
        else:
            self.candidates = self.model = self._build([name for name in exclude if name])

    def _option(self, name: str) -> Any:
        return getattr(self._args, name, None)

    def _refuse_model_options(self) -> None:
        names = ("model", "where", "category", "number", "drop_aliased")
        given = [n for n in (*names, "family", "parameters", "variance") if self._option(n)]
        if given or self._args.coding == "coded":
            flag = given[0].replace("_", "-") if given else "coding"
            raise DesignError(f"a .npy file holds feature rows, used as given; leave out --{flag}")

    def _build(self, exclude: list[str]) -> Candidates:
        args = self._args
        if args.model is None:
            raise DesignError(
                '--model is needed: a formula such as "a + b", or linear or quadratic'
            )
        options = Options(
            types=dict.fromkeys(args.category or (), "category")
            | dict.fromkeys(args.number or (), "number"),
            tolerance=args.where_tolerance or 0.0,
            coding=args.coding,
            drop_aliased=args.drop_aliased,
            family=self._option("family"),
            parameters=self._option("parameters"),
            variance=self._option("variance"),
        )
        if self.path:
            self.table = read_file(args, self.path, sheet=args.sheet)
        if (table := self.table) is not None:
            options["exclude"] = [m for name in exclude for m in matching_names(name, table)]  # type: ignore[arg-type]
            with naming(self.path) if self.path else nullcontext():
                return Candidates.from_table(table, args.model, where=args.where, **options)
        factors = dict(args.factor or ())
        if len(factors) < len(args.factor or ()):
            raise DesignError("--factor: two factors have the same name")
        if args.mixture:
            return Candidates.from_mixture(
                args.mixture,
                args.model,
                steps=args.steps or 10,
                factors=factors,
                where=args.where,
                **options,
            )
        return Candidates.from_factors(factors, args.model, args.where, **options)

    def __len__(self) -> int:
        return len(self.candidates)

    def __str__(self) -> str:
        if self.model is not None:
            return str(self.model)
        rows, columns = self.candidates.shape
        return f"Candidates  {rows:,} rows of {columns} features\nCoding      as given"

    def summary(self) -> dict[str, Any]:
        """The same for JSON."""
        if self.model is None:
            return {"coding": "as given"}
        model = self.model
        return {
            "types": model.types,
            "terms": model.terms,
            "dropped": model.dropped,
            "coding": model.coding,
        }

    def read(self, path: str, sheet: str | None = None) -> Any:
        """Other runs: a frame in natural units that the model accepts, or feature rows."""
        self.inputs.append(path)
        if is_array_file(path):
            return finite_matrix(load_array(path), path, self.candidates.shape[1])
        if self.model is None:
            raise DesignError(f"{path}: with candidates from a .npy file, this must be one too")
        labels = [name for name, kind in self.model.types.items() if kind == "category"]
        frame = read_file(self._args, path, text=labels, sheet=sheet)
        with naming(path):
            self.model.prediction_rows(frame)
        return frame

    def _all_settings(self, option: str) -> pd.DataFrame:
        if self.model is None:
            raise DesignError(f"{option}: a .npy file has no named columns")
        return self.model.settings()

    def labels(self, name: str, option: str) -> pd.Categorical:
        """A column as one label per candidate."""
        from designlab.candidates.columns import describe

        settings = self._all_settings(option)
        with naming(option):
            cells = settings[find_name(name, settings.columns)]
            is_declared = matching_names(str(cells.name), self._args.category or ())
            labels: Any = describe(cells, "category" if is_declared else "label").checked(cells)
        return labels  # type: ignore[no-any-return]

    def numbers(self, text: str | None, option: str) -> float | Floats | None:
        """One number for all candidates, or one each from a column or an expression."""
        if text is None:
            return None
        try:
            return values.number(text)
        except argparse.ArgumentTypeError:
            return self.evaluate(text, option)

    def evaluate(self, text: str, option: str) -> Floats:
        from designlab.candidates.expressions import numbers_from

        settings = self._all_settings(option)
        assert self.model is not None
        types = self.model.types | dict.fromkeys(self._args.category or (), "category")
        self._quantities.update(matching_names(text.strip(), settings.columns))
        with naming(option):
            return numbers_from(text, settings, types)

    def runs(self, positions: Indices, shown: Sequence[str | None] | None = None) -> pd.DataFrame:
        """These candidates as the user knows them. `shown` limits them to the model's columns
        and the ones named."""
        import pandas as pd

        frame = pd.DataFrame(index=positions)
        if self.model is not None:
            frame = self.model.settings(positions)
            frame = as_written(frame, set(frame.columns) - set(self.model.types) - self._quantities)
            if shown is not None and self.table is not None:
                others = [m for name in shown if name for m in matching_names(name, frame.columns)]
                frame = frame[list(dict.fromkeys([*self.model.types, *others]))]
        if self.path:
            rows = positions if self.table is None else self.table.index.get_indexer(frame.index)
            frame = with_column(frame, "source_row", rows + 1, first=True)
        return frame.reset_index(drop=True)


def with_column(frame: pd.DataFrame, name: str, cells: Any, *, first: bool = False) -> pd.DataFrame:
    """If the user has a column of that name, the new one gets a trailing underscore."""
    while matching_names(name, frame.columns):
        name += "_"
    frame = frame.copy()
    frame.insert(0 if first else frame.shape[1], name, cells)
    return frame
