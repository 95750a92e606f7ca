"""Beam search, for many sources at once."""

from collections.abc import Callable

import numpy as np

# (each hypothesis's source, its last token, its state) -> log probabilities; updates the state.
Advance = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def beam_search(
    advance: Advance, sources: int, state: np.ndarray, marker: int, width: int, limit: int
) -> list[np.ndarray]:
    """The likeliest sequence found for each source, of 1 to `limit` tokens, from a first `state`.

    `marker` is the highest token; it starts and ends a sequence. A hypothesis that has ended keeps
    its place and score. Scores only fall, so a source is done once its best hypothesis has ended.
    """
    found: dict[int, np.ndarray] = {}
    left = np.arange(sources)
    scores = np.zeros((len(left), 1))
    paths = np.full((len(left), 1, 1), marker)
    states = np.tile(state, (len(left), 1, 1))
    for step in range(limit + 1):
        count, beams = scores.shape
        last = paths[..., -1].ravel()
        gains = advance(np.repeat(left, beams), last, states.reshape(count * beams, -1))
        if step == 0:
            gains[:, marker] = -np.inf
        else:
            gains[last == marker] = np.append(np.full(marker, -np.inf), 0)
        if step == limit:
            gains[:, :marker] = -np.inf
        totals = (scores.reshape(-1, 1) + gains).reshape(count, -1)
        best = _largest(totals, min(width, totals.shape[1]))
        rows, (parents, tokens) = np.arange(count)[:, None], np.divmod(best, marker + 1)
        paths = np.concatenate([paths[rows, parents], tokens[..., None]], axis=-1)
        scores, states = totals[rows, best], states[rows, parents]

        done = tokens[:, 0] == marker
        for source, path in zip(left[done].tolist(), paths[done, 0], strict=True):
            found[source] = path[path != marker]
        left, scores, paths, states = (array[~done] for array in (left, scores, paths, states))
        if not len(left):
            break
    return [found[source] for source in range(sources)]


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's largest values, the largest first."""
    if count == 1:
        return values.argmax(1)[:, None]
    columns = np.argpartition(-values, count - 1)[:, :count]
    return np.take_along_axis(columns, np.argsort(-np.take_along_axis(values, columns, 1)), 1)
