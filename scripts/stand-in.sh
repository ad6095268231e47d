#!/usr/bin/env bash
# Runs the Kafka Streams application that stands in for ksqlDB in the tests of `freshet takeover`. Needs Java 17 or
# later, and Maven for the first download.
#   scripts/stand-in.sh --download
#   scripts/stand-in.sh BROKER REGISTRY FORMAT SERVICE_ID PREFIX STATE_DIR
set -euo pipefail

scripts="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
# shellcheck source=scripts/env.sh
. "$scripts/env.sh"
sources="$scripts/../tests/e2e/takeover/stand_in"
jars="$FRESHET_CACHE/stand-in-$(cksum <"$sources/pom.xml" | cut -d' ' -f1)"
classes="$jars/classes-$(cat "$sources"/*.java | cksum | cut -d' ' -f1)"

"$scripts/maven.sh" "Kafka Streams" "$jars" copy-dependencies --file "$sources/pom.xml"
if [ ! -d "$classes" ]; then
  partial="$(mktemp -d "$classes.XXXXXX")"
  javac -Xlint:all,-path,-classfile -Werror -proc:none -cp "$jars/*" -d "$partial" "$sources"/*.java
  # Another run may have finished first.
  [ -d "$classes" ] || mv "$partial" "$classes"
fi
[ "${1:-}" != --download ] || exit 0
exec java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
  -cp "$jars/*:$classes" freshet.standin.StandIn "$@"
