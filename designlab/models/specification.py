"""Read what the user says of a model: its formula or function, family, guess and noise."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from designlab.checks import Floats, finite_vector
from designlab.errors import DesignError
from designlab.models.conditions import tolerant_frame_type
from designlab.models.domain import Domain
from designlab.models.family import family_named
from designlab.models.formula import Formula
from designlab.models.mean import MeanFunction
from designlab.models.model import Guess, Model, positive_variances
from designlab.models.predictor import LinearPredictor
from designlab.models.terms import find_term
from designlab.names import find_name, matching_names
from designlab.tables.columns import Column, checked_frame
from designlab.tables.elementwise import as_number
from designlab.tables.expressions import Expression
from designlab.tables.rowwise import require_rowwise
from designlab.wording import listing

if TYPE_CHECKING:
    from designlab.models.candidates import Options


def specified_model(domain: Domain, given: object, options: Options) -> Model:
    """The domain only lends the model its columns' types, ranges and levels."""
    family, parameters = options.get("family"), options.get("parameters")
    coding, variance = options.get("coding", "auto"), options.get("variance")
    excluded = [find_name(name, domain.names) for name in options.get("exclude", ())]
    if isinstance(variance, str) and domain.source_rows is not None:
        excluded += matching_names(variance, domain.names)
    noise, noise_columns = _noise(domain, variance)
    finished = partial(
        Model,
        variance=noise,
        noise_columns=noise_columns,
        cites_rows=domain.source_rows is not None and domain.is_listed,
    )
    if callable(given):
        if family is not None or coding not in ("auto", "raw"):
            raise DesignError(
                "a mean function takes no family and no coding; give its noise as variance"
            )
        names = MeanFunction.columns_of(given, parameters, domain.names)
        arguments = {key: domain.column(name) for key, name in names.items()}
        assert isinstance(parameters, Mapping)
        curve = MeanFunction(given, parameters, arguments, domain.reference([*arguments.values()]))
        return finished(curve, guess=Guess(_words(curve.terms, curve.guess), curve.guess))
    if not isinstance(given, str):
        raise DesignError(
            'the model must be a formula such as "a + b", a name such as "quadratic", '
            f"or a mean function, not {given!r}"
        )
    formula = Formula(given, domain, excluded)
    reference = domain.reference(formula.columns)
    linear = LinearPredictor(formula, reference, coding)
    if family is None and parameters is None:
        return finished(linear)
    if family is None or parameters is None:
        raise DesignError(
            "family and parameters go together: a family such as logistic needs a guess, in "
            f"natural units, for each of the terms {', '.join(linear.terms)}"
        )
    return finished(linear, family_named(family), _guess(linear, reference, parameters))


def _words(terms: Sequence[str], values: Floats) -> str:
    return listing(f"{term} = {value:g}" for term, value in zip(terms, values, strict=True))


def _guess(linear: LinearPredictor, reference: pd.DataFrame, parameters: Any) -> Guess:
    terms = linear.terms
    if isinstance(parameters, Mapping):
        named = {find_term(str(name), terms): value for name, value in parameters.items()}
        parameters = [named[term] for term in terms if term in named]
    values = finite_vector(parameters, "parameters")
    if len(values) != len(terms):
        raise DesignError(
            f"parameters must give one guess, in natural units, for each of the "
            f"{len(terms)} terms ({listing(terms)}), not {len(values)}"
        )
    natural, coded = LinearPredictor(linear.formula, reference, "raw"), None
    with np.errstate(invalid="ignore"):
        features, predictor = linear.gradients(reference), natural.at(reference, values)
    if np.isfinite(features).all() and np.isfinite(predictor).all():
        coded = np.linalg.lstsq(features, predictor)[0].astype(float)
    return Guess(_words(terms, values), coded, (natural, values))


def _noise(domain: Domain, variance: Any) -> tuple[Any, list[Column]]:
    """`Model.variance`, and the columns that it is known to use."""
    columns = []
    if isinstance(variance, str):
        variance = Expression(variance, domain.names)
        columns = [domain.column(name) for name in variance.names]
    if callable(variance):
        variance = partial(_variances, variance, columns)
        require_rowwise(variance, domain.sample, "the noise variance")
    elif variance is not None and not domain.is_listed:
        raise DesignError("over ranges, give the variance as an expression or a function")
    elif variance is not None:
        finite_vector(variance, "variance", len(domain))
        variance = positive_variances(variance, domain.at(np.arange(len(domain))))
    return variance, columns


def _variances(given: Callable[[Any], Any], columns: list[Column], table: pd.DataFrame) -> Any:
    if isinstance(given, Expression):
        return as_number(given(checked_frame(table, columns)))
    return given(tolerant_frame_type(0.0)(table))
