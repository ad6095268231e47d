#!/usr/bin/env bash
# Becomes a throwaway PostgreSQL with logical replication, on a loopback port. Its user is postgres, with the password
# in PGPASSWORD. DIR must be empty or missing. SIGINT stops it.
set -euo pipefail

[ $# -ge 2 ] || { echo "usage: PGPASSWORD=... scripts/postgres.sh DIR PORT [POSTGRES_ARGUMENT...]" >&2 && exit 2; }
: "${PGPASSWORD:?}"
# Debian keeps the server's programs off the PATH.
for bin in /usr/lib/postgresql/*/bin; do PATH="$bin:$PATH"; done

mkdir -p "$1"
cd "$1"
(umask 077 && printf '%s\n' "$PGPASSWORD" >password)
as_user=(env)
if [ "$(id -u)" -eq 0 ]; then
  # PostgreSQL refuses to run as root.
  chown nobody . password
  as_user=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
fi
"${as_user[@]}" initdb --no-sync --pgdata data --username postgres --pwfile password --auth scram-sha-256 \
  --encoding UTF8 --locale C >&2
exec "${as_user[@]}" postgres -D data -h 127.0.0.1 -p "$2" -k '' -c wal_level=logical -c fsync=off "${@:3}"
