"""The arrays that the compiled search reads and writes. Importing them does not import numba.

A walk sees m pool rows of r features, in B blocks. Row j run in block b has the features
`rows[j] + shifts[b]`; without blocks, B = 1 and the shift is zero. A design is a list of slots,
one for each distinct pair of a row and a block, so the work does not grow with repeats.
"""

from typing import NamedTuple

import numpy as np

from designlab.checks import Counts, Floats
from designlab.criteria.exchange import SUBSET, TRACE, WORST_DIRECTION, WORST_TARGET

# A slot has the columns ROW, BLOCK and COUNT, as in a result, and this one.
HELD_UNTIL = 3

# In place of a loss with an exchange formula: the criterion is valued afresh for each move.
OWN_VALUE = 5

# The rows of Tables.lines after the first two, which are scratch. A row may enter only with a score
# above its floor.
FLOORS, EXILED_UNTIL, HAS_ROOM = range(2, 5)

MAX_CUTS = 48


class Pool(NamedTuple):
    """What one walk may choose from, and what it aims at."""

    rows: Floats  # (m, r)
    columns: Floats  # (r, m): the transpose
    shifts: Floats  # (B, r)
    base: Floats  # (r, r): information that no move changes, the ridge included
    kind: int
    targets: Floats  # (q, r)
    required: Floats  # rows that span what must be estimable
    n_nuisance: int  # SUBSET takes K to pick out the coordinates after these
    ridge: float  # above 0 when the walk may visit singular designs
    tie: float  # scores this close, relatively, are equal, and the first one met is taken


class Rules(NamedTuple):
    """The restrictions on the rows of a pool."""

    caps: Counts  # (m,)
    groups: Counts  # (m,)
    lows: Counts  # (number of groups,)
    highs: Counts
    costs: Floats  # (m,)
    budget: float
    appeal: Floats  # (m,): a factor on a row's score, lower for dear rows
    coupled: bool  # whether the rows that may enter depend on the one that leaves


class Schedule(NamedTuple):
    """How one walk spends its steps."""

    steps: int
    patience: int  # steps without a gain, before a kick
    first_kick: int  # random moves made at the start
    kick: int  # the most random moves in a later kick
    exile: int  # the most steps for which a row that left may not return
    hold: int  # the most steps for which a row that came may not leave
    goal: float  # the loss at which to stop


class Tally(NamedTuple):
    """The current design."""

    slots: Counts  # (capacity, 4)
    size: Counts  # (1,): the slots in use
    row_runs: Counts  # (m,)
    group_runs: Counts
    spent: Floats  # (1,)


class Tables(NamedTuple):
    """Quadratic forms Q and their values on the pool, which is all that scoring a swap needs.

    The first form is V⁻¹. TRACE adds V⁻¹KᵀKV⁻¹, and SUBSET the inverse of V's nuisance part.
    """

    forms: Floats  # (F, r, r)
    own: Floats  # (F, B, m): aᵀQa
    cross: Floats  # (F, capacity, m): sᵀQa, for a slot s and the rows a in its block
    between: Floats  # (F, B, B): the form on two shifts
    square: Floats  # (2, r, r): scratch
    vectors: Floats  # (8, r): the move at hand, then scratch
    lines: Floats  # (5, m)


class Cuts(NamedTuple):
    """Directions y whose variance bounds a minimax loss from below."""

    solved: Floats  # (q, r): K V⁻¹
    spread: Floats  # the diagonal of K V⁻¹ Kᵀ as (1, q), or all of it for WORST_DIRECTION
    trial: Floats  # shaped like `spread`
    reach: Floats  # (2, q)
    tilt: Floats  # (q,): a fixed unit vector, which picks one of equally bad directions
    direction: Floats  # (r,): V⁻¹y for the newest y
    variances: Floats  # (MAX_CUTS,): yᵀV⁻¹y
    on_rows: Floats  # (MAX_CUTS, m): yᵀV⁻¹ times each row
    on_shifts: Floats  # (MAX_CUTS, B)


def generic_direction(size: int) -> Floats:
    """A fixed unit vector that no symmetry of a design preserves."""
    direction = np.random.default_rng(0).uniform(-1, 1, size)
    return direction / np.linalg.norm(direction)


def workspace(pool: Pool, rules: Rules, capacity: int) -> tuple[Tally, Tables, Cuts | None]:
    (m, r), n_blocks, q = pool.rows.shape, len(pool.shifts), len(pool.targets)
    n_forms = 2 if pool.kind in (SUBSET, TRACE) else 1
    tally = Tally(
        np.zeros((capacity, 4), np.int64),
        np.zeros(1, np.int64),
        np.zeros(m, np.int64),
        np.zeros(len(rules.lows), np.int64),
        np.zeros(1),
    )
    tables = Tables(
        np.zeros((n_forms, r, r)),
        np.zeros((n_forms, n_blocks, m)),
        np.empty((n_forms, capacity, m)),
        np.zeros((n_forms, n_blocks, n_blocks)),
        np.zeros((2, r, r)),
        np.zeros((8, r)),
        np.zeros((5, m)),
    )
    if pool.kind < WORST_TARGET:
        return tally, tables, None
    spread = (q if pool.kind == WORST_DIRECTION else 1, q)
    cuts = Cuts(
        *map(np.zeros, [(q, r), spread, spread, (2, q)]),
        generic_direction(q),
        *map(np.zeros, [(r,), (MAX_CUTS,), (MAX_CUTS, m), (MAX_CUTS, n_blocks)]),
    )  # type: ignore[call-arg]
    return tally, tables, cuts


class Moves(NamedTuple):
    """For coordinate exchange: a run's row is the product of one row of `table` for each part."""

    table: Floats
    firsts: Counts
    """Each part's first row in the table, and then the end."""
    parts: Counts
    turns: Counts
    """A move takes a part so many levels on, in a circle."""
    starts: Counts
    terms: Counts
    """From each move's start to the next: the columns that it changes."""


class Board(NamedTuple):
    """A design in coordinate exchange. The forms are V⁻¹ and, for a trace, V⁻¹KᵀKV⁻¹."""

    levels: Counts
    best: Counts
    scales: Floats
    """For each run, a further factor on its row: its repeats and its block."""
    held: Counts
    """By part and run: the step until which it may not change."""
    forms: Floats
    rows: Floats
    deltas: Floats
    own: Floats
    moved: Floats
    cross: Floats
    """These three are xᵀFx, yᵀFy and xᵀFy: by form, by move and by run."""
    vectors: Floats
    lines: Floats


class Field(NamedTuple):
    """Runs in plots. A run has one level of each part, and its row is the product of theirs."""

    table: Floats
    mixing: Floats
    """Whitens the product. It is empty where that is not needed, which keeps a move sparse."""
    spans: Counts
    """By depth and level: the range of the levels that keep the factors of so many strata."""
    places: Floats
    """Each level's coordinates, by which the nearest is found."""
    plots: Counts
    """By stratum and run: the range of the runs in the same plot."""
    precision: Floats
    """Each run's row of V⁻¹, within its whole plot."""
    base: Floats
    contrasts: Floats
    """Empty for the determinant."""
    jumps: Counts
    """A stratum, the first run of a plot, and a part. The last stratum is that of single runs."""


class Planting(NamedTuple):
    """The state of an annealing, and its scratch space."""

    levels: Counts
    best: Counts
    seed: Counts
    rows: Floats
    matrices: Floats
    vectors: Floats
    raw: Floats
    terms: Counts
    saved: Floats
    undone: Counts
