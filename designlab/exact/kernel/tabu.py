"""One walk of iterated tabu search (Glover).

Each step makes the best move even if it is a loss. For a while a row that left may not return and
one that came may not leave, unless that beats the best design since the last kick. When gains dry
up, the walk returns to its best design and kicks it with random moves.
"""

import math

from designlab.checks import Counts, Floats
from designlab.compiling import ZERO, inner
from designlab.exact.kernel.compiling import entry
from designlab.exact.kernel.minimax import best_minimax_move, minimax_loss
from designlab.exact.kernel.moves import (
    compact,
    fits,
    has_room,
    leeway,
    load,
    may_trade,
    record,
    take_in_hand,
)
from designlab.exact.kernel.smooth import best_smooth_move
from designlab.exact.kernel.tables import (
    FAILED,
    add_to_form,
    estimable,
    factorise,
    fill,
    tabulate,
    tabulate_slot,
    update,
    woodbury,
)
from designlab.exact.layout import (
    EXILED_UNTIL,
    FLOORS,
    HAS_ROOM,
    Cuts,
    Pool,
    Rules,
    Schedule,
    Tables,
    Tally,
)
from designlab.results import ROW

_WEAKEST_KICK = math.exp(-3)  # irrational, since ratios of determinants on a grid are not
_REFRESH = 256  # steps between fresh factorisations


@inner
def _draw(uniforms: Floats, cursor: Counts, limit: int) -> int:
    """A whole number below `limit`. NumPy draws the numbers, which saves compiling a generator."""
    cursor[0] += 1
    return int(uniforms[cursor[0] % len(uniforms)] * limit)


@inner
def _kick(
    pool: Pool, rules: Rules, tally: Tally, tables: Tables, n_moves: int,
    uniforms: Floats, cursor: Counts,
) -> None:  # fmt: skip
    """Make random moves that meet the restrictions and, without a ridge, keep V regular."""
    slots, vectors, m = tally.slots, tables.vectors, len(pool.rows)
    guarded = pool.ridge == 0.0 and factorise(pool, tally, tables) < FAILED
    for attempt in range(8 * n_moves):
        if n_moves == 0 or tally.size[0] + 4 > len(slots):
            break
        slot, row, partner = _draw(uniforms, cursor, tally.size[0]), _draw(uniforms, cursor, m), -1
        old = slots[slot, ROW]
        if len(pool.shifts) > 1 and attempt % 2:
            partner = _draw(uniforms, cursor, tally.size[0])
            row = slots[partner, ROW]
            if not may_trade(slots, slot, partner):
                continue
        else:
            if rules.coupled and attempt % 4 == 2:
                row = m - 1  # where the number of runs is free, this row stands for no run
            if row == old or tally.row_runs[row] >= rules.caps[row]:
                continue
            room = has_room(rules, tally, row)
            if not fits(leeway(rules, tally, old), rules.groups[row], room, rules.costs[row]):
                continue
        if guarded:
            take_in_hand(pool, slots, vectors, slot, row, partner)
            ratio, xx, xy, yy = woodbury(tables.forms[0], vectors, vectors[2], vectors[3])
            if ratio < _WEAKEST_KICK:
                continue
            add_to_form(tables.forms[0], vectors[2], vectors[3], xx, xy, yy)
        record(rules, tally, slot, row, partner, ZERO)
        compact(tally, tables.cross[:0])
        n_moves -= 1


@entry
def walk(
    pool: Pool, rules: Rules, schedule: Schedule, tally: Tally, tables: Tables, cuts: Cuts | None,
    best: Counts, size: int, uniforms: Floats, cursor: Counts, stop: Counts,
) -> tuple[int, float]:  # fmt: skip
    """Walk from the first `size` slots of `best`, and leave there the best design met.

    Returns that design's size and loss, which is FAILED if none was estimable. Another thread
    may set `stop[0]` to end the walk. `cursor[0]` is the position reached in `uniforms`.
    """
    floors, exiled_until = tables.lines[FLOORS], tables.lines[EXILED_UNTIL]
    best_loss = episode_loss = loss = FAILED
    step = last_gain = last_refresh = ZERO
    episodes = 0
    restart = stale = True
    while stop[0] == 0:
        if restart:
            load(rules, tally, best, size)
            n_moves = (
                2 + _draw(uniforms, cursor, schedule.kick) if episodes else schedule.first_kick
            )
            _kick(pool, rules, tally, tables, n_moves, uniforms, cursor)
            fill(exiled_until, 0.0)
            episodes += 1
            episode_loss, last_gain, restart, stale = FAILED, step, False, True
        if stale:
            loss = factorise(pool, tally, tables)
            if loss < FAILED:
                tabulate(pool, tally, tables)
            last_refresh = step
        if cuts is not None and loss < FAILED:
            loss = minimax_loss(pool, tables, cuts)
        if loss < episode_loss - pool.tie:
            episode_loss, last_gain = loss, step
        if loss < best_loss - pool.tie and (pool.ridge == 0.0 or estimable(pool, tables)):
            best_loss, size = loss, tally.size[0]
            for slot in range(size):
                for k in range(3):
                    best[slot, k] = tally.slots[slot, k]
        step += 1
        # A walk that is still descending may run over, so that it ends at a local optimum.
        spent = step > schedule.steps and (last_gain < step - 1 or step > 4 * schedule.steps)
        if spent or best_loss <= schedule.goal:
            break
        stuck = step - last_gain > schedule.patience or tally.size[0] + 2 > len(tally.slots)
        if loss >= FAILED or stuck:
            restart = True
            continue

        aspiration = math.exp(loss - episode_loss + pool.tie)
        for j in range(len(floors)):
            floor = aspiration if exiled_until[j] > step else 0.0
            floors[j] = floor if tally.row_runs[j] < rules.caps[j] else FAILED
        for j in range(len(floors) if rules.coupled else 0):
            tables.lines[HAS_ROOM, j] = has_room(rules, tally, j)
        if cuts is None:
            move = best_smooth_move(pool, rules, tally, tables, floors, loss, aspiration, step)
        else:
            move = best_minimax_move(
                pool, rules, tally, tables, cuts, floors, loss, aspiration, step
            )
        slot, row, partner = move
        if slot < 0:
            stale = False
            continue

        exile = 2 + schedule.exile // 4 + _draw(uniforms, cursor, schedule.exile)
        hold = 1 + _draw(uniforms, cursor, schedule.hold)
        if partner < 0:
            exiled_until[tally.slots[slot, ROW]] = step + exile
        else:
            hold += 1 + _draw(uniforms, cursor, schedule.hold)
        take_in_hand(pool, tally.slots, tables.vectors, slot, row, partner)
        before, old_size = loss, tally.size[0]
        record(rules, tally, slot, row, partner, step + hold)
        for new_slot in range(old_size, tally.size[0]):
            tabulate_slot(pool, tally, tables, new_slot)
        loss, ratio = update(pool, tally, tables, loss)
        compact(tally, tables.cross)
        abrupt = not 1e-3 < ratio < 1e3 or abs(loss - before) > 5.0
        stale = abrupt or step - last_refresh >= _REFRESH
    return size, best_loss
