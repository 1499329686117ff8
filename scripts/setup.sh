# Sourced by ./dev: installs what the build, the tests and the linters need.

BUILD_PACKAGES=(
  g++ cmake ninja-build pkgconf ccache
  liburing-dev libmimalloc-dev libxxhash-dev liblz4-dev libcli11-dev libfmt-dev libspdlog-dev
  nlohmann-json3-dev libcpp-httplib-dev libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev
)
PEER_PACKAGES=(liblmdb-dev valgrind)
VENV=$PWD/build/venv
TORCH_ENV=$PWD/build/torch-env
TORCH_VERSION=2.13
PYTHONS=(3.10 3.11 3.12 3.13 3.14 3.15)
# The newest Spark is in the venv.
SPARKS=$PWD/build/spark
OLDEST_SPARK=3.5.10
OTHER_SPARKS=(4.0.5 4.1.4 4.2.1)
export PATH=$PATH:$PWD/build/tools:/usr/sbin:/sbin

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_offered() { [[ $(LC_ALL=C apt-cache policy "$1" 2>/dev/null) =~ Candidate:\ [0-9] ]]; }

# An apt that has never been updated offers nothing.
know_packages() { is_offered hello || as_root apt-get update -qq >&2; }

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so make sure yourself that you have: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    "${missing[@]}" >&2
}

# Prints the first of these packages that is installed, else the first on offer, else the last.
first_of() {
  local package
  for package in "$@"; do is_installed "$package" && echo "$package" && return; done
  command -v apt-cache >/dev/null && know_packages
  for package in "$@"; do is_offered "$package" && break; done
  echo "$package"
}

boost_package() { first_of libboost1.81-dev libboost-dev; }

# One version wherever it is on offer, as formatting and checks differ between versions.
llvm_tool() {
  is_installed "$1-19" || { command -v apt-cache >/dev/null && know_packages; }
  if is_installed "$1-19" || is_offered "$1-19"; then echo "$1-19"; else echo "$1"; fi
}

find_conda() { type -P micromamba || type -P mamba || type -P conda; }

# make_conda_env PREFIX PACKAGE...
make_conda_env() {
  local conda
  [[ $(cat "$1/packages.txt" 2>/dev/null) == "${*:2}" ]] && return
  conda=$(find_conda) || {
    echo "$0 needs micromamba, mamba or conda" >&2
    return 1
  }
  echo "Installing ${*:2} into ${1#"$PWD/"}" >&2
  rm -rf "$1"
  "$conda" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
  echo "${*:2}" >"$1/packages.txt"
}

# With relative paths, so that one folder under build/ finds the objects of another.
use_ccache() {
  command -v ccache >/dev/null || return 0
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=${CCACHE_BASEDIR:-$PWD}
}

make_venv() {
  cmp -s python/requirements-dev.txt "$VENV/requirements.txt" && return
  install_packages python3 python3-dev python3-venv
  echo "Installing python/requirements-dev.txt into build/venv" >&2
  python3 -m venv --clear "$VENV"
  "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check -r python/requirements-dev.txt
  cp python/requirements-dev.txt "$VENV/requirements.txt"
}

# A second interpreter, which has torch and also sees the venv's packages. conda-forge's build is
# for the CPU alone, where PyPI's brings gigabytes of CUDA.
make_torch_env() {
  make_venv
  local version wanted
  version=$("$VENV/bin/python" -c 'import sysconfig; print(sysconfig.get_python_version())')
  wanted="python=$version pytorch-cpu=$TORCH_VERSION"
  [[ $(cat "$TORCH_ENV/installed.txt" 2>/dev/null) == "$wanted" ]] && return
  echo "Installing torch $TORCH_VERSION into build/torch-env" >&2
  rm -rf "$TORCH_ENV"
  if find_conda >/dev/null; then
    make_conda_env "$TORCH_ENV" "python=$version" "pytorch-cpu=$TORCH_VERSION"
  else
    "$VENV/bin/python" -m venv "$TORCH_ENV"
    "$TORCH_ENV/bin/python" -m pip install --quiet --disable-pip-version-check "torch==$TORCH_VERSION.*"
  fi
  echo "$VENV/lib/python$version/site-packages" >"$TORCH_ENV/lib/python$version/site-packages/venv.pth"
  "$TORCH_ENV/bin/python" -c 'import torch'
  echo "$wanted" >"$TORCH_ENV/installed.txt"
}

# Installing the server's package would start it. From Debian 13 on, promtool has its own.
get_prometheus() {
  command -v prometheus >/dev/null && command -v promtool >/dev/null && return
  command -v apt-get >/dev/null || return 0
  know_packages
  local programs=(./usr/bin/prometheus)
  if is_offered promtool; then install_packages promtool; else programs+=(./usr/bin/promtool); fi
  echo "Unpacking Prometheus into build/tools" >&2
  mkdir -p build/tools
  (
    cd build/tools
    apt-get download -qq prometheus
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=3 "${programs[@]}"
    rm prometheus_*.deb
  )
}

# The heap's tests run on it too. Debian 12 has only version 2.
get_mimalloc_3() {
  [[ -e build/tools/mimalloc/lib/libmimalloc.so.3 ]] && return
  command -v micromamba >/dev/null &&
    micromamba create --quiet --yes --prefix "$PWD/build/tools/mimalloc" --channel conda-forge \
      --no-deps mimalloc=3.4.1 >&2 && return
  echo "micromamba is missing or failed, so heaps are not tested on mimalloc 3" >&2
}

install_java_tools() {
  command -v javac >/dev/null || install_packages default-jdk-headless
  command -v mvn >/dev/null || install_packages maven
  # CMake and Maven must agree on the JDK.
  JAVA_HOME=${JAVA_HOME:-$(dirname "$(dirname "$(readlink -f "$(command -v javac)")")")}
  export JAVA_HOME
}

get_pyspark() {
  [[ -d $SPARKS/$1 ]] && return
  echo "Installing PySpark $1 into build/spark" >&2
  rm -rf "$SPARKS/partial"
  "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
    --target "$SPARKS/partial" "pyspark==$1"
  mv "$SPARKS/partial" "$SPARKS/$1"
}

# Spark's tests have them in its dialect.
get_tpch_queries() {
  [[ -e build/tools/spark-sql_2.13-tests.jar ]] ||
    mvn --batch-mode --quiet dependency:copy -Dartifact=org.apache.spark:spark-sql_2.13:4.3.0:jar:tests \
      -DoutputDirectory=build/tools -Dmdep.stripVersion >&2
}

install_test_tools() {
  install_packages chromium e2fsprogs iproute2 mount spin strace xfsprogs
  command -v java >/dev/null || install_packages default-jre-headless
  get_prometheus
  get_mimalloc_3
}
