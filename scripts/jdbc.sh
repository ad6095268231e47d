#!/usr/bin/env bash
# Runs a Java source file with PostgreSQL's JDBC driver. Needs a JDK of Java 17 or later, and Maven for the first download.
set -euo pipefail

scripts="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
# shellcheck source=scripts/env.sh
. "$scripts/env.sh"

[ $# -ge 1 ] || { echo "usage: scripts/jdbc.sh FILE.java ARGUMENT... | --download" >&2 && exit 2; }
version=42.7.7
jars="$FRESHET_CACHE/jdbc-$version"
"$scripts/maven.sh" "PostgreSQL's JDBC driver" "$jars" copy "-Dartifact=org.postgresql:postgresql:$version"
[ "$1" != --download ] || exit 0

exec java -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$jars/*" "$@"
