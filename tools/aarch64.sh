#!/usr/bin/env bash
# Cross-compiles the NEON kernels, and runs the kernel tests in an arm64 Python under qemu-user.
# Needs Debian, with the packages qemu-user and gcc-aarch64-linux-gnu. It installs nothing: the
# arm64 Python and its wheels are unpacked under build/.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-$PWD/.venv/bin/python}
work=$PWD/build/aarch64
root=$work/root

if [ ! -e "$root/ready" ]; then
    mkdir -p "$work"/apt/{lists,archives}/partial "$root"
    touch "$work/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64
        -o "Dir::State::lists=$work/apt/lists" -o "Dir::State::status=$work/apt/status"
        -o "Dir::Cache=$work/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
    for package in "$work"/apt/archives/*.deb; do dpkg --extract "$package" "$root"; done
    version=$(readlink "$root/usr/bin/python3")
    "$python" -m pip install --quiet --target "$work/packages" --only-binary=:all: \
        --python-version "${version#python}" --platform=manylinux{2014,_2_27,_2_28}_aarch64 \
        numba scikit-learn safetensors tqdm gymnasium pytest hypothesis
    touch "$root/ready"
fi

version=$(readlink "$root/usr/bin/python3")
tools/copy_sources.sh "$work/sources"
cd "$work/sources"
CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
    CFLAGS="-I$root/usr/include/$version -idirafter $root/usr/include" \
    SETUPTOOLS_EXT_SUFFIX=.so FASTML_BUILD_ISAS=neon "$python" setup.py --quiet build_ext --inplace

# By default only what was cross-compiled: emulated, Numba takes minutes to compile each kernel.
# So do the ridges that are 270 wide.
[ $# -gt 0 ] || set -- -k "neon and not 270" \
    tests/nn/test_{attention,bfloat16,convolution,layers,optimizers,recurrent}.py \
    tests/nn/test_{sparse,strategies}.py tests/rl/test_learners.py tests/kernels
PYTHONHOME=$root/usr PYTHONPATH=$work/packages OPENBLAS_NUM_THREADS=1 \
    qemu-aarch64 -cpu neoverse-n1 -L "$root" "$root/usr/bin/python3" -m pytest "$@"
