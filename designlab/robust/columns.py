"""Column generation for a batch: solve on a few candidates each, add violators, and repeat."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from designlab import ties
from designlab.checks import Floats, Indices
from designlab.clock import Clock
from designlab.robust.batch import Problems, gathered, scores_of
from designlab.robust.newton import FAIR, solve_batch

_MAX_ROUNDS = 200
_STRETCHES = 128
_GUESSES_COMPARED = 8
_WEAK = 1e-6


@dataclass(frozen=True)
class Solution:
    """Weights on some candidates, and a proposed proof. In a batch, each has a further axis."""

    indices: Indices
    weights: Floats
    witness: Floats
    multipliers: Floats

    def __getitem__(self, problems: Any) -> Self:
        return type(self)(*(each[problems] for each in vars(self).values()))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Shorter lists of candidates are filled up with weights of 0."""
        most = max(part.indices.shape[1] for part in parts)
        lacks = [((0, 0), (0, most - part.indices.shape[1])) for part in parts]
        return cls(
            np.vstack(
                [np.pad(p.indices, lack, "edge") for p, lack in zip(parts, lacks, strict=True)]
            ),
            np.vstack([np.pad(p.weights, lack) for p, lack in zip(parts, lacks, strict=True)]),
            np.concatenate([part.witness for part in parts]),
            np.concatenate([part.multipliers for part in parts]),
        )


def _steady(merits: Floats) -> Floats:
    """Equal merits differ by more than their rounding, and in the same way on any processor."""
    return np.asarray(merits * (1 + 1e-6 * ties.handicaps(merits.shape[1])))


def _leading(merits: Floats, count: int) -> Indices:
    return np.sort(np.argpartition(-_steady(merits), count - 1, axis=1)[:, :count], axis=1)


def stretch_leaders(merits: Floats, count: int) -> Indices:
    """The best candidate of each of up to `count` equal stretches of the list."""
    length = -(-merits.shape[1] // count)
    padded = np.pad(
        _steady(merits), [(0, 0), (0, -merits.shape[1] % length)], constant_values=-np.inf
    )
    best = padded.reshape(len(merits), -1, length).argmax(axis=2)
    return np.asarray(best + np.arange(best.shape[1]) * length)


def _entering(batch: Problems, excess: Floats, active: Indices, count: int) -> Indices:
    """Candidates of high excess, unlike each other. On a fine grid the highest are neighbours."""
    each = np.arange(len(batch))
    excess = np.where(excess > 0, excess, 1e-12 / (1 - 1e3 * excess.clip(max=0)) * 1e-100)
    excess[each[:, None], active] = -1.0
    count = min(count, excess.shape[1] - active.shape[1])
    listed = stretch_leaders(excess, max(_STRETCHES, 4 * count))
    merits = excess[each[:, None], listed]
    if 4 * count > _STRETCHES or (merits > 0).sum(axis=1).min() < count:
        return _leading(excess, count) if count else active[:, :0]
    some = batch.rows[:, :: 1 + batch.rows.shape[1] // _GUESSES_COMPARED]
    rows = gathered(some, each, listed).reshape(len(batch), -1, listed.shape[1])
    rows /= np.sqrt(np.einsum("bin,bin->bn", rows, rows))[:, None] + 1e-300
    merits, chosen = _steady(merits), np.zeros((len(batch), count), np.intp)
    for turn in range(count):
        chosen[:, turn] = best = merits.argmax(axis=1)
        merits *= 1.001 - np.square(rows[each, None, :, best] @ rows)[:, 0]
        merits[each, best] = -1.0
    return np.take_along_axis(listed, chosen, axis=1)


def _spanning(batch: Problems, active: Indices) -> Indices:
    """These candidates, and others until they hold every direction under every guess."""
    each = np.arange(len(batch))
    while active.shape[1] < batch.rows.shape[-1]:
        matrices = batch.on(each, active).information(np.full(active.shape, 1 / active.shape[1]))
        moments, axes = np.linalg.eigh(matrices)
        is_weak = moments < _WEAK * moments[..., -1:].clip(min=1)
        if not is_weak.any():
            break
        scores = scores_of(batch.rows, axes.mT * is_weak[..., None])
        np.put_along_axis(scores, active, 0.0, axis=1)
        if scores.max() < _WEAK:
            break
        active = np.hstack([active, _entering(batch, scores, active, 2 * moments.shape[-1])])
    return active


def generate(
    batch: Problems, anchors: Indices, start: Indices, amounts: Floats, tol: float, clock: Clock
) -> Solution:
    """`anchors` can carry a feasible design, and always stay. All begin at `amounts` on `start`."""
    _, _, rank, depth, n_rows = batch.rows.shape
    batch_size, least = len(batch), max(2 * rank + 2, min(3 * rank**2 // 10, 20 * rank) // depth)
    spread = np.linspace(0, n_rows - 1, least + 2 * (n_rows <= 2 * least) * least).astype(np.intp)
    active = np.unique(np.concatenate([anchors, start, spread[: 0 if len(start) else None]]))
    weights = np.bincount(np.searchsorted(active, start), amounts, len(active)).astype(float)
    active = _spanning(batch, np.tile(active, (batch_size, 1)))
    weights = np.tile(np.pad(weights, (0, active.shape[1] - len(weights))), (batch_size, 1))
    todo, record = np.arange(batch_size), np.full(batch_size, -np.inf)
    fine, done = tol / 20, list[tuple[Indices, Solution]]()
    accuracy = np.full(batch_size, fine if active.shape[1] == n_rows else max(fine, 0.01))
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        each = np.arange(len(batch))
        found = solve_batch(batch.on(each, active), active, weights, accuracy, clock)
        scores = scores_of(batch.rows, found.witness)
        net, level, most = batch.priced(scores, found.multipliers)
        value, peak = batch.mean.of(found.logs), most + batch.held_score(found.witness)
        polar = batch.mean.log_polar(batch.aim.log_polar(found.witness))
        gap, own = 1 - np.exp(value + polar) / peak, np.take_along_axis(net, active, axis=1)
        if batch.polytope.upper is None:
            level = own.max(axis=1)
        clock.report(gap.max(), 0)
        excess = (net - level[:, None]) / peak[:, None]
        np.put_along_axis(excess, active, 0.0, axis=1)
        is_stuck = excess.max(axis=1) * batch.polytope.total < fine
        if batch.polytope.upper is not None:
            is_stuck &= (own > level[:, None]).sum(axis=1) >= (net > level[:, None]).sum(axis=1)
            is_stuck &= (net >= level[:, None]).sum(axis=1) == (own >= level[:, None]).sum(axis=1)
        is_done = (accuracy <= fine) & ((gap <= tol) | is_stuck)
        is_done |= (clock.expired & ((gap <= FAIR) | is_stuck)) | (not rounds_left)
        solution = Solution(active, found.weights, found.witness, found.multipliers)
        done.append((todo[is_done], solution[is_done]))
        if is_done.all():
            break
        # Dropping candidates only after real progress rules out cycling.
        is_kept = (found.leverages > 0.2 / active.shape[1]) | np.isin(active, anchors)
        is_kept |= own > (level - np.maximum(0.1 * gap, accuracy) * peak)[:, None]
        is_kept |= found.weights > found.weights.mean(axis=1, keepdims=True) / 20
        is_kept |= (value <= record + fine)[:, None]
        left = np.flatnonzero(~is_done)
        batch, todo, record = batch.on(left), todo[left], np.maximum(record, value)[left]
        kept = _leading((is_kept + found.leverages.clip(0, 0.5))[left], is_kept[left].sum(1).max())
        alive = (found.weights > found.weights.mean(axis=1, keepdims=True) / 20).sum(axis=1)
        entering = _entering(batch, excess[left], active[left], max(least, alive.max() // 2))
        active = np.hstack([np.take_along_axis(active[left], kept, axis=1), entering])
        weights = np.hstack([np.take_along_axis(found.weights[left], kept, axis=1), 0.0 * entering])
        accuracy = np.where(is_stuck | (gap < 300 * tol), 0, np.minimum(gap / 30, 0.01))[left]
        accuracy = np.maximum(accuracy, fine)
    order = np.argsort(np.concatenate([problems for problems, _ in done]))
    return Solution.joined([solution for _, solution in done])[order]
