#!/usr/bin/env bash
# Becomes an Apicurio Registry that keeps its schemas in memory, on a free loopback port which it logs after
# "Listening on:". Schema Registry's API is under /apis/ccompat/v6. Needs Java, and Maven for the first download.
set -euo pipefail

# shellcheck source=scripts/env.sh
. "$(dirname "${BASH_SOURCE[0]}")/env.sh"

version=2.3.1.Final
home="$FRESHET_CACHE/apicurio-$version"
if [ ! -d "$home" ]; then
  echo "apicurio.sh: downloading Apicurio Registry into $home" >&2
  mkdir -p "$FRESHET_CACHE"
  partial="$(mktemp -d "$home.XXXXXX")"
  trap 'rm -rf "$partial"' EXIT
  mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy \
    "-Dartifact=io.apicurio:apicurio-registry-app:$version:tar.gz:all" -DoutputDirectory="$partial" >&2 </dev/null
  mkdir "$partial/unpacked"
  tar -xzf "$partial"/*.tar.gz -C "$partial/unpacked"
  [ -d "$home" ] || mv "$partial/unpacked" "$home"
  rm -rf "$partial"
fi
exec java -Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port=0 \
  -jar "$home/apicurio-registry-app-$version-runner.jar"
