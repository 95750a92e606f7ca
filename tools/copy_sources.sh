#!/usr/bin/env bash
# Copies what a build and its tests need into a folder, for a build that must not replace the usual.
set -euo pipefail
mkdir -p "$1"
rm -rf "${1:?}"/{benchmarks,fastml,src_cython,tests}
tar --create --exclude='*.so' --exclude=__pycache__ \
    benchmarks fastml src_cython tests setup.py pyproject.toml README.md LICENSE |
    tar --extract --directory "$1"
