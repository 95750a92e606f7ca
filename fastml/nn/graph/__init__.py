"""From layers to a program.

`builder` turns a list of layers into a `Graph` of nodes, `passes` rewrite that for one purpose, and
`binding` gives each node its kernel, over the memory that `buffers` plans.
"""
