"""Where an undiscounted problem's actions can lead, whatever the probabilities."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph

from fastml.kernels.mdp.graph import peel
from fastml.mdp._problem import Problem


class Graph:
    def __init__(self, problem: Problem) -> None:
        self.rows, self.owners = problem.sparse_rows(), problem.owners
        self.available = problem.rewards > -np.inf
        self.ending = problem.ending & self.available
        self.n_states = problem.n_states

    def end_components(self, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The largest sets of states in which the `allowed` rows can circle for ever.

        Returns the rows that do, and a label for each state; any other state has its own.
        """
        numbers = np.flatnonzero(allowed & self.available & ~self.ending)
        rows, owners = self.rows[numbers], self.owners[numbers]
        entries = rows.tocoo()
        sources, targets = owners[entries.row], entries.col
        # A row that only stays is always in a component, and never ties one to another.
        moving = np.bincount(entries.row, sources != targets, len(numbers)) > 0
        kept, columns = moving.copy(), rows.tocsc()
        starts, leading_to = columns.indptr.astype(int), columns.indices.astype(int)
        while True:
            counts = np.bincount(owners[kept], minlength=self.n_states)
            peel(starts, leading_to, owners, kept, counts, np.empty_like(counts))
            links = kept[entries.row]
            graph = _links(sources[links], targets[links], self.n_states)
            labels = csgraph.connected_components(graph, connection="strong")[1]
            leaving = entries.row[links & (labels[sources] != labels[targets])]
            if not leaving.size:
                return _mask(numbers[kept | ~moving], len(allowed)), labels
            kept[leaving] = False

    def recurrent(self, policy: np.ndarray) -> np.ndarray:
        """The states to which the policy returns for ever."""
        return self.end_components(_mask(policy, len(self.owners)))[0][policy]

    def trapped(self, policy: np.ndarray) -> np.ndarray:
        """The states from which the policy never ends the episode."""
        entries, end = self.rows[policy].tocoo(), self.n_states
        last = np.flatnonzero(self.ending[policy])
        later, earlier = np.append(entries.col, [end] * len(last)), np.append(entries.row, last)
        reached = csgraph.breadth_first_order(_links(later, earlier, end + 1), end, True, False)
        return ~_mask(reached, end + 1)[:end]

    def reachable(self, state: int, rows: np.ndarray) -> np.ndarray:
        """The states to which the `rows` of these numbers can lead from `state`, and itself."""
        entries = self.rows[rows].tocoo()
        links = _links(self.owners[rows][entries.row], entries.col, self.n_states)
        return csgraph.breadth_first_order(links, state, True, False)

    def toward(self, goals: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """For each state, the first row of its likeliest path to one of the rows `goals`, or -1.

        Any path would get there in the end, but some only after exponentially many steps.
        """
        entries, states = self.rows.tocoo(), self.n_states
        steps, numbers = allowed[entries.row], np.flatnonzero(allowed | goals)
        later = np.append(entries.col[steps], states + numbers)  # a node for each state and row
        earlier = np.append(states + entries.row[steps].astype(int), self.owners[numbers])
        lengths = np.append(
            1e-3 - np.log(np.minimum(entries.data[steps], 1)), [1e-3] * len(numbers)
        )
        graph = _links(later, earlier, states + len(goals), lengths)
        sources = states + np.flatnonzero(goals)
        if not sources.size:
            return np.full(states, -1)
        via = csgraph.dijkstra(graph, True, sources, return_predecessors=True, min_only=True)[1]
        return np.maximum(via[:states].astype(int) - states, -1)


def _links(
    sources: np.ndarray, targets: np.ndarray, nodes: int, lengths: np.ndarray | None = None
) -> sp.csr_array:
    lengths = np.ones(len(sources)) if lengths is None else lengths
    places = sources.astype(np.int32), targets.astype(np.int32)  # all that csgraph takes
    return sp.csr_array((lengths, places), (nodes, nodes))


def _mask(numbers: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, bool)
    mask[numbers] = True
    return mask
