"""The migration from version 1, whose state was the object's own `__dict__`.

It serves files and pickles alike. Where a pickle holds an object of a private class, a file's
reader gives a dict of its fields.
"""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from fastml._storage.fields import Field

# The private classes that files name.
RECORDS = {
    *("column moments", "counts", "descent state", "entries", "explicit objective", "factors"),
    *("implicit objective", "kernel", "polynomial terms", "rating history", "row summary"),
    *("scatter", "spaces", "training history", "vocabulary"),
}

# Each attribute's stored name. One that meant different things in different classes has several.
_NAMES = {
    "_averaging": ["running average"],
    "_code_at": ["encoder layers"],
    "_damped": ["damped intercept"],
    "_exact_centres": ["exact centres"],
    "_feature_names": ["item feature names"],
    "_hidden": ["hidden activations"],
    "_history": ["training history", "rating history"],
    "_k": ["neighbour count"],
    "_kernel": ["kernel function"],
    "_key": ["random key"],
    "_longest": ["longest target"],
    "_masses": ["cluster masses"],
    "_mean": ["exact mean"],
    "_metadata_request": ["metadata requests"],
    "_model": ["factor model"],
    "_moments": ["column moments"],
    "_multilabel": ["is multi-label"],
    "_n_features_out": ["output count"],
    "_objective": ["fitted objective"],
    "_plain": ["edited weights"],
    "_request": ["unsolved request"],
    "_root": ["covariance root"],
    "_roots": ["inverse root degrees"],
    "_sample_shape": ["sample shape"],
    "_seen": ["rows seen"],
    "_selections": ["selection count"],
    "_singular": ["singular values"],
    "_sklearn_output_config": ["output configuration"],
    "_source": ["source tokens"],
    "_summary": ["row summary"],
    "_target": ["target tokens"],
    "_target_shape": ["target shape"],
    "_terms": ["polynomial terms"],
    "_tokens": ["known tokens"],
    "_untrained_loss": ["untrained loss"],
    "_weights": ["named weights"],
}
# What is no longer stored, by a name that only those classes store.
_DERIVED = {
    "training history": ("_dense_names", "_folded", "_sequential"),
    "named weights": ("_fused_loss", "output_shape"),
}
_RULES = {"_ScikitAdam": "MLP", "_ScikitSGD": "MLP"}


def upgraded(old: dict[str, Any], declared: Sequence[Field]) -> dict[str, Any]:
    """The state in version 2's terms. An attribute that the class does not declare is a user's."""
    names, state = {field.name for field in declared}, dict(old)
    if "transitions" in names and "_planned" in state:
        return _pickled_process(state)
    for attribute in _NAMES.keys() & old.keys():
        for name in names.intersection(_NAMES[attribute]):
            state[name] = state.pop(attribute)
    for name in names & _DERIVED.keys():
        state = {key: value for key, value in state.items() if key not in _DERIVED[name]}
    for name in {field.name for field in declared if field.form} & state.keys():
        state[name] = _plain(state[name])

    if history := state.get("training history"):
        optimizer, colon, kind = history["rule"].partition(":")
        history["rule"] = _RULES.get(optimizer, optimizer) + colon + kind
        history.setdefault("schedule_steps", history["rule_steps"])
    if objective := state.get("fitted objective"):
        kind = "implicit" if "confidence" in objective else "explicit"
        state["fitted objective"] = {kind: objective}
    if "models" in (state.get("running average") or ()):
        state["running average"] = _running_average(state["running average"], state["coef_"])
    return state


def _plain(value: Any) -> Any:
    if hasattr(value, "unpacked"):  # a network's weights or moments
        return value.unpacked()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif is_dataclass(value):  # its `__dict__` may lack a later field, or hold a cached property
        known = {field.name for field in fields(value)}
        value = {name: part for name, part in vars(value).items() if name in known}
    if not isinstance(value, dict):
        return value
    plain = dict(value)
    if "moments" in plain:
        plain["moments"] = tuple(map(_plain, plain["moments"]))
    if "by_user" in plain:
        plain["by_user"] = _plain(plain["by_user"])
    return plain


def _running_average(descent: dict[str, Any], coef: Any) -> dict[str, Any]:
    """From the kernel's own arrays, whose rows were padded."""
    models, columns = descent["models"], coef.shape[-1]
    return {
        "iterate": descent["vectors"][:, :columns].copy(),
        "sums": descent["sums"][:, :columns].copy(),
        "intercept": models["intercept"].copy(),
        "intercept_sums": models["intercept_sum"].copy(),
        "steps": models["averaged"].copy(),
    }


def _pickled_process(state: dict[str, Any]) -> dict[str, Any]:
    """An MDP's file had the names of version 2 already, but its pickle did not."""
    del state["_planned"]
    states, actions, rows = state.pop("_states"), state.pop("_actions"), state.pop("_rows")
    dense_shape = states.count, actions.count, states.count
    own = {name: state.pop(f"_{name}") for name in ("rewards", "discount", "terminal", "start")}
    own["outcomes"] = state.pop("_entry_rewards"), state.pop("_ends")
    own["transitions"] = rows if hasattr(rows, "indptr") else rows.reshape(dense_shape)
    own["states"], own["actions"] = (n.items if n.given else None for n in (states, actions))
    return state | own
