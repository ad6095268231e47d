#!/usr/bin/env bash
# Builds what a benchmark needs, and runs it beside a fresh broker. docs/performance.md gives the method.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/env.sh
. scripts/env.sh
profile="${FRESHET_BENCH_PROFILE:-release}"
programs="$CARGO_TARGET_DIR/${profile/#dev/debug}"

usage() {
  cat >&2 <<'END'
usage: scripts/bench.sh all [FLAG]...       every workload on every engine; --help lists the flags
       scripts/bench.sh quick [FLAG]...     four workloads, against Kafka Streams
       scripts/bench.sh report FILE... [--markdown FILE] [--chart FILE]
       scripts/bench.sh capacity workers|memory|idle|filters|partitions|chain|replay|scale-out [FLAG]...
       scripts/bench.sh capacity neighbour backlog|registry|leader [FLAG]...
       scripts/bench.sh capacity fan-out close|hopping|join|foreign-key [FLAG]...
FRESHET_TEST_KAFKA names a broker to use instead. FRESHET_BENCH_PROFILE=dev checks a change with no optimized build.
END
  exit 2
}

build() {
  cargo build --locked --profile "$profile" --bins
}

with_broker() {
  if [ -n "${FRESHET_TEST_KAFKA:-}" ]; then "$@"; else FRESHET_KAFKA_HEAP=1g scripts/kafka.sh run -- "$@"; fi
}

compare() {
  with_broker "$programs/freshet-bench" run --freshet "$programs/freshet" --results bench/results.json "$@"
}

case "${1:-}" in
  all)
    build
    peers="$(scripts/peers.sh build)"
    module="$(scripts/build-wasm.sh bench/function)"
    compare --peers "$peers" --module "$module" "${@:2}"
    ;;
  quick)
    build
    peers="$(scripts/peers.sh build kafka-streams)"
    compare --peers "$peers" --workloads q1,q17,table-join,pipeline --engines freshet,kafka-streams,copy-loop \
      --records 1000000 --warm-up 300000 --latency-seconds 8 "${@:2}"
    ;;
  report)
    build
    "$programs/freshet-bench" "$@"
    ;;
  capacity)
    build
    capacity=("$programs/capacity" --freshet "$programs/freshet" "${@:2}")
    case "${2:-}" in
      workers) "${capacity[@]}" ;;
      memory | idle | fan-out | filters | partitions | chain | neighbour | replay | scale-out) with_broker "${capacity[@]}" ;;
      *) usage ;;
    esac
    ;;
  *) usage ;;
esac
