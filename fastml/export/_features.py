"""Expansions and codes of columns in ONNX."""

from itertools import zip_longest

import numpy as np

import fastml
from fastml.export._graph import Graph
from fastml.export._steps import transform
from fastml.export._table import ColumnMap, Matrix, is_text


@transform.register
def _(model: fastml.PolynomialFeatures, g: Graph, x: str) -> str:
    """A product has a factor for each column in it. One with fewer is filled up with x ** 0."""
    g.require_room(16 * model.n_output_features_)
    terms = [list(exponents.items()) for exponents in model._exponents()]
    product = None
    for factors in zip_longest(*terms, [(0, 0)], fillvalue=(0, 0)):
        columns, powers = np.transpose(factors[:-1])
        factor = g("Pow", g("Gather", x, columns, axis=1), powers.astype(float))
        product = factor if product is None else g("Mul", product, factor)
    assert product
    return product


def thermometer(model: fastml.ThermometerEncoder, g: Graph, table: ColumnMap) -> ColumnMap:
    """As in `transform`, a value that has no place among its column's levels is an error."""
    codes, first = [], int(model.drop == "first")
    for at, levels in enumerate(model.categories_):
        if is_text(levels):
            ranks = g.checked(g.look_up(table[[at]].texts(g, model), levels))
            reached = g("GreaterOrEqual", ranks, np.arange(first, len(levels)))
        else:
            x, levels = table[[at]].numbers(g, model), levels.astype(float)
            if (np.diff(levels) < 0).any():
                found = g(
                    "Mul", g.cast(g("Equal", x, levels), np.int64), np.arange(len(levels)) + 1
                )
                x, levels = (
                    g.checked(g("Sub", g("ReduceSum", found, [1]), 1)),
                    np.arange(len(levels)),
                )
            reached = g("GreaterOrEqual", x, levels[first:])
        codes.append(g.cast(reached, g.dtype))
    return ColumnMap.of(
        Matrix(g("Concat", *codes, axis=1), g.dtype, len(model.get_feature_names_out()))
    )
