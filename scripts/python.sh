#!/usr/bin/env bash
# Runs Python with the packages of a requirements file, which it installs into the cache on first use.
#   scripts/python.sh REQUIREMENTS ARGUMENT...
set -euo pipefail

# shellcheck source=scripts/env.sh
. "$(dirname "${BASH_SOURCE[0]}")/env.sh"

requirements="$1"
environment="$FRESHET_CACHE/python-$(cksum <"$requirements" | cut -d' ' -f1)"
mkdir -p "$FRESHET_CACHE"
(
  # Tests that run side by side may ask for the same packages.
  flock 9
  [ ! -e "$environment/complete" ] || exit 0
  echo "python: installing $requirements into $environment" >&2
  python3 -m venv --clear "$environment"
  "$environment/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements" >&2
  touch "$environment/complete"
) 9>"$environment.lock"
exec "$environment/bin/python" "${@:2}"
