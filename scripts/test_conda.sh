#!/usr/bin/env bash
# Builds and tests with conda-forge's compiler, CMake and libraries, and none of the system's.
#
#   scripts/test_conda.sh         the command and the libraries, with the client's and heaps' tests
#   scripts/test_conda.sh --all   every C++ test
#
# It installs them into build/conda-env, with micromamba, mamba or conda.
set -euo pipefail

[[ $# -eq 0 || $* == --all ]] || {
  echo "usage: $0 [--all]" >&2
  exit 2
}
cd "$(dirname "$0")/.."
prefix=$PWD/build/conda-env
# Warnings are errors, so a new compiler or fmt comes only with a change here.
packages=(
  "gxx_linux-$(uname -m | sed s/x86_//)=16" cmake=4 ninja pkg-config fmt=12 'spdlog>=1.17' mimalloc=3
  'libboost-headers>=1.90' liburing xxhash lz4-c cli11 nlohmann_json cpp-httplib gtest gmock rapidcheck
)

source scripts/setup.sh
make_conda_env "$prefix" "${packages[@]}"
# CMake remembers the compiler and libraries that it found.
[[ build/conda/CMakeCache.txt -nt $prefix/packages.txt ]] || rm -rf build/conda

if command -v ccache >/dev/null; then export CMAKE_CXX_COMPILER_LAUNCHER=ccache; fi
PATH=$prefix/bin:$PATH
CXX=$(uname -m)-conda-linux-gnu-g++ LDFLAGS="-L$prefix/lib -Wl,-rpath,$prefix/lib" \
  cmake --preset debug -B build/conda --log-level WARNING -DCMAKE_CXX_FLAGS_DEBUG= \
  "-DCMAKE_PREFIX_PATH=$prefix" '-DCMAKE_IGNORE_PREFIX_PATH=/;/usr;/usr/local'

targets=(all)
only=()
if (($# == 0)); then
  targets=(spillway client_test store_test heap_test)
  only=(--label-regex '^(client|store|heap)_test$')
fi
cmake --build build/conda --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${targets[@]}"
build/conda/bin/spillway run --memory 16m -- build/conda/bin/spillway check
ctest --test-dir build/conda --parallel 2 --output-on-failure --no-tests=error "${only[@]}"
