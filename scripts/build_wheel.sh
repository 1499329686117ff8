#!/usr/bin/env bash
# Leaves in DIRECTORY a manylinux wheel that carries the libraries it needs, and prints its path.
#
#   scripts/build_wheel.sh PYTHON DIRECTORY
#
# PYTHON must have python/requirements-dev.txt. Later runs reuse build/wheel.
set -euo pipefail

python=$(realpath --no-symlinks "$1")
destination=$(realpath -m "$2")
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PATH=${python%/*}:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1
# CMake's own choice of compiler, so that ccache finds the objects of a release build.
export CXX=${CXX:-c++}
if command -v ccache >/dev/null; then export CMAKE_CXX_COMPILER_LAUNCHER=ccache; fi

"$python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$scratch/plain" \
  --config-settings build-dir=build/wheel . >&2
"$python" -m auditwheel repair --wheel-dir "$scratch/repaired" "$scratch"/plain/*.whl \
  2>"$scratch/log" || {
  cat "$scratch/log" >&2
  exit 1
}

# The licences of the libraries that it now carries ask for their notices to go with them.
"$python" -m wheel unpack --dest "$scratch/open" "$scratch"/repaired/*.whl >/dev/null
contents=$(echo "$scratch"/open/*)
notices=$(echo "$contents"/*.dist-info)/licenses
if command -v dpkg-query >/dev/null; then
  mkdir -p "$notices"
  for library in "$contents"/*.libs/*; do
    name=${library##*/}
    package=$(dpkg-query --search "*/${name%-*}.so.*" | sed -n '1s/:.*//p')
    notice=/usr/share/doc/$package/copyright
    if [[ -f $notice ]]; then cp "$notice" "$notices/$package.txt"; fi
  done
fi
mkdir -p "$destination" "$scratch/final"
"$python" -m wheel pack --dest-dir "$scratch/final" "$contents" >/dev/null
wheel=$(echo "$scratch"/final/*.whl)
mv "$wheel" "$destination"
echo "$destination/${wheel##*/}"
