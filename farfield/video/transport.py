"""Exact optimal transport with uniform weights, compiled, for millions of small problems.

A call into POT or SciPy costs more than these problems do. The flows are integers, so the weights
always sum alike, and the solver needs no iteration cap: each round ships at least one unit.
"""

import numpy as np
from numba import njit

_LANES = 16  # Rows are padded to a multiple of this, so that their loops are all vector code.
_FAR = 2**61
_FIRST_STEP = 0.1  # of how far a row's cheapest column lies below the mean


@njit(cache=True, nogil=True)
def _as_keys(cost: np.ndarray) -> tuple[np.ndarray, int, int]:
    """The costs as integers with their row and column in the lowest bits, and those bits' counts.

    One minimum then finds the nearest column and the row that leads to it. Even for 512 x 512
    costs, the integers resolve 1e-12 of their range.
    """
    rows, columns = cost.shape
    row_bits, column_bits = int(np.log2(rows)) + 1, int(np.log2(columns)) + 1
    low, high = _range_of(cost)
    scale = 2.0 ** (58 - row_bits - column_bits) / (high - low) if high > low else 0.0
    keys = np.zeros((rows, -(-columns // _LANES) * _LANES), np.int64)
    for i in range(rows):
        for j in range(columns):
            level = np.int64((cost[i, j] - low) * scale)
            keys[i, j] = (((level << row_bits) | i) << column_bits) | j
    return keys, row_bits, column_bits


@njit(cache=True, nogil=True, fastmath=True)
def _range_of(cost: np.ndarray) -> tuple[float, float]:
    low = high = cost[0, 0]
    for value in cost.ravel():
        low, high = min(low, value), max(high, value)
    return low, high


@njit(cache=True, nogil=True, fastmath=True)
def _estimate_prices(cost: np.ndarray) -> tuple[np.ndarray, float]:
    """Nearly optimal column prices, as shares of the costs' range, and the dual's value at them.

    Subgradient ascent: each row takes its cheapest column, and a column that too few rows take
    gets cheaper. Any prices give a true lower bound, so the steps only decide the speed.
    """
    rows, columns = cost.shape
    bits, (low, high) = int(np.log2(columns)) + 1, _range_of(cost)
    top = (1 << 30 - bits) - 1
    scale = top / (high - low) if high > low else 1.0
    keys = np.zeros((columns, -(-rows // _LANES) * _LANES), np.int32)
    price, takers = np.zeros(columns, np.int32), np.zeros(columns, np.int32)
    for j in range(columns):
        total = 0
        for i in range(rows):
            level = np.int32((cost[i, j] - low) * scale)
            keys[j, i], total = (level << bits) | j, total + int(level)
        price[j] = total // rows
    nearest, rounds = np.empty(keys.shape[1], np.int32), min(rows, columns)
    bound, step = 0.0, 0.0
    for turn in range(rounds):
        nearest[:] = 2**31 - 1
        for j in range(columns):
            rebate = np.int32(price[j] << bits)
            for i in range(len(nearest)):
                nearest[i] = min(nearest[i], np.int32(keys[j, i] - rebate))
        total = 0
        for i in range(rows):
            total += nearest[i] >> bits
            takers[np.uint32(nearest[i] & ((1 << bits) - 1))] += 1
        bound = max(bound, total / rows + price.sum() / columns)
        step = step if turn else -_FIRST_STEP * total / rows
        for j in range(columns):
            moved = price[j] + step * (1 - takers[j] * (columns / rows))
            price[j], takers[j] = np.int32(min(max(moved, 0), top)), 0
        step *= 1 - 2 / (rounds + 1)
    return price / top, low + bound / scale


@njit(cache=True, nogil=True)
def optimal_flow(cost: np.ndarray) -> tuple[np.ndarray, float]:
    """Minimise Σ F_ij cost_ij over F ≥ 0 with equal row sums and equal column sums.

    Successive shortest paths, from estimated column prices. Returns F in whole units and the mean
    cost of a unit. For a square matrix F is a permutation: the assignment problem's solution.
    """
    rows, columns = cost.shape
    keys, row_bits, column_bits = _as_keys(cost)
    width, of_level = keys.shape[1], -1 << (row_bits + column_bits)
    of_row, of_column = (1 << row_bits) - 1, (1 << column_bits) - 1
    common = np.gcd(rows, columns)
    supply, demand = np.full(rows, columns // common), np.full(columns, rows // common)
    flow = np.zeros((rows, columns), np.int32)
    # The rows that ship to each column, so that the search need not scan for them.
    suppliers, supplier_count = np.empty((columns, rows), np.uint32), np.zeros(columns, np.int64)
    price, shares = np.full(width, -_FAR), _estimate_prices(cost)[0]
    for j in range(columns):
        price[j] = np.int64(shares[j] * 2.0**58) & of_level
    for i in range(rows):
        nearest = _FAR
        for j in range(width):
            nearest = min(nearest, keys[i, j] - price[j])
        j = nearest & of_column
        units = min(supply[i], demand[j])
        if units:
            flow[i, j], suppliers[j, supplier_count[j]] = units, i
            supplier_count[j] += 1
            supply[i] -= units
            demand[j] -= units

    # A settled column's open price is so low that no row improves it.
    reached, open_price, settled = np.empty_like(price), np.empty_like(price), np.empty_like(price)
    from_column, seen_in, search = np.empty(rows, np.uint32), np.full(rows, -1), 0
    for start in range(rows):
        while supply[start]:
            search, nearest = search + 1, _FAR
            seen_in[start] = search
            for j in range(width):
                open_price[j], reached[j] = price[j], keys[start, j] - price[j]
                nearest = min(nearest, reached[j])
            while True:
                column, distance = np.uint32(nearest & of_column), nearest & of_level
                settled[column], reached[column], open_price[column] = nearest, _FAR, -_FAR
                if demand[column]:
                    units, i = min(supply[start], demand[column]), (nearest >> column_bits) & of_row
                    while i != start:
                        units = min(units, flow[i, from_column[i]])
                        i = (settled[from_column[i]] >> column_bits) & of_row
                    supply[start] -= units
                    demand[column] -= units
                    j, intact = int(column), True
                    while True:
                        i = (settled[j] >> column_bits) & of_row
                        if not flow[i, j]:
                            suppliers[j, supplier_count[j]] = i
                            supplier_count[j] += 1
                        flow[i, j] += units
                        if i == start:
                            break
                        j = from_column[i]
                        flow[i, j] -= units
                        if not flow[i, j]:
                            intact = False
                            supplier_count[j] -= 1
                            for place in range(supplier_count[j]):
                                if suppliers[j, place] == i:
                                    suppliers[j, place] = suppliers[j, supplier_count[j]]
                    # If the path has only filled its last column, the search can go on.
                    if not (intact and supply[start]):
                        break
                nearest = -_FAR
                for place in range(supplier_count[column]):
                    row = suppliers[column, place]
                    if seen_in[row] != search:
                        seen_in[row], from_column[row], nearest = search, column, _FAR
                        offset = distance - (keys[row, column] & of_level) + price[column]
                        for k in range(width):
                            reached[k] = min(reached[k], offset + keys[row, k] - open_price[k])
                            nearest = min(nearest, reached[k])
                if nearest == -_FAR:
                    nearest = _FAR
                    for k in range(width):
                        nearest = min(nearest, reached[k])
            for k in range(columns):
                price[k] += (settled[k] & of_level) - distance if open_price[k] == -_FAR else 0

    total = 0.0
    for k in range(columns):
        for place in range(supplier_count[k]):
            total += flow[suppliers[k, place], k] * cost[suppliers[k, place], k]
    return flow, total * common / (rows * columns)


@njit(cache=True, nogil=True)
def lower_bound(cost: np.ndarray) -> float:
    """At most the mean cost of `optimal_flow`, and equal to it for one row or one column."""
    return cost.mean() if min(cost.shape) == 1 else _estimate_prices(cost)[1]
