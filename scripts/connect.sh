#!/usr/bin/env bash
# Becomes a Kafka Connect worker that has Debezium's PostgreSQL connector and Kafka's file connectors. It takes the
# place of Kafka's connect-distributed.sh. Needs Java 17 or later, and Maven for the first download.
set -euo pipefail

scripts="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
# shellcheck source=scripts/env.sh
. "$scripts/env.sh"

[ $# -eq 1 ] || { echo "usage: scripts/connect.sh WORKER.properties | --download" >&2 && exit 2; }
pom="$scripts/connect/pom.xml"
jars="$FRESHET_CACHE/connect-$(cksum <"$pom" | cut -d' ' -f1)"
"$scripts/maven.sh" "Kafka Connect" "$jars" copy-dependencies --file "$pom"
[ "$1" != --download ] || exit 0

# shellcheck disable=SC2086 # KAFKA_OPTS holds several options, as for Kafka's own scripts.
exec java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.defaultLogLevel=warn ${KAFKA_OPTS:-} \
  -cp "$jars/*" org.apache.kafka.connect.cli.ConnectDistributed "$1"
