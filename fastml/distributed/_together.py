"""Makes X, y and the weights come from one computation of whatever they have in common.

Dask optimises each frame alone, so `frame[columns]` and `frame.y` each get a shuffle of their own,
and a shuffle orders a partition's rows as they happen to arrive. Dask has no public way to say
"compute this part once", so this file works on the frames' expressions.
"""

from collections import Counter
from typing import Any

import dask.array as da
from dask.dataframe.dask_expr import from_graph, new_collection
from dask.dataframe.dask_expr._expr import Projection
from dask.dataframe.dask_expr.io import FromGraph, FromPandas, ReadParquet
from distributed import Client

from fastml.distributed._blocks import unique

# These give the same rows at every reading, and Dask reads less of them if it is left alone.
_STORED = (FromGraph, FromPandas, ReadParquet)


def with_shared_sources(client: Client, collections: list) -> list:
    """The same collections, with all that two frames share running on the workers, once.

    Arrays need no change: what they share has the same keys, so one graph computes it once.
    """
    frames = [data.expr for data in collections if not isinstance(data, da.Array)]
    shared = iter(_sharing(client, frames))
    return [d if isinstance(d, da.Array) else new_collection(next(shared)) for d in collections]


def shuffles(partitions: list) -> set:
    """The keys of the shuffles behind these delayed partitions that do not fix the rows' order."""
    found = set()
    for key, task in partitions[0].dask.items():  # they all have the same graph
        name = str(key[0] if isinstance(key, tuple) else key)
        rechunks = type(getattr(task, "spec", None)).__name__ == "ArrayRechunkSpec"
        if name.startswith(("shuffle-barrier-", "zpartd-")) and not rechunks:
            found.add(name)
    return found


def _sharing(client: Client, roots: list) -> list:
    """A shared part may build on another, as a mask does on its frame: hence the recursion."""
    counts = Counter(name for root in roots for name in {node._name for node in root.walk()})
    common = {name for name, count in counts.items() if count > 1}
    sources = _outermost(roots, common)
    if not sources:
        return roots
    needed = [_narrowed(source, users) for source, users in sources]
    started = (_started(client, expression) for expression in _sharing(client, needed))
    new = {source._name: done for (source, _), done in zip(sources, started, strict=True)}
    return [_replaced(root, new) for root in roots]


def _outermost(roots: list, common: set[str]) -> list[tuple[Any, list]]:
    """The first common expressions on the ways down from the roots, each with those that use it."""
    found: dict[str, tuple[Any, list]] = {}
    pending, seen = [(root, None) for root in roots], set()
    while pending:
        node, user = pending.pop()
        if node._name in common and node.ndim:  # a scalar, such as a mean, has no rows to pair
            if not isinstance(node, _STORED):
                found.setdefault(node._name, (node, []))[1].append(user)
        elif node._name not in seen:
            seen.add(node._name)
            pending += [(part, node) for part in _frames_under(node)]
    return list(found.values())


def _frames_under(node: Any) -> list:
    """A delayed value, such as a model, is an expression too."""
    return [part for part in node.dependencies() if "Delayed" not in type(part).__name__[:8]]


def _narrowed(source: Any, users: list) -> Any:
    """Without the columns that nobody takes from it."""
    if source.ndim < 2 or not all(isinstance(user, Projection) for user in users):
        return source
    taken = {column for user in users for column in user.columns}
    columns = list(source.columns)
    plain = len(set(columns)) == len(columns) and source._meta.columns.nlevels == 1
    return source[[column for column in columns if column in taken]] if plain else source


def _started(client: Client, expression: Any) -> Any:
    """As `persist`, but without the tuning that would merge partitions which are yet to be picked
    by number or matched with others."""
    lowered = expression.simplify().lower_completely()
    futures = client.get(lowered.__dask_graph__(), lowered.__dask_keys__(), sync=False)
    keys, layer = [future.key for future in futures], {future.key: future for future in futures}
    return from_graph(layer, expression._meta, lowered.divisions, keys, unique("shared")).expr


def _replaced(node: Any, new: dict[str, Any]) -> Any:
    """`new` maps names to their replacements, and gains those of all nodes on the way."""
    if node._name not in new:
        parts = {id(part): _replaced(part, new) for part in _frames_under(node)}
        operands = [parts.get(id(operand), operand) for operand in node.operands]
        changed = any(a is not b for a, b in zip(operands, node.operands, strict=True))
        new[node._name] = type(node)(*operands) if changed else node
    return new[node._name]
