#!/usr/bin/env bash
# Installs what is missing for the named jobs, and is silent when nothing is.
set -euo pipefail

scripts="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
# shellcheck source=scripts/env.sh
. "$scripts/env.sh"

packages=()
wanted=()

say() { echo "setup: $*" >&2; }
fail() { say "$@" && exit 1; }
has() { command -v "$1" >/dev/null; }

# need WHAT DEBIAN_PACKAGE CHECK...
need() {
  "${@:3}" >/dev/null 2>&1 && return
  [[ " ${packages[*]:-} " != *" $2 "* ]] || return 0
  wanted+=("$1")
  packages+=("$2")
}

has_header() { echo "#include <$1>" | cc -E -; }

has_libclang() {
  local dir
  for dir in "${LIBCLANG_PATH:-}" /usr/lib/llvm*/lib /usr/lib{,64} /usr/lib/*-linux-gnu /usr/local/lib \
    /Library/Developer/CommandLineTools/usr/lib; do
    if compgen -G "$dir/libclang.*" || compgen -G "$dir/libclang-[0-9]*.so*"; then return; fi
  done
  return 1
}

has_postgres() { has psql && { has initdb || compgen -G "/usr/lib/postgresql/*/bin/initdb"; }; }

has_system_tool() { PATH="$PATH:/usr/sbin" has "$1"; }

has_sasl_module() { compgen -G "/usr/lib*/sasl2/lib$1.so*" || compgen -G "/usr/lib/*/sasl2/lib$1.so*"; }

has_java() { [ "$(java -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p')" -ge 17 ]; }

# Debian 12 and Ubuntu 24.04 have Node.js 18, and Playwright needs 20.
check_node() {
  [ "$(node -p 'parseInt(process.versions.node)')" -ge 20 ] ||
    fail "the browser tests need Node.js 20 or later, and this is $(node --version): install one from nodejs.org, then try again"
}

need_python() {
  need "Python 3 with venv" python3-venv python3 -c 'import ensurepip, venv'
  need flock util-linux has flock
}

need_python_and_node() {
  need_python
  need Node.js nodejs has node
  need npm npm has npm
}

install_packages() {
  [ ${#packages[@]} -gt 0 ] || return 0
  local list as_root=(env)
  list="$(printf '%s, ' "${wanted[@]}")"
  list="${list%, }"
  has apt-get || fail "install these, then try again: $list"
  if [ "$(id -u)" -ne 0 ]; then
    has sudo || fail "run this as root, then try again: apt-get install ${packages[*]}"
    as_root=(sudo env)
  fi
  say "installing $list with apt-get"
  # One broken source fails the update, and the packages may well come from the others.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${packages[@]}" >&2
}

install_rust() {
  local oldest found
  oldest="$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$scripts/../Cargo.toml")"
  if ! has cargo && ! has rustup; then
    say "installing Rust with rustup"
    curl --proto '=https' --tlsv1.2 -fsS https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2 ||
      fail "install Rust $oldest or later, then try again"
    say "make finds cargo by itself; to run it yourself, first run: . ${CARGO_HOME:-$HOME/.cargo}/env"
    # shellcheck source=scripts/env.sh
    . "$scripts/env.sh"
  fi
  found="$(rustc --version 2>/dev/null | cut -d' ' -f2)" || true
  printf '%s\n' "$oldest" "$found" | sort -CV ||
    fail "Freshet needs Rust $oldest or later, and this is ${found:-none}: run rustup update stable && rustup default stable"
}

install_linters() {
  if cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1; then return; fi
  has rustup || fail "install rustfmt and clippy, then try again"
  say "installing rustfmt and clippy"
  rustup component add rustfmt clippy >&2
}

install_wasm_target() {
  local target=wasm32-unknown-unknown
  [ ! -d "$(rustc --print target-libdir --target "$target")" ] || return 0
  has rustup || fail "install Rust's standard library for $target (rust-std-$target on conda-forge), then try again"
  say "installing Rust's $target target"
  rustup target add "$target" >&2
}

install_python_packages() { "$scripts/python.sh" "$(cd "$scripts/.." && pwd)/tests/$1" -c ''; }

# Only a shortcut: without it, cargo compiles RocksDB's C++.
install_rocksdb() {
  if [ -n "${ROCKSDB_LIB_DIR:-}" ] || [ "$(uname)" != Linux ]; then return; fi
  local conda
  for conda in micromamba mamba conda; do
    has "$conda" || continue
    say "installing RocksDB $FRESHET_ROCKSDB_VERSION from conda-forge into $FRESHET_ROCKSDB_PREFIX"
    mkdir -p "$FRESHET_CACHE"
    "$conda" create --yes --quiet --prefix "$FRESHET_ROCKSDB_PREFIX" --override-channels --channel conda-forge \
      "rocksdb=$FRESHET_ROCKSDB_VERSION" >&2 </dev/null && return
    say "$conda could not install it"
    rm -rf "$FRESHET_ROCKSDB_PREFIX"
  done
  compgen -G "$CARGO_TARGET_DIR/debug/deps/liblibrocksdb_sys-*" >/dev/null && return
  say "the first build compiles RocksDB's C++: cargo stays at librocksdb-sys for many minutes"
  say "with micromamba, mamba or conda on the PATH, a prebuilt RocksDB is used instead"
}

[ $# -gt 0 ] || set -- build wasm kafka kerberos connect clients interop lint dist
for job in "$@"; do
  case "$job" in
    build)
      need "a C and C++ compiler" build-essential has c++
      need pkg-config pkg-config has pkg-config
      need libclang libclang-dev has_libclang
      need "OpenSSL's headers" libssl-dev pkg-config --exists openssl
      need "zlib's headers" zlib1g-dev has_header zlib.h
      need "Cyrus SASL's headers" libsasl2-dev has_header sasl/sasl.h
      has cargo || need curl curl has curl
      has cargo || need "CA certificates" ca-certificates compgen -G '/etc/ssl/certs/*'
      ;;
    kafka | connect | interop)
      [ "$job" != connect ] || need PostgreSQL postgresql has_postgres
      [ "$job" != interop ] || need_python
      need "Java 17 or later" default-jdk-headless has_java
      need Maven maven has mvn
      need ps procps has ps
      ;;
    kerberos)
      need "a Kerberos KDC" krb5-kdc has_system_tool krb5kdc
      need kadmin.local krb5-admin-server has_system_tool kadmin.local
      need kinit krb5-user has kinit
      need "Cyrus SASL's GSSAPI module" libsasl2-modules-gssapi-mit has_sasl_module gssapiv2
      ;;
    clients)
      need_python_and_node
      need curl curl has curl
      need psql postgresql-client has psql
      need "Java 17 or later" default-jdk-headless has_java
      need Maven maven has mvn
      [ -n "${CHROMIUM:-}" ] || need Chromium chromium has chromium
      ;;
    lint)
      need ShellCheck shellcheck has shellcheck
      need_python_and_node
      ;;
    postgres) need PostgreSQL postgresql has_postgres ;;
    dist) need "Python 3" python3 has python3 ;;
    wasm) ;;
    *) fail "usage: scripts/setup.sh [build] [wasm] [kafka] [kerberos] [connect] [postgres] [clients] [interop] [lint] [dist]" ;;
  esac
done
install_packages

# Downloads are made here, so that they are seen, and no test's patience has to cover one.
for job in "$@"; do
  case "$job" in
    build)
      install_rust
      install_rocksdb
      ;;
    kafka) has_java 2>/dev/null || fail "Kafka needs Java 17 or later first on the PATH" ;;
    connect) "$scripts/connect.sh" --download ;;
    clients)
      check_node
      "$scripts/node.sh" true
      install_python_packages clients/requirements.txt
      install_python_packages clients/postgres-requirements.txt
      "$scripts/jdbc.sh" --download
      install_python_packages clients/schemathesis-requirements.txt
      ;;
    interop)
      "$scripts/apicurio.sh" --download
      install_python_packages interop/serializers/requirements.txt
      ;;
    lint) install_linters ;;
    wasm) install_wasm_target ;;
  esac
done
