"""The covariance V = I + Σ η ZZᵀ of runs that share random effects, in units of the noise's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # its submodules load on first use

from designlab.checks import Floats, Indices
from designlab.errors import DesignError

MAX_LINKED_CELLS = 1000


class RandomEffects:
    """`labels` holds each run's group in each stratum; `loadings`, how a shared effect enters it.

    Only the means of the cells, whose runs share every effect, are correlated. They fall into
    independent clusters, and the clusters of one size are factored together.
    """

    def __init__(self, labels: Indices, loadings: Floats) -> None:
        sparse, runs = scipy.sparse.csr_array, np.arange(len(labels))
        cells, places = np.unique(labels, axis=0, return_inverse=True)
        places, each = places.ravel(), np.arange(len(cells))
        roots = np.sqrt(np.bincount(places, loadings**2))
        self.onto_cells: Any = sparse((loadings / roots[places].clip(1e-300), (places, runs)))
        self.effects: list[Any] = [sparse((roots, (each, groups))) for groups in cells.T]
        links: Any = scipy.sparse.hstack(self.effects)
        graph = scipy.sparse.bmat([[None, links], [links.T, None]])
        clusters = scipy.sparse.csgraph.connected_components(graph)[1][: len(cells)]
        sizes, order = np.bincount(clusters)[clusters], np.argsort(clusters, kind="stable")
        if sizes.max() > MAX_LINKED_CELLS:
            raise DesignError(
                f"the random effects link {sizes.max():,} combinations of their groups, and the "
                f"limit is {MAX_LINKED_CELLS:,}"
            )
        self._overlaps, pairs = [], []
        for size in np.unique(sizes):
            members = order[sizes[order] == size].reshape(-1, size)
            first, second = np.broadcast_arrays(members[:, :, None], members[:, None, :])
            shared = cells[first] == cells[second]
            self._overlaps.append(shared * (roots[first] * roots[second])[..., None])
            pairs.append([first.ravel(), second.ravel()])
        self._pairs = tuple(np.hstack(pairs))

    def at(self, ratios: Sequence[float] | Floats) -> "Covariance":
        entries, log_determinant = [], 0.0
        for overlaps in self._overlaps:
            excess, axes = np.linalg.eigh(overlaps @ np.asarray(ratios))
            log_determinant += float(np.log1p(excess := excess.clip(0)).sum())
            entries.append((axes / np.sqrt(1 + excess[:, None]) @ axes.mT).ravel())
        root = scipy.sparse.csr_array((np.concatenate(entries), self._pairs))
        return Covariance(self, root, log_determinant)


@dataclass(frozen=True, eq=False)
class Covariance:
    structure: RandomEffects
    root: Any
    """V^(-1/2) on the cells' means."""
    log_determinant: float

    def decorrelated(self, columns: Floats) -> Floats:
        """V^(-1/2) times these, on which ordinary least squares is the generalised one."""
        onto = self.structure.onto_cells
        means = onto @ columns
        return np.asarray(columns + onto.T @ (self.root @ means - means))

    @cached_property
    def effects(self) -> list[Any]:
        """For each stratum, V^(-1/2) Z on the cells' means."""
        return [self.root @ each for each in self.structure.effects]
