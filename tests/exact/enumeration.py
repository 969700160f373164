"""Exact designs by brute force, from the definitions and nothing of designlab's."""

import functools
import itertools

import numpy as np

import designlab as dl

CRITERIA = ["D", "A", "I", "c", "L", "Ds", "G", "E", "minimax", "pairwise"]


def criterion_for(name, rows, rng):
    """The criterion to pass to designlab, and the contrasts whose covariance decides its value."""
    n_rows, n_columns = rows.shape
    if name in ("D", "A", "E"):
        return name, np.eye(n_columns)
    if name in ("G", "I"):
        return name, rows
    if name == "pairwise":
        first, second = np.triu_indices(n_rows, 1)
        return dl.MinimaxVariance(pairwise=True), rows[first] - rows[second]
    # Differences of candidates can be estimated by singular designs, which are the hard case.
    contrasts = rows[1:3] - rows[0] if rng.random() < 0.5 else rng.normal(size=(2, n_columns))
    if name == "c":
        return dl.COptimal(contrasts[0]), contrasts[:1]
    kind = {"L": dl.LOptimal, "Ds": dl.DsOptimal, "minimax": dl.MinimaxVariance}[name]
    return kind(contrasts), contrasts


def losses(name, contrasts, matrices):
    """For a stack of information matrices: the criterion as a variance, infinite if inestimable."""
    contrasts = np.pad(contrasts, [(0, 0), (0, matrices.shape[-1] - contrasts.shape[1])])
    inverses = np.linalg.pinv(matrices, rcond=1e-11, hermitian=True)
    solved = contrasts @ inverses
    missed = np.abs(solved @ matrices - contrasts).max(axis=(1, 2)) > 1e-6
    variances = np.einsum("dci,ci->dc", solved, contrasts)
    if name in ("D", "Ds"):
        loss = np.abs(np.linalg.det(solved @ contrasts.T)) ** (1 / len(contrasts))
    elif name == "E":
        loss = np.linalg.eigvalsh(solved @ contrasts.T)[:, -1]
    elif name in ("G", "minimax", "pairwise"):
        loss = variances.max(axis=1)
    else:
        loss = variances.mean(axis=1) if name == "I" else variances.sum(axis=1)
    return np.where(missed, np.inf, loss)


def as_value(name, loss, n_runs):
    return 1 / (loss * n_runs) if name in ("D", "Ds", "E") else loss * n_runs


@functools.cache
def all_counts(n_rows, n_runs):
    choices = itertools.combinations_with_replacement(range(n_rows), n_runs)
    counts = np.array([np.bincount(choice, minlength=n_rows) for choice in choices])
    counts.flags.writeable = False
    return counts


def allowed(totals, max_repeats=None, groups=None, quotas=None, cost=None, budget=None, **_):
    keep = np.ones(len(totals), bool)
    if max_repeats is not None:
        keep &= (totals <= max_repeats).all(axis=1)
    for label, quota in (quotas or {}).items():
        low, high = quota if isinstance(quota, tuple) else (quota, quota)
        runs = totals[:, np.asarray(groups) == label].sum(axis=1)
        keep &= (runs >= (low or 0)) & (runs <= (np.inf if high is None else high))
    if budget is not None:
        keep &= totals @ cost <= budget + 1e-9
    return keep


def information(rows, counts, existing=None, blocks=None, **_):
    """`counts` has the shape (designs, blocks, rows). The block effects come after the model."""
    existing = np.empty((0, rows.shape[1])) if existing is None else existing
    effects = np.zeros((2, 0))
    if blocks is not None:
        sizes = np.array([*blocks, len(existing)] if len(existing) else blocks)
        effects = np.eye(len(sizes))
        if (rows[:, 0] == 1).all():
            effects = (effects - sizes / sizes.sum())[:, 1:]
    earlier = np.column_stack([existing, np.tile(effects[-1], (len(existing), 1))])
    matrices = earlier.T @ earlier
    for block in range(counts.shape[1]):
        wide = np.column_stack([rows, np.tile(effects[block], (len(rows), 1))])
        matrices = matrices + np.tensordot(counts[:, block], wide[:, :, None] * wide[:, None], 1)
    return matrices


def allowed_designs(rows, n_runs, **options):
    if options.get("blocks") is not None:
        each = [all_counts(len(rows), size) for size in options["blocks"]]
        counts = np.array(list(itertools.product(*each)))
    else:
        sizes = [n_runs] if n_runs else range(1, int(options["budget"] / min(options["cost"])) + 1)
        counts = np.concatenate([all_counts(len(rows), size) for size in sizes])[:, None]
    return counts[allowed(counts.sum(axis=1), **options)]


def least_loss(name, contrasts, rows, n_runs, **options):
    counts = allowed_designs(rows, n_runs, **options)
    if len(counts) == 0:
        return np.inf
    return losses(name, contrasts, information(rows, counts, **options)).min()


def counts_by_block(design):
    blocks = np.zeros(design.n_runs, int) if design.blocks is None else design.blocks
    counts = np.zeros((1, blocks.max() + 1, design.n_candidates), int)
    np.add.at(counts[0], (blocks, design.runs), 1)
    return counts
