"""Planning in finite Markov decision processes, with a bound on every result's error."""

from fastml.mdp.model import MDP

__all__ = ["MDP"]
