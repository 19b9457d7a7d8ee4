# Flattens the request vectors into lines of VERB, tab, VALUE, so that the runners need no JSON parser.
.[] | (., (select(.["also-as-limiter"]) | .floodweir |= (.limiters = .rules | del(.rules))))
# These run on Redis too, which the runners give their manual clock.
| (., (select(input_filename | IN("conditions.json", "quotas.json", "permits.json"))
       | .floodweir.redis = {url: env.REDIS_URL, application: "case-\(now)", timeout: "10s", "startup-wait": "30s", "on-failure": "closed"}))
| (.floodweir.limiters // {} | keys[0] // "") as $limiter
| "case\t\(.name)", "rules\t\({floodweir})", (
  .requests[]
  | "time\t\(.time * 1000 | round)",
    (to_entries[] | select(.key | IN("time", "headers", "attrs", "roles", "duration", "expect") | not) | "\(.key)\t\(.value)"),
    (.headers // {} | to_entries[] | "header\t\(.key)\t\([.value] | flatten[])"),
    (.attrs // {} | to_entries[] | "attr\t\(.key)\t\(.value)"),
    (.roles // [] | .[] | "role\t\(.)"),
    (.duration // empty | "duration\t\(. * 1000 | round)"),
    "limiter\t\($limiter)",
    "send\t\(.expect.status)",
    (.expect.waited // empty | "waited\t\(. * 1000 | round)"),
    (.expect.rule // empty | "rule\t\(.)"),
    (.expect.headers // {} | to_entries[] | "expect\t\(.key)\t\(.value // "absent")")
)
