#!/usr/bin/env bash
# Starts the shop from its jar on a free port, shows its limits at work, and stops it.
# It fails if an answer is not the expected one, so it is also the test of the packaged service.
set -euo pipefail

jar=$(dirname "$0")/target/spring-shop.jar
work=$(mktemp -d)
"${JAVA_HOME:+$JAVA_HOME/bin/}java" -XX:TieredStopAtLevel=1 -jar "$jar" --server.port=0 --shop.data="$work" >"$work/log" 2>&1 &
shop=$!
trap 'kill $shop 2>/dev/null || true; wait $shop || true; rm -rf "$work"' EXIT

fail() {
  cat "$work/log" >&2
  echo "The demo failed: $1" >&2
  exit 1
}

header() { tr -d '\r' <"$work/headers" | sed -n "s/^$1: //p"; }

# Usage: call STATUS WHO METHOD PATH [FORM]. WHO has a cookie jar of their own.
call() {
  local status left wait
  status=$(curl --silent --noproxy '*' --max-time 60 --request "$3" ${5:+--data "$5"} \
    --cookie "$work/$2.cookies" --cookie-jar "$work/$2.cookies" --dump-header "$work/headers" \
    --output "$work/body" --write-out '%{http_code}' "http://127.0.0.1:$port$4")
  left=$(header X-RateLimit-Remaining) wait=$(header Retry-After)
  printf '  %s  %-8s %-4s %-21s %-29s %s\n' "$status" "$2" "$3" "$4" "${5:-}" \
    "${left:+$left of $(header X-RateLimit-Limit) left}${wait:+, retry in $wait s}"
  [ "$status" = "$1" ] || fail "expected $1"
}

echo 'Starting the shop...'
port=
until [ -n "$port" ]; do
  if ! kill -0 $shop 2>/dev/null || [ $SECONDS -gt 300 ]; then fail 'the shop did not start'; fi
  sleep 0.2
  port=$(sed -n 's/.*Tomcat started on port \([0-9]*\) .*/\1/p' "$work/log")
done

printf '\nA visitor gets three searches an hour.\n'
for status in 200 200 200 429; do call $status visitor GET '/api/search?q=gate'; done
printf '\n'
tr -d '\r' <"$work/headers" | grep -v '^Date' | cat - "$work/body" | sed 's/^/    /'

printf '\n\nOn the free plan ann has 25 an hour. A payment costs 20, and a refused one nothing.\n'
call 200 ann POST /login 'username=ann&password=secret'
call 200 ann POST /api/payment/confirm
call 429 ann POST /api/payment/confirm
call 200 ann GET '/api/search?q=gate'

printf '\nOn the pro plan bob has more.\n'
call 200 bob POST /login 'username=bob&password=secret'
for status in 200 200 200; do call $status bob POST /api/payment/confirm; done

printf '\nCleo gets two forecasts a month. An upgrade keeps her count, and a top-up adds five.\n'
call 200 cleo POST /login 'username=cleo&password=secret'
for status in 200 200 429; do call $status cleo GET /api/forecast; done
call 200 cleo POST /upgrade
call 200 cleo POST /top-up
call 200 cleo GET /usage
printf '    %s\n' "$(cat "$work/body")"
grep -q '"used":2,"toppedUp":5,"remaining":13' "$work/body" || fail 'expected 13 forecasts left'

printf '\nAn address gets three wrong passwords for one account...\n'
for status in 401 401 401 429; do call $status guesser POST /login 'username=ann&password=guess'; done

printf '\n...and nine logins in all. Its third refusal bans it for an hour.\n'
for user in u1 u2 u3; do call 401 guesser POST /login "username=$user&password=guess"; done
for user in u4 u5 u6; do call 429 guesser POST /login "username=$user&password=guess"; done
[ "$(header Retry-After)" = 3600 ] || fail 'expected a ban'

printf '\nThe metrics:\n'
call 200 anyone GET /actuator/prometheus
grep -E '^rate_limit_(allowed|blocked)_total' "$work/body" | sed 's/^/    /' || fail 'no metrics'

# JDK 24 and later warn unless the jar's manifest enables native access.
if grep -q 'restricted method' "$work/log"; then fail 'native access is not enabled'; fi
