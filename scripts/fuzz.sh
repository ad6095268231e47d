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

# The code under test is safe Rust, so a sanitizer would only slow it, and would need a nightly compiler.
build=(--sanitizer none --debug-assertions --codegen-units 16)

# Chance would take long to spell a statement or a document.
seed() {
  case "$1" in
  sql)
    grep -rho '^ *"[A-Z].*;"' crates/sql/tests | sed 's/^ *"//; s/"$//' | split -l 1 -a 3 - "$2/seed-"
    ;;
  plain)
    printf '\x0f\0%s' '{"A":true,"b":"1","C":-2,"D":1.5e3,"E":"\ud83d\ude00\n","F":"AQ==","G":"2024-02-29","H":"10:00:01.5",
      "I":"2024-02-29T10:00:00.123+01:00","J":1.25,"K":"1E-9","L":[1,null],"M":[{"B":1}],"N":{"k":{}},"O":null}' >"$2/seed"
    printf '\x18\0%s' '"2024-02-29T10:00:00Z","a ""b"""' >"$2/seed-delimited"
    ;;
  esac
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
