"""Find terms by name, and read contrasts such as "a - b"."""

import itertools
import re
from collections.abc import Callable, Sequence

import numpy as np

from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.names import find_name
from designlab.tables.columns import Column, label_text
from designlab.tables.expressions import Expression


def _spellings(term: str) -> set[str]:
    """a:b is also b:a, I(a**2) is also I(a^2), and t[T.B] is also t[B]."""
    parts = term.split(":")
    orders = itertools.permutations(parts) if len(parts) <= 3 else [tuple(parts)]
    spellings = {":".join(order) for order in orders}
    spellings |= {text.replace("**", power) for text in spellings for power in ("^", " ** ")}
    spellings |= {re.sub(r"\bC\(([^(),]*)\)", r"\1", text) for text in spellings}
    return spellings | {text.replace("[T.", "[") for text in spellings}


def _by_spelling(terms: Sequence[str]) -> dict[str, str]:
    return {text: term for term in terms for text in _spellings(term)} | {t: t for t in terms}


def find_term(text: str, terms: Sequence[str]) -> str:
    known = _by_spelling(terms)
    known = {spelling.replace(" ", ""): term for spelling, term in known.items()} | known
    return (
        known.get(text.strip())
        or known.get(text.replace(" ", ""))
        or find_name(text.strip(), terms, "term")
    )


def _vocabulary(terms: Sequence[str], columns: Sequence[Column]) -> dict[str, int | None]:
    """The position of the term for each name. A reference level has none: its effect is zero."""
    known: dict[str, int | None] = {
        text: terms.index(term) for text, term in _by_spelling(terms).items()
    }
    bare: dict[str, list[int | None]] = {}
    for column in columns:
        labels = [label_text(level) for level in column.levels or ()]
        spelled = [f"{column.name}[{label}]" for label in labels]
        if spelled and all(text in known for text in spelled[1:]):
            known.setdefault(spelled[0], None)
        for label, text in zip(labels, spelled, strict=True):
            if text in known:
                bare.setdefault(label, []).append(known[text])
    return {label: found[0] for label, found in bare.items() if len(found) == 1} | known


def contrast_function(
    text: str, terms: Sequence[str], columns: Sequence[Column]
) -> Callable[[Floats], Floats]:
    """An expression as a function of coefficients: from shape (terms, points) to (points,)."""
    vocabulary = _vocabulary(terms, columns)
    expression = Expression(text, vocabulary, "term")

    def value(coefficients: Floats) -> Floats:
        padded = np.vstack([coefficients, np.zeros_like(coefficients[:1])])
        named = {name: padded[-1 if at is None else at] for name, at in vocabulary.items()}
        return np.broadcast_to(expression(named), coefficients.shape[1:])

    return value


def read_contrast(
    text: str,
    terms: Sequence[str],
    columns: Sequence[Column],
    guess: Floats | None,
    name_of: Callable[[int], str] | None = None,
) -> Floats:
    """The gradient of an expression in the coefficients, at the guess if it is not linear.

    With a row for each of several guesses, there is then a row for each, and `name_of` names one.
    """
    value = contrast_function(text, terms, columns)
    identity = np.eye(len(terms))
    points = np.random.default_rng(0).uniform(-2, 2, (len(terms), 8))
    with np.errstate(all="ignore"):
        offset = value(np.zeros((len(terms), 1)))
        contrast = (value(identity) - offset).astype(float)
        is_linear = np.isfinite(contrast).all() and np.allclose(
            contrast @ points, value(points) - offset, rtol=1e-9, atol=1e-12 * abs(contrast).max()
        )
        if not is_linear:
            if guess is None:
                raise DesignError(
                    f"the contrast {text!r} is not linear in the coefficients; write a sum of "
                    f"multiples of the terms {', '.join(terms)}"
                )
            # The complex step gives the derivative without the cancellation of a difference.
            moved = (guess[..., None, :] + 1e-100j * identity).reshape(-1, len(terms)).T
            contrast = np.imag(value(moved)).reshape(guess.shape) * 1e100
            contrast[~np.isfinite(value(np.atleast_2d(guess).T)).reshape(guess.shape[:-1])] = np.nan
    if (wrong := ~(np.isfinite(contrast).all(axis=-1) & contrast.any(axis=-1))).any():
        where = f", but is not under {name_of(wrong.argmax())}" if name_of and wrong.ndim else ""
        raise DesignError(f"the contrast {text!r} must depend on the terms, and be finite{where}")
    return contrast
