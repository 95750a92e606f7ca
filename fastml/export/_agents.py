"""An agent's policy in ONNX: from observations as the environment gives them, to its action."""

import math
from typing import Any

import numpy as np

from fastml.export import _networks
from fastml.export._graph import Graph
from fastml.rl._agent import Agent
from fastml.rl._controls import Controls
from fastml.rl._neural import MOST_DEVIATIONS, NeuralAgent
from fastml.rl._parts import Part
from fastml.rl._spaces import Spaces


def policy(agent: Agent, g: Graph) -> None:
    """Add the inputs, the nodes of `agent.predict`, and the output "action"."""
    spaces = agent.spaces_
    parts = spaces.parts or (Part(("X",), spaces.shape, spaces.sizes, spaces.starts),)
    columns = [_read(g, part) for part in parts]
    mask = g.input("mask", (spaces.n_actions,), bool) if spaces.masked else None
    for name, names in ("state_names", spaces.state_names), ("action_names", spaces.action_names):
        if names is not None:
            g.describe(name, [str(each) for each in names])
    if not isinstance(agent, NeuralAgent):
        return _choose_by_table(g, agent, _state(g, columns, spaces), mask)

    network = agent._checked_network()
    if agent._numbered:
        state = _state(g, columns, spaces)
        features = g.cast(g.reshape(state, (1,)), np.float64)
    else:
        rows = (_features(g, *each) for each in zip(parts, columns, strict=True))
        features = g("Concat", *rows, axis=1)
    g.real = np.dtype(np.float64)
    if not spaces.discrete:
        features = g("Mul", g("Sub", features, agent.observation_mean_), agent.observation_gain_)
        features = g("Clip", features, -1.0 * MOST_DEVIATIONS, 1.0 * MOST_DEVIATIONS)
    scores = g.compute_in(_networks.forward(g, network, features)[0], np.float64)
    if not spaces.choices:
        assert spaces.controls
        return _steer(g, scores, spaces.controls, agent._squashes)
    if agent.available_ is not None:
        scores = g("Where", g("Gather", agent.available_, state), scores, -np.inf)
    return _choose(g, _restricted(g, scores, mask), spaces)


def _read(g: Graph, part: Part) -> str:
    """Its input as rows: of float64, or of whole numbers from 0."""
    x = g.input(
        f"X.{part.name}" if part.name == "mask" else part.name,
        part.shape,
        np.int64 if part.sizes else g.dtype,
    )
    rows = g.reshape(x, (math.prod(part.shape),))
    if not part.sizes:
        rows = g.cast(rows, np.float64)
        return g.refusing(rows, g("IsNaN", g("Sub", rows, rows)), np.float64)
    numbers = g("Sub", rows, part.starts)
    return g.refusing(g.checked(numbers), g("GreaterOrEqual", numbers, part.sizes), np.int64)


def _state(g: Graph, columns: list[str], spaces: Spaces) -> str:
    places = [math.prod(spaces.sizes[at + 1 :]) for at in range(len(spaces.sizes))]
    return g("ReduceSum", g("Mul", g("Concat", *columns, axis=1), places), [1], keepdims=0)


def _features(g: Graph, part: Part, rows: str) -> str:
    if not part.sizes:
        return rows
    owners = np.repeat(np.arange(len(part.sizes)), part.sizes)
    options = np.concatenate([np.arange(size) for size in part.sizes])
    return g.cast(g("Equal", g("Gather", rows, owners, axis=1), options), np.float64)


def _restricted(g: Graph, scores: str, mask: str | None) -> str:
    if mask is None:
        return scores
    return g("Where", mask, g("Max", scores, np.finfo(float).min), -np.inf)


def _choose_by_table(g: Graph, agent: Any, state: str, mask: str | None) -> None:
    spaces, best = agent.spaces_, g("Gather", agent.policy_, state)
    if mask is not None:
        g.real = np.dtype(np.float64)
        own = g("Equal", g.reshape(best, (1,)), np.arange(spaces.n_actions))
        scores = g("Where", own, np.inf, g("Gather", agent._ranking(), state))
        return _choose(g, _restricted(g, scores, mask), spaces)
    return g.output("action", g("Add", best, spaces.first_action), (), np.int64)


def _choose(g: Graph, scores: str, spaces: Spaces) -> None:
    if not (controls := spaces.controls):
        best = g.reshape(_best(g, scores), ())
        return g.output("action", g("Add", best, spaces.first_action), (), np.int64)
    parts = g.several("Split", len(controls.choices), scores, controls.choices, axis=1)
    best = g("Concat", *(_best(g, part) for part in parts), axis=1)
    return _act(g, g("Add", best, np.array(controls.low, np.int64)), controls)


def _best(g: Graph, scores: str) -> str:
    """A mask that allows nothing is an error."""
    nothing = g("Equal", g("ReduceMax", scores, axes=[1]), -np.inf)
    return g.refusing(g("ArgMax", scores, axis=1), nothing, np.int64)


def _steer(g: Graph, outputs: str, controls: Controls, squashes: bool) -> None:
    signals = g("Gather", outputs, np.arange(controls.size), axis=1)
    if squashes:  # runtimes have tanh in float32 only
        tanh = g("Sub", g("Mul", g.sigmoid(g("Add", signals, signals)), 2.0), 1.0)
        sides, edges = controls.bends
        beyond = g("Mul", g("Sub", edges, signals), 1.0 * sides)
        push = g("Sub", g("Max", beyond, 0.0), g("Log", g.sigmoid(g("Abs", beyond))))
        pushed = g("Add", signals, g("Mul", push, 1.0 * sides))
        signals = g("Where", controls.bounded, tanh, pushed)
    centre, radius, low, high = controls.scaling
    values = g("Min", g("Max", g("Add", g("Mul", signals, radius), centre), low), high)
    _act(g, values if controls.dtype.startswith("float") else g("Round", values), controls)


def _act(g: Graph, values: str, controls: Controls) -> None:
    """In the action space's own type, since rounding to another might pass a bound."""
    actions = g.cast(g.reshape(values, controls.shape), controls.dtype)
    g.output("action", actions, controls.shape, controls.dtype)
