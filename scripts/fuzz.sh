#!/usr/bin/env bash
# Runs fuzz targets one after another, all of them by default. Installs cargo-fuzz if it is missing.
#   [FRESHET_FUZZ_SECONDS=600] scripts/fuzz.sh [TARGET...]
# Corpora, and the inputs that fail, are kept in $FRESHET_CACHE/fuzz.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/env.sh
. scripts/env.sh

store="$FRESHET_CACHE/fuzz"
export CARGO_TARGET_DIR="$store/target" PATH="$PATH:$store/bin"
command -v cargo-fuzz >/dev/null || cargo install --debug --locked cargo-fuzz --root "$store"

# The parsers are safe Rust, so a sanitizer would only slow it, and would need a nightly compiler.
build=(--sanitizer none --debug-assertions --codegen-units 16)

# Chance would take long to spell a statement or a document. Each line is one, with printf's escapes.
seeds() {
  case "$1" in
  sql) grep -rho '^ *"[A-Z].*;"' crates/sql/tests | sed 's/^ *"//; s/"$//' ;;
  postgres) sed -n 's/\\/\\\\/g; s/^\([A-Z].*\)  -- .*/QSELECT \1 FROM t\\0/p' docs/functions.md ;;
  esac
  [ ! -e "fuzz/seeds/$1.txt" ] || cat "fuzz/seeds/$1.txt"
}

seed() {
  local number=0 line
  while IFS= read -r line; do
    number=$((number + 1))
    printf '%b' "$line" >"$2/seed-$number"
  done < <(seeds "$1")
}

[ $# -gt 0 ] || { mapfile -t all < <(cargo fuzz list) && set -- "${all[@]}"; }
failed=()
for target in "$@"; do
  mkdir -p "$store/corpus/$target" "$store/failures"
  seed "$target" "$store/corpus/$target"
  cargo fuzz run "${build[@]}" "$target" "$store/corpus/$target" -- \
    -max_total_time="${FRESHET_FUZZ_SECONDS:-600}" -timeout=60 -print_final_stats=1 \
    -artifact_prefix="$store/failures/$target-" || failed+=("$target")
done
[ ${#failed[@]} -eq 0 ] || { echo "fuzz: failed: ${failed[*]}" >&2 && exit 1; }
