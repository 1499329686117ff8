#!/usr/bin/env bash
# Cross-compiles for ARM64 on Debian, and runs under qemu-user the tests that it can run.
# docs/using/install.md says what that shows. Debian's ARM64 libraries are unpacked into build/arm64-root,
# and not installed.
set -euo pipefail

[[ $# -eq 0 ]] || {
  echo "usage: $0" >&2
  exit 2
}
cd "$(dirname "$0")/.."
source scripts/setup.sh
install_packages g++-aarch64-linux-gnu qemu-user cmake ninja-build pkgconf
root=$PWD/build/arm64-root

# With lists of its own, so that the machine's apt gains no architecture.
make_root() {
  local state=$PWD/build/arm64-apt package link
  rm -rf "$root" "$state"
  mkdir -p "$root" "$state"/{lists,archives}/partial
  : >"$state/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true
    -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state")
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends "$@"
  for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  while read -r link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
  done < <(find "$root" -type l -lname '/*')
  rm -rf "$state"
  echo "$*" >"$root/installed.txt"
}

mapfile -t libraries < <(printf '%s\n' "${BUILD_PACKAGES[@]}" "$(boost_package)" | grep -- '-dev$')
if [[ $(cat "$root/installed.txt" 2>/dev/null) != "${libraries[*]}" ]]; then
  echo "Unpacking ${libraries[*]} into build/arm64-root" >&2
  make_root "${libraries[@]}"
fi

# From the environment, ccache would also run CMake's probe, and its base_dir hide the sysroot there.
unset CMAKE_CXX_COMPILER_LAUNCHER
cmake --preset debug -B build/arm64 --log-level WARNING --toolchain cmake/arm64.cmake \
  -DCMAKE_CXX_FLAGS_DEBUG= "-DCMAKE_CXX_COMPILER_LAUNCHER=$(type -P ccache)"

# qemu-user follows a fork, but not the start of another ARM64 program, which many suites need. It
# also refuses the mremap that task heaps rest on, so their library is only built.
cmake --build build/arm64 --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
  --target spillway spillway_client spillway_heap client_test store_test

spillway() { qemu-aarch64 -L build/arm64-root build/arm64/bin/spillway "$@"; }
round_trip() {
  local file=build/arm64/bin/spillway level
  for level in MEMORY_ONLY DISK_ONLY; do
    spillway put --level "$level" "$level" "$file"
    spillway get "$level" | cmp - "$file"
  done
  spillway check
}
export -f spillway round_trip
spillway run --memory 64m -- bash -euo pipefail -c round_trip

ctest --test-dir build/arm64 --parallel 2 --output-on-failure --no-tests=error \
  --label-regex '^(client|store)_test$'
