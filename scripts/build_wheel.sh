#!/usr/bin/env bash
# Leaves in DIRECTORY one manylinux wheel for all the given versions of Python, and prints its path.
#
#   scripts/build_wheel.sh PYTHON DIRECTORY VERSION...
#
# The module reads functions, cells and buffers in ways that the stable ABI of Python 3.10 lacks, so
# the wheel has a module for each version. They share one `spillway` command. conda-forge supplies the
# interpreters, the libraries, and a compiler for glibc 2.28. Its next older one, 2.17, lacks preadv2.
#
# PYTHON must have python/requirements-dev.txt. Later runs reuse build/wheel*.
set -euo pipefail

python=$(realpath --no-symlinks "$1")
destination=$(realpath -m "$2")
versions=("${@:3}")
cd "$(dirname "$0")/.."
source scripts/setup.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

platform=linux-$(uname -m | sed s/x86_//)
tools=$PWD/build/wheel-tools
make_conda_env "$tools" "gxx_$platform=14" "sysroot_$platform=2.28" cmake=4 ninja pkg-config fmt=12 \
  'spdlog>=1.17' libboost-headers liburing xxhash lz4-c cli11 nlohmann_json cpp-httplib
# CMake remembers the libraries of the toolchain that it first found.
[[ build/wheel -nt $tools/packages.txt ]] || rm -rf build/wheel

export PATH=$tools/bin:${python%/*}:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
CXX=$(uname -m)-conda-linux-gnu-g++
export CXX LDFLAGS="-L$tools/lib -Wl,-rpath-link,$tools/lib"
# The kernel's constants that are younger than that glibc's headers. All architectures share them.
export CXXFLAGS="-DSYS_pidfd_open=434 -DXFS_SUPER_MAGIC=0x58465342"
use_ccache
mapfile -t builders < <(grep -E '^(nanobind|scikit_build_core)=' python/requirements-dev.txt)

for version in "${versions[@]}"; do
  prefix=$PWD/build/wheel-python$version
  make_conda_env "$prefix" "python=$version" pip
  "$prefix/bin/python" -m pip install --quiet --only-binary :all: "${builders[@]}" 'numpy>=2' >&2
  "$prefix/bin/python" -m pip wheel --quiet --no-deps --no-build-isolation \
    --wheel-dir "$scratch/$version" --config-settings "build-dir=build/wheel/$version" \
    --config-settings cmake.define.SPILLWAY_PORTABLE=ON \
    --config-settings "cmake.define.CMAKE_PREFIX_PATH=$tools" \
    --config-settings 'cmake.define.CMAKE_IGNORE_PREFIX_PATH=/;/usr;/usr/local' . >&2
  # They differ only in the module, whose name has the version in it.
  "$python" -m wheel unpack --dest "$scratch/open" "$scratch/$version"/*.whl >/dev/null
done

contents=$(echo "$scratch"/open/*)
# The licences of the libraries that it carries ask for their notices to go with them.
notices=$(echo "$contents"/*.dist-info)/licenses
mkdir -p "$notices" "$scratch/joined" "$destination"
for package in liburing xxhash lz4-c fmt spdlog cli11 nlohmann_json cpp-httplib; do
  cp -r "$("$python" -c 'import json, sys; print(json.load(open(sys.argv[1]))["extracted_package_dir"])' \
    "$tools/conda-meta/$package"-[0-9]*.json)/info/licenses" "$notices/$package"
done
"$python" -m wheel pack --dest-dir "$scratch/joined" "$contents" >/dev/null

LD_LIBRARY_PATH=$tools/lib "$python" -m auditwheel repair --wheel-dir "$scratch/repaired" \
  "$scratch"/joined/*.whl 2>"$scratch/log" || {
  cat "$scratch/log" >&2
  exit 1
}
tags=$(printf '.cp%s' "${versions[@]/./}")
"$python" -m wheel tags --remove --python-tag "${tags#.}" --abi-tag none "$scratch"/repaired/*.whl >/dev/null
wheel=$(echo "$scratch"/repaired/*.whl)
mv "$wheel" "$destination"
echo "$destination/${wheel##*/}"
