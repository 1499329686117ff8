#!/usr/bin/env bash
# Runs the Python tests of values and of caching with the oldest Python and libraries supported.
#
#   scripts/test_oldest.sh [PYTEST FLAGS]
#
# It installs them into build/oldest-env, with micromamba, mamba or conda.
set -euo pipefail

cd "$(dirname "$0")/.."
source scripts/setup.sh
prefix=$PWD/build/oldest-env
python=$prefix/bin/python
from_conda=(python=3.10 pip pytorch-cpu=2.1)
# The first with view types, which take other paths.
second_arrow=pyarrow==16.0.0

wanted="${from_conda[*]} $second_arrow $(cat python/requirements-oldest.txt)"
if [[ $(cat "$prefix/installed.txt" 2>/dev/null) != "$wanted" ]]; then
  rm -rf "$prefix" build/oldest
  make_conda_env "$prefix" "${from_conda[@]}"
  install=("$python" -m pip install --quiet --no-compile --root-user-action ignore)
  "${install[@]}" -r python/requirements-oldest.txt
  "${install[@]}" --no-deps --target "$prefix/second-arrow" "$second_arrow"
  echo "$wanted" >"$prefix/installed.txt"
fi

install_packages "${BUILD_PACKAGES[@]}" "$(boost_package)"
use_ccache
cmake --preset release -B build/oldest --log-level WARNING -DSPILLWAY_BUILD_PYTHON=ON \
  "-DPython_EXECUTABLE=$python" -DSPILLWAY_BUILD_{TESTS,BENCHMARKS,EXAMPLES}=OFF
cmake --build build/oldest --parallel "$(nproc)" --target spillway_python

shopt -s nullglob
export PYTHONPATH=$PWD/build/oldest/python
"$python" -c 'import torch' # Or its tests would only be skipped.
"$python" -m pytest "$@" python/tests/{values,caching,transport}
PYTHONPATH=$prefix/second-arrow:$PYTHONPATH "$python" -m pytest "$@" python/tests/values/test_values_arrow*.py
