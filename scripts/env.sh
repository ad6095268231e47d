# shellcheck shell=bash
# Source this before running cargo by hand: `. scripts/env.sh`. The Makefile does so itself.
# It keeps build output outside the checkout, and links the prebuilt RocksDB when scripts/setup.sh has installed it.

export FRESHET_CACHE="${FRESHET_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/freshet}"

# A folder for each checkout. In a shared one, cargo would take what another checkout built for up to date.
FRESHET_CHECKOUT_ID="$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")/.." >/dev/null && pwd -P | cksum | cut -d' ' -f1)"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$FRESHET_CACHE/target-$FRESHET_CHECKOUT_ID}"

# rustup leaves the PATH of a shell that is already open as it was.
if ! command -v cargo >/dev/null && [ -x "${CARGO_HOME:-$HOME/.cargo}/bin/cargo" ]; then
  export PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"
fi

# The version that the `rocksdb` crate bundles: its bindings are generated from the bundled headers.
FRESHET_ROCKSDB_VERSION=11.8.1
FRESHET_ROCKSDB_PREFIX="$FRESHET_CACHE/rocksdb-$FRESHET_ROCKSDB_VERSION"

if [ -e "$FRESHET_ROCKSDB_PREFIX/lib/librocksdb.so" ] && [ -z "${ROCKSDB_LIB_DIR:-}" ]; then
  export ROCKSDB_LIB_DIR="$FRESHET_ROCKSDB_PREFIX/lib"
  export RUSTFLAGS="${RUSTFLAGS:-} -C link-arg=-Wl,-rpath,$ROCKSDB_LIB_DIR"
  export RUSTDOCFLAGS="${RUSTDOCFLAGS:-} -C link-arg=-Wl,-rpath,$ROCKSDB_LIB_DIR"
fi
