"""The figures of docs/performance.md and the README's chart, from one run of `make bench`."""
