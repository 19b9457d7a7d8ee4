#!/usr/bin/env bash
# Usage: test.sh PROGRAM, with a Redis of its own in REDIS_URL and REDIS_PID. Tests the server over real HTTP.
set -Eeuo pipefail

program=$1
work=$(mktemp -d)
rules=$work/rules.yml
server=
workers=()
trap 'set +e; [ -z "$server" ] || { kill "$server" && kill -CONT "$server" "${workers[@]}"; }; rm -rf "$work"' EXIT
trap 'echo "$0:$LINENO: failed: $BASH_COMMAND" >&2; tail "$work/log" >&2' ERR

# Usage: logged COUNT PATTERN. Waits up to a minute for that many lines.
logged() {
  for _ in $(seq 1200); do
    [ "$(grep -c -- "$2" "$work/log")" -lt "$1" ] || return 0
    sleep 0.05
  done
  return 1
}

start() {
  : >"$work/log"
  "$program" --rules "$rules" --port 0 --workers "$1" >>"$work/log" 2>&1 &
  server=$!
  logged "$1" 'is ready'
  url=$(sed -n 's/^listening on //p' "$work/log")
}

# The sanitizers make a leak or a bad access show in the exit status.
stop() {
  kill "$server"
  wait "$server"
  server=
}

http() { curl --silent --noproxy '*' --max-time 100 "$@"; }
statuses() { http --write-out '\nstatus %{http_code}\n' "$@" | sed -n 's/^status //p' | xargs; }

expect() {
  [ "$1" = "$2" ] || { echo "expected '$1', got '$2'" >&2 && return 1; }
}

a_client_gets_200_and_then_a_whole_429() {
  expect '200 200 200 200 200 429' "$(statuses "$url/api/[1-6]")"
  http --include "$url/api/x" >"$work/reply"
  grep -q '^Retry-After: [0-9]' "$work/reply"
  grep -q '^X-RateLimit-Limit: 5' "$work/reply"
  grep -q '^Content-Type: application/problem+json' "$work/reply"
  grep -q '"api"' "$work/reply"
  http "$url/metrics" >"$work/reply"
  grep -qF 'rate_limit_blocked_total{policy="api",endpoint="/api/**"} 2' "$work/reply"
  logged 2 'ip=127.0.0.1'
}

only_a_verified_key_buys_its_own_bucket() {
  expect 429 "$(statuses --header 'X-Api-Key: made-up' --header 'X-Forwarded-For: 192.0.2.1' "$url/api/x")"
  expect '429 429' "$(statuses --head --path-as-is "$url//API/x" "$url/x/../api/x")"
  expect '200 200 200 200 200 200' "$(statuses --header 'X-Api-Key: pro-key' "$url/api/[1-6]")"
}

only_failed_logins_count() {
  expect '200 200 200 200' "$(statuses --data 'username=demo&password=demo' "$url/login?[1-4]")"
  expect '401 401 401 429' "$(statuses --data 'username=demo&password=guess' "$url/login?[1-4]")"
  expect 401 "$(statuses --data 'username=other&password=guess' "$url/login")"
  expect 400 "$(statuses --data "$(printf 'a=1&%.0s' $(seq 200))username=demo" "$url/login")"
}

a_leaky_bucket_spaces_requests() {
  local begun=${EPOCHREALTIME//[.,]/}
  expect '200 200 200 200' "$(statuses --parallel --parallel-immediate "$url/reports/[1-4]" 2>/dev/null)"
  [ $((${EPOCHREALTIME//[.,]/} - begun)) -ge 590000 ]
}

a_reload_keeps_state_and_a_bad_file_keeps_the_rules() {
  echo 'floodweir: {rules: {api: {limt: 1/s}}}' >"$rules"
  kill -HUP "$server"
  logged 1 'kept the old rules.*rules.yml'
  expect '429 200' "$(statuses "$url/api/x" "$url/new")"
  echo 'floodweir: {rules: {api: {match: [/api/**, /new], key: [api-key, ip], limit: 5/h}}}' >"$rules"
  kill -HUP "$server"
  logged 1 reloaded
  expect '429 429' "$(statuses "$url/api/x" "$url/new")"
}

shared_rules() {
  echo "floodweir: {exclude: /free, redis: {url: '$REDIS_URL', timeout: 60s, startup-wait: 60s}," \
    "rules: {$1: {limit: 40/d}}}" >"$rules"
}

a_request_that_waits_for_redis_holds_up_no_other() {
  shared_rules waiting
  start 1
  kill -STOP "$REDIS_PID"
  statuses "$url/x" >"$work/reply" &
  local waiting=$!
  expect 000 "$(statuses --max-time 0.3 "$url/client-gives-up" || true)"
  expect 200 "$(statuses "$url/free")"
  [ ! -s "$work/reply" ]
  kill -CONT "$REDIS_PID"
  wait $waiting
  expect 200 "$(cat "$work/reply")"
  stop
}

pre_fork_workers_admit_one_limit_between_them() {
  shared_rules forked
  start 3
  local serving admitted=0
  mapfile -t workers < <(sed -n 's/^worker \(.*\) is ready/\1/p' "$work/log")
  # With the others paused, each worker must take its part.
  for serving in "${workers[@]}"; do
    kill -STOP "${workers[@]}"
    kill -CONT "$serving"
    admitted=$((admitted + $(statuses --parallel "$url/[1-18]" 2>/dev/null | grep -o 200 | wc -l)))
  done
  kill -CONT "${workers[@]}"
  expect 40 $admitted
  kill -HUP "$server"
  logged 3 reloaded
  stop
  workers=()
}

# Usage: metric NAME VALUE. Waits up to a minute for it.
metric() {
  for _ in $(seq 1200); do
    [ "$(http "$url/metrics" | sed -n "s/^$1\({.*}\)\? //p")" != "$2" ] || return 0
    sleep 0.05
  done
  return 1
}

a_permit_is_held_until_the_response_is_sent_or_the_client_has_gone() {
  echo 'floodweir: {rules: {exports: {match: /export, limit: concurrent 1, max-wait: 90s}}}' >"$rules"
  start 1
  expect 200200 "$(http --write-out '%{http_code}' --output /dev/null "$url/export?[1-2]")"
  metric rate_limit_permits 0
  # This client never reads its response.
  exec 3<>"/dev/tcp/127.0.0.1/${url##*:}"
  printf 'GET /export HTTP/1.1\r\nHost: a\r\n\r\n' >&3
  metric rate_limit_permits 1
  (exec 3>&- && http --write-out '%{http_code}' --output /dev/null "$url/export" >"$work/reply") &
  local waiting=$!
  metric rate_limit_waiting 1
  expect 000 "$(statuses --max-time 0.3 "$url/export" || true)"
  exec 3>&-
  wait $waiting
  expect 200 "$(cat "$work/reply")"
  metric rate_limit_waiting 0
  metric rate_limit_permits 0
  stop
}

a_bad_file_stops_the_server_with_its_cause() {
  echo 'floodweir: {rules: {api: {limit: 5/moon}}}' >"$rules"
  local status=0
  "$program" --rules "$rules" --port 0 --workers 2 >"$work/log" 2>&1 || status=$?
  expect 1 $status
  logged 1 moon
}

run() {
  for test; do
    $test
    echo "ok $test"
  done
}

cp "$(dirname "$0")/rules.yml" "$rules"
start 1
run a_client_gets_200_and_then_a_whole_429 only_a_verified_key_buys_its_own_bucket only_failed_logins_count \
  a_leaky_bucket_spaces_requests a_reload_keeps_state_and_a_bad_file_keeps_the_rules
stop
run a_request_that_waits_for_redis_holds_up_no_other pre_fork_workers_admit_one_limit_between_them \
  a_permit_is_held_until_the_response_is_sent_or_the_client_has_gone a_bad_file_stops_the_server_with_its_cause
