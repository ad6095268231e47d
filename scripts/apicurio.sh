#!/usr/bin/env bash
# Becomes an Apicurio Registry that keeps its schemas in memory, on a free loopback port which it logs after
# "Listening on:". Schema Registry's API is under /apis/ccompat/v6. Needs Java, and Maven for the first download.
# With --download it only does that.
set -euo pipefail

scripts="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
# shellcheck source=scripts/env.sh
. "$scripts/env.sh"

version=2.3.1.Final
home="$FRESHET_CACHE/apicurio-$version"
"$scripts/maven.sh" "Apicurio Registry" "$home" copy "-Dartifact=io.apicurio:apicurio-registry-app:$version:tar.gz:all"
[ "${1:-}" != --download ] || exit 0

exec java -Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port=0 \
  -jar "$home/apicurio-registry-app-$version-runner.jar"
