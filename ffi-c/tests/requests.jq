# Flattens the request vectors into lines of VERB, tab, VALUE, so that the runners need no JSON parser.
.[] | (., (select(.["also-as-limiter"]) | .floodweir |= (.limiters = .rules | del(.rules))))
# A case of conditions.json in which no time passes runs on Redis too.
| (., (select((input_filename == "conditions.json") and ([.requests[].time] | unique | length) == 1)
       | .floodweir.redis = {url: env.REDIS_URL, application: "case-\(now)", timeout: "10s", "startup-wait": "30s", "on-failure": "closed"}))
| (.floodweir.limiters // {} | keys[0] // "") as $limiter
| "case\t\(.name)", "rules\t\({floodweir})", (
  .requests[]
  | "time\t\(.time * 1000 | round)",
    (to_entries[] | select(.key | IN("time", "headers", "attrs", "roles", "expect") | not) | "\(.key)\t\(.value)"),
    (.headers // {} | to_entries[] | "header\t\(.key)\t\([.value] | flatten[])"),
    (.attrs // {} | to_entries[] | "attr\t\(.key)\t\(.value)"),
    (.roles // [] | .[] | "role\t\(.)"),
    "limiter\t\($limiter)",
    "send\t\(.expect.status)",
    (.expect.waited // empty | "waited\t\(. * 1000 | round)"),
    (.expect.rule // empty | "rule\t\(.)"),
    (.expect.headers // {} | to_entries[] | "expect\t\(.key)\t\(.value // "absent")")
)
