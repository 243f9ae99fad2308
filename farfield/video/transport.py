"""Exact optimal transport with uniform weights, compiled, for millions of small problems.

A call into POT or SciPy costs more than these problems do. The flows are integers, so the weights
always sum alike, and the solver needs no iteration cap: each round ships at least one unit.
"""

import numpy as np
from numba import njit

_LANES = 16  # Rows are padded to a multiple of this, so that their loops are all vector code.
_FAR = 2**61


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


@njit(cache=True, nogil=True)
def optimal_flow(cost: np.ndarray) -> tuple[np.ndarray, float]:
    """Minimise Σ F_ij cost_ij over F ≥ 0 with equal row sums and equal column sums.

    Successive shortest paths with column prices. Returns F in whole units and the mean cost of a
    unit. For a square matrix F is a permutation: the solution of the assignment problem.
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
    price = np.full(width, _FAR)
    for i in range(rows):
        for j in range(width):
            price[j] = min(price[j], keys[i, j])
    for j in range(columns):
        best, price[j] = (price[j] >> column_bits) & of_row, price[j] & of_level
        units = min(supply[best], demand[j])
        if units:
            flow[best, j], suppliers[j, 0], supplier_count[j] = units, best, 1
            supply[best] -= units
            demand[j] -= units
    price[columns:] = -_FAR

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
    """The value of a feasible dual solution: row minima, then what is left in each column."""
    rows, columns = cost.shape
    left, total = np.full(columns, np.inf), 0.0
    for i in range(rows):
        least = cost[i, 0]
        for j in range(columns):
            least = min(least, cost[i, j])
        total += least / rows
        for j in range(columns):
            left[j] = min(left[j], cost[i, j] - least)
    for j in range(columns):
        total += left[j] / columns
    return total
