#!/usr/bin/env bash
# Runs one of the web console's npm scripts (build, fmt or lint), once its packages are installed.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../console"
if [ ! node_modules/.package-lock.json -nt package-lock.json ]; then
  echo "console.sh: installing the npm packages of the console" >&2
  npm ci --no-audit --no-fund --ignore-scripts >&2
fi
exec npm run --silent "${1:?usage: scripts/console.sh build|fmt|lint}"
