#!/usr/bin/env bash
# A manylinux wheel in dist/, for the Python that PYTHON names, with every instruction set.
# Its demo is then run in a new environment, away from the sources.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work/venv"
export PATH=$work/venv/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1
unset FASTML_BUILD_ISAS PYTHONPATH
pip install --quiet auditwheel patchelf

tools/copy_sources.sh "$work/sources"
pip wheel --quiet --no-deps --wheel-dir "$work/built" "$work/sources"
auditwheel repair --wheel-dir "$work/repaired" "$work"/built/*.whl
pip install --quiet "$work"/repaired/*.whl
(cd "$work/venv" && fastml demo)

mkdir -p dist
cp --verbose "$work"/repaired/*.whl dist
