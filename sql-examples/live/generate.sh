#!/usr/bin/env bash
# Prints four made-up tasks a second, as `id|json`, until it is stopped.
set -eu

users=(ana ana ana ben ben chen dara)
statuses=(ASSIGNED ASSIGNED STARTED DONE)
for ((id = 1; ; id++)); do
  printf 't%d|{"userid":"%s","status":"%s"}\n' \
    "$id" "${users[RANDOM % ${#users[@]}]}" "${statuses[RANDOM % ${#statuses[@]}]}"
  sleep 0.25
done
