#!/usr/bin/env bash
# Builds and checks the benchmark's Kafka Streams and Flink programs. Needs Java 17 or later, and Maven.
set -euo pipefail

scripts="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
# shellcheck source=scripts/env.sh
. "$scripts/env.sh"
output="$CARGO_TARGET_DIR/peers"

maven() {
  command -v mvn >/dev/null || {
    echo "peers.sh: the peers are built with Maven, and mvn is not on the PATH" >&2
    exit 1
  }
  MAVEN_OPTS="${MAVEN_OPTS:-} -XX:TieredStopAtLevel=1" mvn --batch-mode --quiet \
    --file "$scripts/../bench/peers/pom.xml" -Dpeers.output="$output" "$@" >&2 </dev/null
}

case "${1:-}" in
  build)
    maven ${2:+--projects "$2"} compile dependency:build-classpath
    echo "$output"
    ;;
  flink-answers)
    maven --projects flink compile dependency:build-classpath
    java -Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.defaultLogLevel=error \
      -cp "$output/flink/classes:$(cat "$output/flink/classpath")" freshet.bench.FlinkAnswers "${@:2}"
    ;;
  lint) maven --non-recursive spotless:check checkstyle:check ;;
  format) maven --non-recursive spotless:apply ;;
  *)
    cat >&2 <<'END'
usage: scripts/peers.sh build [kafka-streams|flink]   compile, and print the directory for the benchmark's --peers
       scripts/peers.sh flink-answers ROWS QUERIES    print what Flink SQL answers, for make test-flink
       scripts/peers.sh lint                          check the Java with google-java-format and Checkstyle
       scripts/peers.sh format                        format it
END
    exit 2
    ;;
esac
