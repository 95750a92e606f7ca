#!/usr/bin/env bash
# The tests, on the lowest version of each package that pyproject.toml allows.
# The kernels use no package's C interface, so the usual build serves here too.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-$PWD/.venv/bin/python}
work=$PWD/build/oldest

"$python" -m venv "$work"
"$python" - >"$work/requirements.txt" <<'END'
import tomllib

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
wanted = project["dependencies"]
for extra in "dask", "onnx", "plot", "pretrained", "rl":
    wanted += project["optional-dependencies"][extra]
print(*(each.replace(">=", "==") for each in wanted), sep="\n")
END
"$work/bin/pip" install --quiet --disable-pip-version-check --requirement "$work/requirements.txt" \
    hypothesis onnxruntime pandas pillow polars psutil pytest pytest-xdist skops statsmodels \
    torch==2.13.0 'transformers>=4.45'

[ $# -gt 0 ] || set -- --numprocesses=auto --maxprocesses=4 --dist=worksteal -m "not alone"
PYTHONPATH=$PWD "$work/bin/python" -m pytest "$@"
