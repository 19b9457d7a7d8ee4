# Flattens the request vectors into lines of VERB, tab, VALUE, so that the runners need no JSON parser.
.[] | (., (select(.["also-as-limiter"]) | .floodweir |= (.limiters = .rules | del(.rules))))
| (.floodweir.limiters // {} | keys[0] // "") as $limiter
| "case\t\(.name)", "rules\t\({floodweir})", (
  .requests[]
  | "time\t\(.time * 1000 | round)",
    (to_entries[] | select(.key | IN("time", "headers", "attrs", "expect") | not) | "\(.key)\t\(.value)"),
    (.headers // {} | to_entries[] | "header\t\(.key)\t\([.value] | flatten[])"),
    (.attrs // {} | to_entries[] | "attr\t\(.key)\t\(.value)"),
    "limiter\t\($limiter)",
    "send\t\(.expect.status)",
    (.expect.waited // empty | "waited\t\(. * 1000 | round)"),
    (.expect.rule // empty | "rule\t\(.)"),
    (.expect.headers // {} | to_entries[] | "expect\t\(.key)\t\(.value // "absent")")
)
