"""A Series carries labels, which may be in another order than the things that they belong to."""

from collections.abc import Collection
from typing import Any

from designlab.errors import DesignError


def by_label(values: Any, labels: Collection[Any], name: str = "a contrast") -> Any:
    """A Series in the order of these labels. Anything else, or one without labels, as it is."""
    if not hasattr(values, "iloc") or values.ndim != 1 or values.index.tolist() == list(labels):
        return values
    own = values.index
    if own.is_unique and own.get_indexer(list(labels)).min(initial=0) >= 0:
        return values.loc[list(labels)]
    if own.tolist() != list(range(len(own))):
        raise DesignError(
            f"{name} is a Series whose index does not hold each of the labels "
            f"{', '.join(map(str, list(labels)[:3]))}, ...; to match by position, use .to_numpy()"
        )
    return values
