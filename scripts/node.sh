#!/usr/bin/env bash
# Runs a command in tests/clients, once its npm packages are installed and its TypeScript is checked and compiled.
#   scripts/node.sh node build/browser.js URL
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../tests/clients"
(
  # Tests that run side by side all come here.
  flock 9
  if [ ! node_modules/.package-lock.json -nt package-lock.json ]; then
    echo "node.sh: installing the npm packages of tests/clients" >&2
    npm ci --no-audit --no-fund --ignore-scripts >&2
  fi
  if [ ! -e build/complete ] || [ -n "$(find ./*.ts ./*.json console -newer build/complete)" ]; then
    echo "node.sh: compiling the TypeScript of tests/clients" >&2
    node_modules/.bin/tsc >&2
    touch build/complete
  fi
) 9<package.json
PATH="$PWD/node_modules/.bin:$PATH" exec "$@"
