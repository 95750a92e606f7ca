"""The solver of logistic regression and the generalised linear models, with at most an L2 penalty.

It asks a `likelihood` about the rows, whose `deviance` is the second kind. The `problem` adds the
penalty and chooses a `whitening`, with which `optimum` runs L-BFGS. `span` narrows a wide table
first, and `separation` notices that no optimum exists.
"""
