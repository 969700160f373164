"""Wilkinson formulas and named models, read by formulaic."""

import ast
import builtins
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS

from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.models.categories import category, unsealed
from designlab.models.domain import Domain
from designlab.models.expansion import expanded_terms
from designlab.models.hierarchy import missing_terms
from designlab.names import find_name
from designlab.rows.source import require_solvable_size
from designlab.tables.arithmetic import vet
from designlab.tables.columns import Column
from designlab.tables.elementwise import FUNCTIONS, elementwise, is_arithmetic
from designlab.tables.placeholders import Placeholders, outside_quotes

NAMED_MODELS = ("linear", "interactions", "quadratic")
_NAMED = rf"(?i:(?<![\w.])({'|'.join(NAMED_MODELS)})\b)(?:\(([^()]*)\))?"
_AS_CATEGORY = re.compile(r"\bC\(\s*(_v\d+_)\s*[,)]")
_ACROSS_ROWS = (ast.Subscript, ast.Attribute, ast.MatMult, ast.comprehension)
_SINGLING_OUT = re.compile(r"^C\(|[<>~]|[=!]=|\b(in|not|and|or)\b|(isin|isclose|\.eq|\.ne|equal)\(")
_CONTEXT = FUNCTIONS | {"C": category, "_category": category}


def _sides(masked: str) -> tuple[str, str]:
    """Only a ~ outside all brackets ends the response. Inside them it means "not"."""
    bare = re.sub(r"\"[^\"]*\"|'[^']*'", lambda match: " " * len(match[0]), masked)
    for position in reversed([at for at, sign in enumerate(bare) if sign == "~"]):
        if sum(map(bare[:position].count, "({")) == sum(map(bare[:position].count, ")}")):
            return masked[:position], masked[position + 1 :]
    return "", masked


def _left_side(text: str) -> str:
    """As it was written, with its ~. It may name columns that only the results will have."""
    left = re.match(r"(?:`[^`]*`|[^`~])*~", text)
    bare = re.sub("`[^`]*`", "", left[0]) if left else "("
    return left[0] if left and sum(map(bare.count, "({")) == sum(map(bare.count, ")}")) else ""


def _masked_sides(text: str, placeholders: Placeholders) -> tuple[str, str]:
    left = _left_side(text)
    known = placeholders.substitute(left, is_strict=False)
    return _sides(known + placeholders.substitute(text[len(left) :]))


def categories_in(text: str, names: Sequence[str]) -> list[str]:
    """The columns that a formula mentions only as C(column)."""
    placeholders = Placeholders(names)
    masked = _masked_sides(text, placeholders)[1]
    wrapped = _AS_CATEGORY.findall(masked)
    return [placeholders.restore(a) for a in set(wrapped) if wrapped.count(a) == masked.count(a)]


class Formula:
    """The right-hand side of a formula, with the columns that it uses.

    A named model or a dot stands for the domain's factors, less those `excluded`. On a mixture,
    named models take Scheffé's form.
    """

    def __init__(self, text: str, domain: Domain, excluded: Sequence[str]) -> None:
        self.text, names, components = text, domain.names, domain.components
        self.uncoded = () if domain.is_listed else components
        """Over a region, a mixture's proportions stay as they are while the rest is coded."""
        self.excluded = excluded
        self._written: dict[str, str] = {}
        self._placeholders = placeholders = Placeholders(names)
        response, masked = _masked_sides(text, placeholders)
        left = _left_side(text)[:-1].strip()
        self.response = re.sub(r"^`([^`]*)`$", r"\1", left) or None
        """The left side of a formula such as "yield ~ a + b"."""
        if not masked.strip():
            raise DesignError('the model is empty; give a formula such as "a + b", or "quadratic"')
        wrapped = categories_in(text, names)

        def column(name: str) -> Column:
            return domain.column(name, "category" if name in wrapped else None)

        def main_effect(name: str) -> Column:
            domain.require_few_levels(name)
            return column(name)

        def every_factor() -> list[str]:
            return [
                name for name in domain.factors(excluded) if placeholders.of[name] not in response
            ]

        def expand(match: re.Match[str]) -> str:
            chosen = every_factor() if match[2] is None else self._arguments(match[2])
            return self._named(match[1].lower(), list(map(main_effect, chosen)), components)

        def expand_dot(_: re.Match[str]) -> str:
            return self._named("linear", list(map(main_effect, every_factor())), ())

        named = outside_quotes(_NAMED, expand, masked)
        # Scheffé's models keep the intercept until the end, so that categories stay reduced.
        self.omits_intercept = bool(components) and named != masked
        expanded = outside_quotes(r"(?<![\w.)\]\"'])\.(?![\w.])", expand_dot, named)
        with self._translated_errors():
            self._refuse_lone_powers(expanded)
            self._refuse_self_products(masked, domain)
            terms = expanded_terms(expanded)
        if not terms:
            raise DesignError(f"the model {text!r} must be one formula with at least one term")
        self._terms = [[factor.expr for factor in term] for term in terms]
        require_solvable_size(1, len(terms) - self.omits_intercept)
        self._require_known_names()
        for part in {part for term in self._terms for part in term}:
            if whole := re.fullmatch(r"(_v\d+_)|C\((_v\d+_)\)", part):
                domain.require_few_levels(placeholders.restore(whole[1] or whole[2]))
        used = placeholders.mentioned(" ".join(" ".join(term) for term in self._terms))
        self.columns = [column(name) for name in placeholders.mentioned(expanded) if name in used]
        named_outright = placeholders.mentioned(f"{response} {masked}")
        self.unnamed_factors = [c.name for c in self.columns if c.name not in named_outright]
        """Those that a model such as "linear" took from the columns that happened to be there."""
        # I(x == 0), or C(x) beside x: particular values matter, so these cannot be coded.
        self.singles_out_values = any(
            column(name).levels is None
            for term in self._terms
            for part in term
            if _SINGLING_OUT.search(part)
            for name in placeholders.mentioned(part)
        )
        self._require_solvable_width()
        runnable = {part: self._runnable(part) for part in {p for term in terms for p in term}}
        self._written = {new.expr: old.expr for old, new in runnable.items()}
        self._formula = formulaic.SimpleFormula([Term(map(runnable.get, term)) for term in terms])

    def extended(self, terms: str) -> str:
        """A formula with these terms too. Whether there is an intercept stays as it is."""
        has_intercept = ["1"] in self._terms
        return f"{self.text} + {terms}{'' if has_intercept else ' - 1'}"

    def _runnable(self, factor: Any) -> Any:
        if factor.eval_method is Factor.EvalMethod.PYTHON:
            vet(self.text, factor.expr)
            return Factor(elementwise(factor.expr), eval_method="python")
        if any(c.levels and self._placeholders.of[c.name] == factor.expr for c in self.columns):
            return Factor(f"_category({factor.expr})", eval_method="python")
        return factor

    def _as_written(self, texts: Sequence[str]) -> list[str]:
        """Names and messages from formulaic, in the user's words."""
        codes = re.compile("|".join(map(re.escape, sorted(self._written, key=len, reverse=True))))
        masked = (codes.sub(lambda code: self._written.get(code[0], ""), text) for text in texts)
        tight = (outside_quotes(r" \*\* ", lambda _: "**", text) for text in masked)
        return [unsealed(self._placeholders.restore(text)) for text in tight]

    @property
    def is_plainly_rowwise(self) -> bool:
        """True if there is only arithmetic, so that no term can see another row."""
        return all(
            is_arithmetic(node.func) or ast.unparse(node.func) in ("I", "C")
            if isinstance(node, ast.Call)
            else not isinstance(node, _ACROSS_ROWS)
            for part in self._written.values()
            for node in ast.walk(ast.parse(part))
        )

    def missing_terms(self) -> list[str]:
        """The lower terms without which the origin of a number matters.

        A model without a constant, such as a line through the origin, is meant to have one.
        """
        placeholder = self._placeholders.of
        labels = {placeholder[column.name] for column in self.columns if column.levels}
        if self.omits_intercept or not any(
            labels.issuperset(map(placeholder.get, self._placeholders.mentioned(" ".join(term))))
            for term in self._terms
        ):
            return []
        shifted = [placeholder[c.name] for c in self.columns if not c.levels and c.low != -c.high]
        return list(map(self._placeholders.restore, missing_terms(self._terms, shifted)))

    def _arguments(self, text: str) -> list[str]:
        names = [self._placeholders.restore(part.strip()) for part in re.split("[,+]", text)]
        return [find_name(name, self._placeholders.names) for name in names]

    def _named(self, model: str, columns: list[Column], components: Sequence[str]) -> str:
        if not columns:
            raise DesignError(f"there are no columns for the model {model!r} to use")
        require_solvable_size(1, len(columns) + (model != "linear") * math.comb(len(columns), 2))
        placeholder = self._placeholders.of
        blend = " + ".join(placeholder[c.name] for c in columns if c.name in components)
        process = [column for column in columns if column.name not in components]
        others = " + ".join(placeholder[column.name] for column in process)
        numeric = [placeholder[column.name] for column in process if column.levels is None]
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

    def _refuse_lone_powers(self, masked: str) -> None:
        tokens = [str(token.token) for token in tokenize(masked)]
        for position, token in enumerate(tokens):
            if token != "**" or position in (0, len(tokens) - 1):
                continue
            start, depth = position - 1, int(tokens[position - 1] == ")")
            while depth and start:
                start -= 1
                depth += (tokens[start] == ")") - (tokens[start] == "(")
            base = tokens[start:position]
            if not {"+", "*", "/"} & set(base):
                power = self._placeholders.restore(f"{''.join(base)}**{tokens[position + 1]}")
                raise DesignError(
                    f"in a formula, ** and ^ cross terms, so {power} would be no power at all; "
                    f"write I({power})"
                )

    def _refuse_self_products(self, masked: str, domain: Domain) -> None:
        tokens = [str(token.token) for token in tokenize(masked)]
        names = {placeholder: name for name, placeholder in self._placeholders.of.items()}
        product: list[str] = []
        for token in tokens:
            if token in product and domain.column(names[token]).levels is None:
                name = self._placeholders.restore(token)
                raise DesignError(
                    f"in a formula, {name} crossed with itself is just {name}; "
                    f"for a square, write I({name}**2)"
                )
            if token in names:
                product.append(token)
            elif token not in ("*", ":"):
                product = []

    def _require_known_names(self) -> None:
        known = {*self._placeholders.of.values(), *TRANSFORMS, *FUNCTIONS, *vars(builtins)}
        for part in {part for term in self._terms for part in term}:
            if re.fullmatch(r"[^\W\d][\w.]*", part) and part not in self._placeholders.of.values():
                self._require_column(part)
            with self._translated_errors():
                mentions = [n.id for n in ast.walk(ast.parse(part)) if isinstance(n, ast.Name)]
            for name in mentions:
                if name not in known:
                    if re.search(rf"\b{name}\(", part):
                        raise DesignError(f"there is no function {name!r}; NumPy's start with np.")
                    find_name(name, self._placeholders.names)

    def _require_column(self, word: str) -> None:
        try:
            find_name(word, self._placeholders.names)
        except DesignError as error:
            if word != self.text.strip():
                raise
            raise DesignError(f"{error}. The named models are {', '.join(NAMED_MODELS)}") from None

    def _require_solvable_width(self) -> None:
        """Count before building, because an identifier used as a category can exhaust memory."""
        widths = {
            self._placeholders.of[column.name]: len(column.levels) - 1
            for column in self.columns
            if column.levels
        }

        def width(part: str) -> int:
            basis = re.match(r"(?:poly|bs|c[crs])\(_v\d+_, (?:degree=|df=)?(\d+)", part)
            return (
                int(basis[1]) if basis else widths.get(_AS_CATEGORY.sub(r"\1 ", part).split()[0], 1)
            )

        require_solvable_size(1, sum(math.prod(map(width, term)) for term in self._terms))

    @property
    def linked_names(self) -> list[list[str]]:
        """Columns that meet inside one function. Every term is a product of such functions."""
        return [self._placeholders.mentioned(part) for term in self._terms for part in term]

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except DesignError as error:
            raise type(error)(self._placeholders.restore(str(error))) from None
        except (
            FormulaicError,
            SyntaxError,
            ValueError,
            TypeError,
            KeyError,
            AttributeError,
        ) as error:
            reason = self._as_written([str(error).split("\n")[0]])[0]
            raise DesignError(f"cannot use the model {self.text!r}: {reason}") from None

    def _masked(self, frame: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            {
                self._placeholders.of[column.name]: frame[column.name].array
                for column in self.columns
            }
            or {"rows": 0},  # formulaic finds no rows in a frame without columns
            index=pd.RangeIndex(len(frame)),
        )

    def fit(self, frame: pd.DataFrame) -> tuple[Floats, Any]:
        """The model matrix, and the specification that repeats it (knots, centres) elsewhere."""
        with self._translated_errors():
            matrix = self._formula.get_model_matrix(
                self._masked(frame), context=_CONTEXT, output="numpy", na_action="ignore"
            )
            return np.asarray(matrix, dtype=float), matrix.model_spec

    def apply(self, specification: Any, frame: pd.DataFrame) -> Floats:
        with self._translated_errors():
            matrix = specification.get_model_matrix(self._masked(frame), context=_CONTEXT)
            return np.asarray(matrix, dtype=float)

    def term_names(self, specification: Any) -> list[str]:
        return self._as_written(specification.column_names)

    def name_of(self, codes: Sequence[str]) -> str:
        """Of the term that multiplies these functions, whatever columns it has."""
        return self._as_written([":".join(codes)])[0]

    def columns_in(self, codes: Sequence[str]) -> list[str]:
        return self._placeholders.mentioned(" ".join(codes))

    def term_codes(self, specification: Any) -> list[list[str]]:
        """For each column, the code of the functions that it multiplies, with placeholders."""
        return [
            [self._written[factor.expr] for factor in term.factors]
            for term, columns in specification.term_indices.items()
            for _ in columns
        ]
