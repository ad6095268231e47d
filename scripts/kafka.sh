#!/usr/bin/env bash
# Runs a real Apache Kafka on free loopback ports. Needs Java 17 or later, and Maven for the first download.
set -euo pipefail

scripts="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
# shellcheck source=scripts/env.sh
. "$scripts/env.sh"
pom="$scripts/kafka/pom.xml"
jars="$FRESHET_CACHE/kafka-$(cksum <"$pom" | cut -d' ' -f1)"

usage() {
  cat >&2 <<'END'
usage: scripts/kafka.sh start DIR           start a broker that keeps its data in DIR, and print its address
       scripts/kafka.sh stop DIR            stop it; a later start resumes with the same data and address
       scripts/kafka.sh run -- COMMAND...   run COMMAND with FRESHET_TEST_KAFKA set to a fresh broker's address
       scripts/kafka.sh compile DIR FILE    compile a Java class for the broker in DIR
       scripts/kafka.sh tool CLASS ARGS...  run one of Kafka's tools, such as org.apache.kafka.tools.ConsoleProducer
FRESHET_KAFKA_HEAP sets the broker's heap (default 512m). At a first start, DIR/overrides.properties adds settings, as
for a cluster or TLS, and DIR/format-arguments replaces those of Kafka's storage tool, one a line. DIR/java-options
has options for Java.
END
  exit 2
}

fail() {
  echo "kafka.sh: $*" >&2
  exit 1
}

fetch_jars() {
  command -v java >/dev/null || fail "Kafka needs Java 17 or later, and java is not on the PATH"
  "$scripts/maven.sh" "Apache Kafka" "$jars" copy-dependencies --file "$pom"
}

tool() {
  java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
    -cp "$jars/*" "$@"
}

listens() {
  (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# The first of two free ports, below the range that the kernel hands to outgoing connections.
free_ports() {
  local port
  while true; do
    port=$((20000 + RANDOM % 6000 * 2))
    listens "$port" || listens $((port + 1)) || break
  done
  echo "$port"
}

# A process id can be reused, so the command line must name this broker's settings too.
running() {
  [ -f "$1/pid" ] && [[ "$(ps -ww -o args= -p "$(cat "$1/pid")")" == *"$1/server.properties"* ]]
}

format() {
  local dir="$1" port
  port="$(free_ports)"
  cat >"$dir/server.properties" <<END
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$((port + 1))
advertised.listeners=PLAINTEXT://127.0.0.1:$port
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:$((port + 1))
log.dirs=$dir/data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=2
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=100
log.cleaner.dedupe.buffer.size=16777216
log.index.size.max.bytes=1048576
# Test records carry event times from years ago, which the default retention would delete in mid-test.
log.retention.ms=-1
END
  [ ! -f "$dir/overrides.properties" ] || cat "$dir/overrides.properties" >>"$dir/server.properties"
  local arguments=(--cluster-id "$(od -An -N11 -tx1 /dev/urandom | tr -d ' \n' | cut -c1-21)A")
  [ ! -f "$dir/format-arguments" ] || mapfile -t arguments <"$dir/format-arguments"
  tool kafka.tools.StorageTool format "${arguments[@]}" --config "$dir/server.properties" \
    >"$dir/broker.log" 2>&1 </dev/null || fail "formatting $dir failed: $(tail -n 20 "$dir/broker.log")"
  echo "127.0.0.1:$port" >"$dir/address"
}

start() {
  fetch_jars
  mkdir -p "$1"
  local dir pid
  dir="$(cd "$1" && pwd)"
  if ! running "$dir"; then
    [ -f "$dir/address" ] || format "$dir"
    : >"$dir/broker.log"
    touch "$dir/java-options"
    nohup java "-Xmx${FRESHET_KAFKA_HEAP:-512m}" -XX:+UseSerialGC -Dorg.slf4j.simpleLogger.showDateTime=true \
      "@$dir/java-options" -cp "$jars/*:$dir/classes" kafka.Kafka "$dir/server.properties" >>"$dir/broker.log" 2>&1 </dev/null &
    pid=$!
    echo "$pid" >"$dir/pid"
    local deadline=$((SECONDS + 120))
    until grep -q 'Kafka Server started' "$dir/broker.log"; do
      if ! kill -0 "$pid" 2>/dev/null || [ "$SECONDS" -ge "$deadline" ]; then
        stop "$dir" KILL
        fail "the broker did not start. The end of its log:"$'\n'"$(tail -n 20 "$dir/broker.log")"
      fi
      sleep 0.1
    done
  fi
  cat "$dir/address"
}

stop() {
  [ -d "$1" ] || return 0
  local dir signal="${2:-TERM}" deadline=$((SECONDS + 30))
  dir="$(cd "$1" && pwd)"
  while running "$dir"; do
    [ "$SECONDS" -lt "$deadline" ] || signal=KILL
    kill "-$signal" "$(cat "$dir/pid")" 2>/dev/null || true
    sleep 0.2
  done
  rm -f "$dir/pid"
}

run() {
  scratch="$(mktemp -d "${TMPDIR:-/tmp}/freshet-kafka.XXXXXX")"
  # The data is thrown away, so a clean shutdown would only cost time.
  trap 'stop "$scratch" KILL; rm -rf "$scratch"' EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM
  fetch_jars
  echo "kafka.sh: starting a broker, which ends with the command" >&2
  (start "$scratch") >/dev/null
  FRESHET_TEST_KAFKA="$(cat "$scratch/address")" "$@"
}

case "${1:-}" in
  start | stop)
    [ $# -eq 2 ] || usage
    "$1" "$2"
    ;;
  run)
    if [ $# -lt 3 ] || [ "$2" != -- ]; then usage; fi
    run "${@:3}"
    ;;
  compile)
    [ $# -eq 3 ] || usage
    fetch_jars
    javac -Xlint:all,-path -Werror -proc:none -cp "$jars/*" -d "$2/classes" "$3"
    ;;
  tool)
    [ $# -ge 2 ] || usage
    fetch_jars
    tool "${@:2}"
    ;;
  *) usage ;;
esac
