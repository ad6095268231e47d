#!/usr/bin/env bash
# Fills FOLDER through Maven's dependency plugin, unless it is there already. A tarball is unpacked.
#   scripts/maven.sh WHAT FOLDER GOAL MAVEN_ARGUMENT...
set -euo pipefail

what="$1" folder="$2" goal="$3"
[ ! -d "$folder" ] || exit 0
command -v mvn >/dev/null || { echo "maven.sh: $what is downloaded with Maven, and mvn is not on the PATH" >&2 && exit 1; }
echo "maven.sh: downloading $what into $folder" >&2
mkdir -p "$(dirname "$folder")"
partial="$(mktemp -d "$folder.XXXXXX")"
trap 'rm -rf "$partial"' EXIT
mvn --batch-mode --quiet "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:$goal" -DoutputDirectory="$partial" \
  "${@:4}" >&2 </dev/null
for tarball in "$partial"/*.tar.gz; do
  [ -e "$tarball" ] || continue
  tar -xzf "$tarball" -C "$partial"
  rm "$tarball"
done
# Another run may have finished first.
[ -d "$folder" ] || mv "$partial" "$folder"
