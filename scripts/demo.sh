#!/usr/bin/env bash
# `make run`: an embedded server with sql-examples/live flowing, and a prompt. Leaves nothing behind.
set -euo pipefail
# Job control gives the prompt the terminal to itself. Without it, Ctrl+C would also reach the server and make.
set -m

freshet="${1:?usage: scripts/demo.sh PATH_TO_FRESHET}"
example="$(cd "$(dirname "${BASH_SOURCE[0]}")/../sql-examples/live" && pwd)"
scratch="$(mktemp -d "${TMPDIR:-/tmp}/freshet-demo.XXXXXX")"
server='' feed=''

stop() {
  set +m
  [ -z "$feed" ] || kill -- "-$feed" 2>/dev/null || true
  [ -z "$server" ] || kill "$server" 2>/dev/null || true
  wait 2>/dev/null
  rm -rf "$scratch"
}
trap stop EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP

# Sets `url` and `postgres`, or fails when the server does.
start_server() {
  : >"$scratch/address"
  "$freshet" server --data-dir "$scratch/data" --listen "$1" --pg-listen "$2" --set bootstrap.servers= \
    >>"$scratch/address" 2>"$scratch/server.log" </dev/null &
  server=$!
  until postgres="$(grep -o 'postgresql://.*' "$scratch/address")"; do
    kill -0 "$server" 2>/dev/null || return 1
    sleep 0.05
  done
  url="$(grep -o 'http://.*' "$scratch/address")"
}

echo "Starting a server, and the example." >&2
# PostgreSQL itself may have 5432.
if ! { start_server 127.0.0.1:8088 127.0.0.1:5432 || start_server 127.0.0.1:8088 127.0.0.1:0 ||
  start_server 127.0.0.1:0 127.0.0.1:0; } 2>/dev/null; then
  cat "$scratch/server.log" >&2
  exit 1
fi
"$freshet" cli "$url" -f "$example/pipeline.sql" >/dev/null
("$example/generate.sh" | "$freshet" produce tasks --url "$url" --key-separator '|') \
  >>"$scratch/server.log" 2>&1 </dev/null &
feed=$!

cat <<END

Tasks are flowing through sql-examples/live/pipeline.sql. Try these; Ctrl+C ends a query.

  SELECT * FROM tasks EMIT CHANGES;
  SELECT * FROM tasks_per_minute WHERE userid = 'ana';

The web console is at $url/ui
Postgres clients connect too: psql $postgres

The data is thrown away when you leave. The server's log is $scratch/server.log.
END
"$freshet" cli "$url"
