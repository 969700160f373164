"""Read what the user says of a model: its formula or function, family, guess and noise."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from designlab.checks import finite_vector
from designlab.errors import DesignError, warn
from designlab.models.conditions import tolerant_frame_type
from designlab.models.curves import WrittenMean, is_written_mean, written_mean
from designlab.models.domain import Domain
from designlab.models.family import family_named
from designlab.models.formula import Formula
from designlab.models.guesses import assigned
from designlab.models.joint import MULTINOMIAL, JointModel, noise_root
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
    if isinstance(given, str) and is_written_mean(given, parameters, domain.names):
        given, parameters = written_mean(given, parameters, domain.names, domain.factors(excluded))
    if callable(given):
        if coding not in ("auto", "raw"):
            raise DesignError("a mean function takes natural units, so it has no coding")
        return _curved(finished, _function(domain, given, parameters, options), domain, options)
    for name in ("covariance", "derivatives"):
        if options.get(name) is not None:
            raise DesignError(f"{name} goes with a mean function, not with a formula")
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
            + ". A nonlinear mean names its parameters, as in a + b * exp(-k * t)"
            * (not family)
        )
    return finished(linear, family_named(family), _guess(linear, reference, parameters))


def _function(
    domain: Domain, mean: Callable[..., Any], parameters: Any, options: Options
) -> MeanFunction:
    if isinstance(mean, WrittenMean):
        names = {name: name for name in mean.columns}
    else:
        names = MeanFunction.columns_of(mean, parameters, domain.names)
    arguments = {key: domain.column(name) for key, name in names.items()}
    derivatives = options.get("derivatives")
    if isinstance(derivatives, str):
        derivatives = WrittenMean(f"({derivatives},)", list(parameters), list(names))
    if not (derivatives is None or callable(derivatives)):
        raise DesignError("derivatives must be a function with the mean's arguments, or text")
    reference = domain.reference([*arguments.values()])
    curve = MeanFunction(mean, parameters, arguments, reference, derivatives)
    if len(reference) == len(curve.responses):  # a square result might lie on its side
        curve.at(pd.concat([reference] * 2), curve.guess)
    return curve


def _curved(
    finished: Callable[..., Model], curve: MeanFunction, domain: Domain, options: Options
) -> Model:
    """With a family the function gives η, as a formula does; the multinomial's gives chances."""
    family, covariance = options.get("family"), options.get("covariance")
    guess = Guess(assigned(curve.terms, curve.guess), curve.guess, (curve, curve.guess))
    model, is_choice = finished(curve, guess=guess), str(family).lower() == MULTINOMIAL
    if curve.responses:
        if family is not None and not (is_choice and covariance is None):
            raise DesignError(
                f'several responses take either a covariance, or the family "{MULTINOMIAL}"'
            )
        for name in curve.responses:
            if matching_names(name, [column.name for column in model.columns]):
                raise DesignError(f"{name} is a factor, so it cannot be a response too")
        root = None if is_choice else noise_root(covariance, curve.responses)
        return JointModel(**vars(model), noise_root=root)
    if covariance is not None or is_choice:
        raise DesignError(
            f"{'the multinomial family' if is_choice else 'covariance'} needs a mean function "
            "that returns several columns; for one response, give its variance or another family"
        )
    if family is None:
        return model
    model = replace(model, family=family_named(family))
    values = curve.at(domain.reference(model.factors), curve.guess)
    if model.family.name in ("logistic", "probit") and 0 <= values.min() <= values.max() <= 1:
        warn(
            f"with the {model.family.name} family the function gives the linear predictor, such "
            "as the log-odds, but its values look like probabilities. If they are, return "
            f'(1 - p, p), with the family "{MULTINOMIAL}"'
        )
    return model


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
    return Guess(assigned(terms, values), coded, (natural, values))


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
