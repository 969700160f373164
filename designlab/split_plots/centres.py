"""The functions of a plot's factors from which its centre is made, over a region."""

import itertools

import numpy as np

from designlab.models.region.model import RegionModel
from designlab.models.region.polynomial import Polynomial
from designlab.regions.exchanges import DEGREE_IF_UNKNOWN
from designlab.regions.score import FEW_AXES


def centre_monomials(model: RegionModel, held: list[int]) -> Polynomial:
    """The parts of the model's monomials in the `held` axes. Any others would give a true bound."""
    region = model.region
    if (polynomial := model.polynomial) is None:
        n_labels = np.array([0 if axis.table is None else axis.count for axis in region.axes], int)
        highest = np.where(n_labels, n_labels - 1, DEGREE_IF_UNKNOWN)
        powers = np.vstack([np.diag(highest.clip(max=p)) for p in range(highest.max() + 1)])
    else:
        powers, n_labels = polynomial.powers, polynomial.n_labels
    own = [0 * powers[0], *(powers * np.isin(range(len(n_labels)), held))]
    # Under a condition the other factors' means move with the held ones, as in a mixture.
    linked = [axis for axis in region.conditioned if not n_labels[axis]]
    moving = sorted(set(held) & set(linked))
    if moving and powers[:, linked].sum(axis=1).max() > 1:
        most = 4 if len(moving) == 1 and len(region.sliding) <= FEW_AXES else 2
        for degree in range(1, most + 1):
            products = itertools.combinations_with_replacement(moving, degree)
            own += [np.bincount(each, minlength=len(n_labels)) for each in products]
    distinct = np.unique(own, axis=0)
    return Polynomial(distinct, np.eye(len(distinct)), n_labels, np.zeros(len(distinct)))
