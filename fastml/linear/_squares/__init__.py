"""The solvers of least squares.

A `table` of rows is reduced to a `summary`, whose `factor` or `spectrum` gives the answer. `direct`
tries the cheap summaries first and refines what they give; `dual` serves more columns than rows,
`iterative` large sparse input, and `selection` scores a path of penalties.
"""
