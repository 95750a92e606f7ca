"""Masks, which say for each option of a discrete action whether it may be taken."""

from typing import Any

import numpy as np

from fastml.rl._spaces import Spaces


def as_masks(given: Any, spaces: Spaces, count: int, what: str) -> np.ndarray:
    """(count, n_actions) booleans, from one mask for all or one for each.

    An action of several choices has their options end to end, or an array for each choice.
    """
    if not (choices := spaces.choices):
        raise ValueError(f"{what} cannot apply, since there are {spaces.controls}.")
    if isinstance(given, tuple | list) and len(given) == len(choices) > 1:
        lengths = tuple(np.shape(part)[-1] if np.ndim(part) else 0 for part in given)
        given = np.concatenate(given, axis=-1) if lengths == choices else given
    masks = np.asarray(given)
    if spaces.controls and masks.shape == (len(choices), choices[0]) and len(set(choices)) == 1:
        masks = masks.ravel()
    if masks.shape not in ((spaces.n_actions,), (count, spaces.n_actions)):
        each = f", or {(count, spaces.n_actions)}" * (count != 1)
        raise ValueError(
            f"{what} has shape {masks.shape}, but must have {(spaces.n_actions,)}{each}: a true or "
            "false for each action."
        )
    flags = masks.astype(bool) if masks.dtype.kind in "biufO" else None
    if flags is None or not (flags == masks).all():
        raise ValueError(
            f"{what} is {masks!r:.200}, but must be true or 1 where an action is allowed, and "
            "false or 0 elsewhere."
        )
    return (
        flags[None] if count == flags.ndim == 1 else np.broadcast_to(flags, (count, sum(choices)))
    )


def checked_masks(given: Any, spaces: Spaces, count: int, what: str) -> np.ndarray:
    """As `as_masks`, and each must leave something to do."""
    masks = as_masks(given, spaces, count, what)
    if (empty := leaves_nothing(masks, spaces.choices)).any():
        row = f" in row {empty.argmax()}" * (count > 1)
        raise ValueError(f"{what} allows no action{row}.")
    return masks


def leaves_nothing(masks: np.ndarray, choices: tuple[int, ...]) -> np.ndarray:
    """For each row, whether some choice has no option."""
    if not choices:
        return np.zeros(len(masks), bool)
    open_parts = np.logical_or.reduceat(masks, np.cumsum((0, *choices[:-1])), axis=1)
    return np.logical_not(open_parts.all(axis=1))


def restricted(scores: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """-inf where a mask forbids. What it allows is finite, and so beats those, whatever it was."""
    return np.where(masks, np.maximum(scores, np.finfo(scores.dtype).min), -np.inf)
