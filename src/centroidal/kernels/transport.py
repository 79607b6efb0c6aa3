"""The transportation problem from rows to clusters of limited size, by successive shortest paths.

Each cluster has a price, and each row sits where its cost plus the price is least. Rows then shift
along the cheapest chain from a cluster with too many to one with too few, and prices rise so that
every row stays content. The graph has one node a cluster, and a last one for the slack between the
limits. Its edge from a to b is a heap of the rows in a that may go to b.

An option is a row and a cluster that it may join, coded as row * k + cluster.
"""

from typing import NamedTuple

import numpy as np

from centroidal.kernels import vector as v
from centroidal.kernels.jit import helper, inline, kernel
from centroidal.kernels.vector import LANES

ROUNDING = 2.0**-44  # A gain below this share of a cost plus the peak price is no gain.
_NONE = -1
_WORK_PER_CALL = 30_000_000
# A move is a row's option, what it would add to the row's cost, and its children in a heap.
# An edge links to the next from the same cluster, and repeats the extra cost of its top move.
_EDGE = np.dtype([("to", "i4"), ("next", "i4"), ("top", "i4"), ("extra", "f8")], align=True)
_MOVE = np.dtype([("extra", "f8"), ("option", "i4"), ("left", "i4"), ("right", "i4")])


class Nodes(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray
    quotas: np.ndarray  # The size that each cluster is heading for, between its limits
    # These three end with the slack node.
    excess: np.ndarray  # Rows above the quota
    prices: np.ndarray
    ceilings: np.ndarray


@kernel
def shortlist(
    costs: np.ndarray, prices: np.ndarray, clusters: np.ndarray, totals: np.ndarray
) -> None:
    """Fill each row of `clusters` with those of least cost plus price, and `totals` with that."""
    k = len(prices)
    padded, numbers, priced = np.empty(k + LANES), np.empty(k + LANES), np.empty(k + LANES)
    for cluster in range(k + LANES):
        padded[cluster], numbers[cluster] = prices[cluster] if cluster < k else np.inf, cluster
    for row in range(len(costs)):
        for first in range(0, k, LANES):
            total = v.load_first(costs, row * k + first, k - first, np.float64)
            v.store(priced, first, total + v.load(padded, first, LANES))
        taken = -1.0
        for slot in range(clusters.shape[1]):
            least, at = v.splat(np.inf, LANES), v.splat(0.0, LANES)
            for first in range(0, k, LANES):
                number = v.load(numbers, first, LANES)
                total = v.where(
                    number == taken, v.splat(np.inf, LANES), v.load(priced, first, LANES)
                )
                v.store(priced, first, total)
                at, least = v.where(total < least, number, at), v.minimum(total, least)
            totals[row, slot] = v.least(least)
            taken = v.least(v.where(least == totals[row, slot], at, np.inf))
            clusters[row, slot] = taken


@kernel
def take_cheapest(
    options: np.ndarray, costs: np.ndarray, prices: np.ndarray, peak: float, labels: np.ndarray
) -> None:
    """Move each row to its cheapest option, unless the gain may be rounding."""
    k = len(prices)
    last_row, least = _NONE, np.inf
    for at in range(len(options)):
        row, cluster = divmod(options[at], k)
        if row != last_row:
            last_row, home, least = row, labels[row], np.inf
        total = costs[at] + prices[cluster] - (cluster == home) * ROUNDING / 2 * (costs[at] + peak)
        if total < least:
            labels[row], least = cluster, total


@helper
def _merge(moves: np.ndarray, a: int, b: int) -> int:
    """Merge two skew heaps, and return the top."""
    top = parent = _NONE
    while a != _NONE or b != _NONE:
        if a == _NONE or (b != _NONE and moves[b].extra < moves[a].extra):
            a, b = b, a
        if parent == _NONE:
            top = a
        else:
            moves[parent].left = a
        if b == _NONE:
            break
        parent, a = a, moves[a].right
        moves[parent].right = moves[parent].left
    return top


@helper
def _offer_moves(
    options: np.ndarray, costs: np.ndarray, held: int, graph: tuple, used: np.ndarray
) -> None:
    """Add to the graph the moves that are open to the row that holds option `held`.

    `used` counts the edges and the moves so far.
    """
    first_edges, edges, moves = graph
    k = len(first_edges)
    home = options[held] % k
    row_code = options[held] - home
    start = held
    while start and options[start - 1] >= row_code:
        start -= 1
    for option in range(start, len(options)):
        to = options[option] - row_code
        if to >= k:
            break
        if to == home:
            continue
        edge = first_edges[home]
        while edge != _NONE and edges[edge].to != to:
            edge = edges[edge].next
        if edge == _NONE:
            edge = used[0]
            edges[edge].to, edges[edge].next, edges[edge].top = to, first_edges[home], _NONE
            first_edges[home] = edge
            used[0] += 1
        move = moves[used[1]]
        move.extra, move.option = costs[option] - costs[held], option
        move.left = move.right = _NONE
        edges[edge].top = _merge(moves, np.int64(edges[edge].top), used[1])
        edges[edge].extra = moves[edges[edge].top].extra
        used[1] += 1


@helper
def _cheapest_move(
    options: np.ndarray, labels: np.ndarray, graph: tuple, home: int, index: int
) -> int:
    """Drop from an edge the moves of rows that have left, and return the option on top."""
    first_edges, edges, moves = graph
    edge = edges[index]
    while edge.top != _NONE:
        move = moves[edge.top]
        if labels[options[move.option] // len(first_edges)] == home:
            edge.extra = move.extra
            return move.option
        edge.top = _merge(moves, np.int64(move.left), np.int64(move.right))
    edge.extra = np.inf
    return _NONE


@inline
def _reach(search: tuple, n_seen: int, node: int, distance: float, parent: int, option: int) -> int:
    """Record a path to `node` if it is the shortest yet. Returns how many nodes are now seen."""
    seen, distances, parents, through = search
    if distance < distances[node]:
        if distances[node] == np.inf:
            seen[n_seen] = node
            n_seen += 1
        distances[node], parents[node], through[node] = distance, parent, option
    return n_seen


@helper
def _shortest_path(
    options: np.ndarray, labels: np.ndarray, graph: tuple, nodes: Nodes, search: tuple, source: int
) -> tuple[int, int]:
    """Search, as Dijkstra does, for a node that lacks rows or whose price meets its ceiling.

    Raises the prices so that the path costs nothing. Returns its end, and the work done.
    """
    first_edges, edges, _ = graph
    seen, distances, _, _ = search  # `seen` lists the settled nodes, then the frontier.
    prices, slack = nodes.prices, len(first_edges)
    n_seen, n_settled = _reach(search, 0, source, 0.0, _NONE, _NONE), 0
    length, end = np.inf, source
    while n_settled < n_seen:
        nearest = n_settled
        for at in range(n_settled + 1, n_seen):
            if distances[seen[at]] < distances[seen[nearest]]:
                nearest = at
        node = seen[nearest]
        seen[nearest], seen[n_settled] = seen[n_settled], node
        n_settled += 1
        reached = distances[node]
        if reached > length:
            break
        if nodes.excess[node] < 0:
            length, end = reached, node
            break
        if reached + (nodes.ceilings[node] - prices[node]) < length:
            length, end = reached + (nodes.ceilings[node] - prices[node]), node
        if node == slack:
            for to in range(slack):
                if nodes.quotas[to] > nodes.lower[to]:
                    distance = reached + max(prices[to] - prices[node], 0.0)
                    n_seen = _reach(search, n_seen, to, distance, node, _NONE)
            continue
        if nodes.quotas[node] < nodes.upper[node]:
            distance = reached + max(prices[slack] - prices[node], 0.0)
            n_seen = _reach(search, n_seen, slack, distance, node, _NONE)
        edge = first_edges[node]
        while edge != _NONE:
            to = int(edges[edge].to)
            rise = prices[to] - prices[node]
            if reached + max(edges[edge].extra + rise, 0.0) < distances[to]:
                option = _cheapest_move(options, labels, graph, node, edge)
                distance = reached + max(edges[edge].extra + rise, 0.0)
                n_seen = _reach(search, n_seen, to, distance, node, option)
            edge = edges[edge].next
    for node in seen[:n_seen]:
        prices[node] += max(length - distances[node], 0.0)
        distances[node] = np.inf
    return end, n_settled * n_seen


@kernel
def rebalance(
    options: np.ndarray, costs: np.ndarray, path_moves: int, labels: np.ndarray, nodes: Nodes
) -> None:
    """Shift rows until no node has an excess, or until one call's work or memory is used up.

    `options` is sorted, and each row in it holds its cheapest. One path can open no more than
    `path_moves` new moves. An excess that cannot leave below the ceilings is written off.
    """
    k = slack = len(nodes.quotas)
    moves = np.empty(len(options) + path_moves, _MOVE)
    edges = np.empty(min(len(moves), k * k), _EDGE)
    graph, used = (np.full(k, _NONE), edges, moves), np.zeros(2, np.int64)
    for option in range(len(options)):
        if labels[options[option] // k] == options[option] % k:
            _offer_moves(options, costs, option, graph, used)

    parents, through = np.empty(k + 1, np.int64), np.empty(k + 1, np.int64)
    search = np.empty(k + 1, np.int64), np.full(k + 1, np.inf), parents, through
    work = 0
    for source in range(k + 1):
        while nodes.excess[source] > 0:
            if work > _WORK_PER_CALL or used[1] > len(options):
                return
            node, steps = _shortest_path(options, labels, graph, nodes, search, source)
            work += steps
            nodes.excess[source] -= 1
            nodes.excess[node] += nodes.excess[node] < 0
            while node != source:
                parent = parents[node]
                if node == slack:
                    nodes.quotas[parent] += 1
                elif parent == slack:
                    nodes.quotas[node] -= 1
                else:
                    labels[options[through[node]] // k] = node
                    _offer_moves(options, costs, through[node], graph, used)
                node = parent
