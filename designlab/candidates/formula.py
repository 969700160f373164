"""Wilkinson formulas and named models, read by formulaic."""

import ast
import builtins
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.transforms import TRANSFORMS

from designlab.candidates.aliases import Aliases
from designlab.candidates.columns import Column
from designlab.candidates.elementwise import FUNCTIONS
from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.files.names import find_name
from designlab.rows.source import require_solvable_size

NAMED_MODELS = ("linear", "interactions", "quadratic")
_NAMED = re.compile(rf"(?<![\w.\"'])({'|'.join(NAMED_MODELS)})\b(?:\(([^()]*)\))?", re.IGNORECASE)
_AS_CATEGORY = re.compile(r"\bC\(\s*(_v\d+_)\s*[,)]")


class Formula:
    """The right-hand side of a formula, with the columns that it uses.

    `describe(name, type)` gives a column's description, and `factors()` lists the columns that
    a named model or a dot stands for. With `components`, named models take Scheffé's form.
    """

    def __init__(
        self,
        text: str,
        names: Sequence[str],
        describe: Callable[[str, str | None], Column],
        factors: Callable[[], list[str]],
        components: Sequence[str] = (),
    ) -> None:
        self.text = text
        self._aliases = aliases = Aliases(names)
        response, _, aliased = aliases.substitute(text).rpartition("~")
        if not aliased.strip():
            raise DesignError('the model is empty; give a formula such as "a + b", or "quadratic"')
        wrapped = [match[1] for match in _AS_CATEGORY.finditer(aliased)]

        def column(name: str) -> Column:
            alias = aliases.of[name]
            only_wrapped = 0 < wrapped.count(alias) == aliased.count(alias)
            return describe(name, "category" if only_wrapped else None)

        def every_factor() -> list[str]:
            return [name for name in factors() if aliases.of[name] not in response]

        def expand(match: re.Match[str]) -> str:
            chosen = every_factor() if match[2] is None else self._arguments(match[2])
            return self._named(match[1].lower(), list(map(column, chosen)), components)

        # Scheffé's models keep the intercept until the end, so that categories stay reduced.
        self.omits_intercept = bool(components) and _NAMED.search(aliased) is not None
        expanded = re.sub(
            r"(?<![\w.)\]\"'])\.(?![\w.])",
            lambda _: f"({' + '.join(aliases.of[name] for name in every_factor())})",
            _NAMED.sub(expand, aliased),
        )
        with self._translated_errors():
            self._refuse_lone_powers(expanded)
            self._refuse_self_products(aliased, describe)
            self._formula = formulaic.Formula(expanded)
        if not isinstance(self._formula, formulaic.SimpleFormula) or not len(self._formula):
            raise DesignError(f"the model {text!r} must be one formula with at least one term")
        self._terms = [[factor.expr for factor in term.factors] for term in self._formula]
        self._require_known_names()
        used = aliases.mentioned(" ".join(" ".join(term) for term in self._terms))
        self.columns = [column(name) for name in aliases.mentioned(expanded) if name in used]
        # I(x == 0), or C(x) beside x: particular values matter, so these cannot be coded.
        self.singles_out_values = any(
            column(name).levels is None
            for term in self._terms
            for part in term
            if re.search(r"^C\(|[<>]|[=!]=|isin\(|isclose\(", part)
            for name in aliases.mentioned(part)
        )
        self._require_solvable_width()

    def _arguments(self, text: str) -> list[str]:
        names = [self._aliases.restore(part.strip()) for part in re.split("[,+]", text)]
        return [find_name(name, self._aliases.names) for name in names]

    def _named(self, model: str, columns: list[Column], components: Sequence[str]) -> str:
        if not columns:
            raise DesignError(f"there are no columns for the model {model!r} to use")
        require_solvable_size(1, len(columns) + (model != "linear") * math.comb(len(columns), 2))
        alias = self._aliases.of
        blend = " + ".join(alias[c.name] for c in columns if c.name in components)
        process = [column for column in columns if column.name not in components]
        others = " + ".join(alias[column.name] for column in process)
        numeric = [alias[column.name] for column in process if column.levels is None]
        if model == "linear":
            parts = [blend, others]
        elif not blend:
            parts = [f"({others})**2" if len(process) > 1 else others]
        else:
            parts = [f"({blend})**2", f"({blend}):({others})" if others else ""]
            parts += [f"{a}:{b}" for i, a in enumerate(numeric) for b in numeric[i + 1 :]]
        if model == "quadratic":
            parts += [f"I({name}**2)" for name in numeric]
        return f"({' + '.join(filter(None, parts))})"

    def _refuse_lone_powers(self, aliased: str) -> None:
        tokens = [str(token.token) for token in tokenize(aliased)]
        for position, token in enumerate(tokens):
            if token != "**" or position in (0, len(tokens) - 1):
                continue
            start, depth = position - 1, int(tokens[position - 1] == ")")
            while depth and start:
                start -= 1
                depth += (tokens[start] == ")") - (tokens[start] == "(")
            base = tokens[start:position]
            if not {"+", "*", "/"} & set(base):
                power = self._aliases.restore(f"{''.join(base)}**{tokens[position + 1]}")
                raise DesignError(
                    f"in a formula, ** and ^ cross terms, so {power} would be no power at all; "
                    f"write I({power})"
                )

    def _refuse_self_products(
        self, aliased: str, describe: Callable[[str, str | None], Column]
    ) -> None:
        tokens = [str(token.token) for token in tokenize(aliased)]
        names = {alias: name for name, alias in self._aliases.of.items()}
        product: list[str] = []
        for token in tokens:
            if token in product and describe(names[token], None).levels is None:
                name = self._aliases.restore(token)
                raise DesignError(
                    f"in a formula, {name} crossed with itself is just {name}; "
                    f"for a square, write I({name}**2)"
                )
            if token in names:
                product.append(token)
            elif token not in ("*", ":"):
                product = []

    def _require_known_names(self) -> None:
        known = {*self._aliases.of.values(), *TRANSFORMS, *FUNCTIONS, *vars(builtins)}
        for part in {part for term in self._terms for part in term}:
            if re.fullmatch(r"[^\W\d][\w.]*", part) and part not in self._aliases.of.values():
                self._require_column(part)
            with self._translated_errors():
                mentions = [n.id for n in ast.walk(ast.parse(part)) if isinstance(n, ast.Name)]
            for name in mentions:
                if name not in known:
                    if re.search(rf"\b{name}\(", part):
                        raise DesignError(f"there is no function {name!r}; NumPy's start with np.")
                    find_name(name, self._aliases.names)

    def _require_column(self, word: str) -> None:
        try:
            find_name(word, self._aliases.names)
        except DesignError as error:
            if word != self.text.strip():
                raise
            raise DesignError(f"{error}. The named models are {', '.join(NAMED_MODELS)}") from None

    def _require_solvable_width(self) -> None:
        """Count before building, because an identifier used as a category can exhaust memory."""
        widths = {
            self._aliases.of[column.name]: len(column.levels) - 1
            for column in self.columns
            if column.levels
        }
        require_solvable_size(
            1,
            sum(
                math.prod(widths.get(_AS_CATEGORY.sub(r"\1 ", part).split()[0], 1) for part in term)
                for term in self._terms
            ),
        )

    @property
    def linked_names(self) -> list[list[str]]:
        """Columns that meet inside one function. Every term is a product of such functions."""
        return [self._aliases.mentioned(part) for term in self._terms for part in term]

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except DesignError:
            raise
        except (FormulaicError, SyntaxError, ValueError, TypeError, KeyError) as error:
            reason = self._aliases.restore(str(error).split("\n")[0])
            raise DesignError(f"cannot use the model {self.text!r}: {reason}") from None

    def _aliased(self, frame: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            {self._aliases.of[column.name]: frame[column.name].array for column in self.columns}
            or {"rows": 0},  # formulaic finds no rows in a frame without columns
            index=pd.RangeIndex(len(frame)),
        )

    def fit(self, frame: pd.DataFrame) -> tuple[Floats, Any]:
        """The model matrix, and the specification that repeats it (knots, centres) elsewhere."""
        with self._translated_errors(), warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            matrix = self._formula.get_model_matrix(
                self._aliased(frame), context=FUNCTIONS, output="numpy", na_action="ignore"
            )
            return np.asarray(matrix, dtype=float), matrix.model_spec

    def apply(self, specification: Any, frame: pd.DataFrame) -> Floats:
        with self._translated_errors():
            matrix = specification.get_model_matrix(self._aliased(frame), context=FUNCTIONS)
            return np.asarray(matrix, dtype=float)

    def term_names(self, specification: Any) -> list[str]:
        return [
            self._aliases.restore(name.replace(" ** ", "**")) for name in specification.column_names
        ]
