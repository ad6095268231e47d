#!/usr/bin/env bash
# `make test-install`: installs freshet in each way that docs/install.md gives, and runs the tutorial with each.
set -euo pipefail

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

say() { echo "test-install: $*" >&2; }

# A subshell, since the tests themselves are built as ever.
dist_cargo() (
  # shellcheck source=scripts/dist-env.sh
  . "$root/scripts/dist-env.sh"
  cargo "$@" --locked --profile "$profile"
)

# The builds share a folder, so that RocksDB is compiled once. There, cargo takes our crates from git for those of the
# checkout, and the other way round.
forget_our_crates() {
  local packages
  mapfile -t packages < <(grep -hm 1 '^name = ' "$root"/crates/*/Cargo.toml | cut -d'"' -f2)
  dist_cargo clean --manifest-path "$root/Cargo.toml" "${packages[@]/#/--package=}"
}

say "installing the last commit from a git URL"
(
  trap forget_our_crates EXIT
  forget_our_crates
  dist_cargo install --root git --git "file://$root" freshet
)
say "installing from the checkout"
dist_cargo install --root checkout --path "$root/crates/freshet"
say "packing and unpacking the tarball"
tarball="$("$root/scripts/dist.sh")"
mkdir tarball
tar -xzf "$tarball" -C tarball --strip-components=1 --no-overwrite-dir
for part in '^tokio ' '^RocksDB, in ' '^librdkafka, in ' '^mimalloc, in ' '^preact$'; do
  grep -q "$part" tarball/share/doc/freshet/THIRD-PARTY-NOTICES || { say "the tarball's notices lack $part" && exit 1; }
done

# shellcheck source=scripts/env.sh
. "$root/scripts/env.sh"
cd "$root"
for way in tarball checkout git; do
  say "running the tutorial with $way/bin/freshet"
  FRESHET_TEST_EXECUTABLE="$scratch/$way/bin/freshet" cargo test --locked --package freshet --test e2e -- manual::tutorial:: |
    tee "$scratch/outcome"
  # A filter that matches no test succeeds too.
  grep -q 'ok\. 1 passed' "$scratch/outcome"
done
