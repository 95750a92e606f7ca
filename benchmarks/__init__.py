"""The workloads of `fastml.bench` on real data and beside their peers. Run by `make bench`."""
