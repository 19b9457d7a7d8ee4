#!/usr/bin/env bash
# Usage: with-redis.sh COMMAND...
# Runs the command beside a new Redis, which REDIS_URL and REDIS_PID name.
set -euo pipefail

folder=$(mktemp -d)
redis-server --port 0 --unixsocket "$folder/socket" --save '' --dir "$folder" >"$folder/log" &
export REDIS_PID=$! REDIS_URL=unix://$folder/socket
trap 'kill -KILL $REDIS_PID; wait $REDIS_PID 2>/dev/null || true; rm -rf "$folder"' EXIT
until [ -S "$folder/socket" ]; do
  kill -0 $REDIS_PID || { cat "$folder/log" >&2 && exit 1; }
  sleep 0.05
done
"$@"
