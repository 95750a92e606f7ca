"""The solver for an L1 penalty or for positive weights, with any smooth loss.

The `solver` takes proximal Newton steps on a working set of weights, until the duality gap of the
`penalty` is small. Each of the `losses` gives its quadratic there, which coordinate descent
minimises on a `gram` matrix or by `columns`. `paths` serves least squares at many penalties.
"""
