floodweir:
  exclude: /metrics
  rules:
    each-address:                 # runs first, and so shields the look-up of API keys
      key: ip
      limit: 100/s
    requests:
      match: /v1/**
      key: tenant
      limit: sliding-log 5/m
      plans: {pro: 600/m}
    tokens:
      match: POST /v1/complete
      key: tenant
      limit: 1000/h
      plans: {pro: 1000000/h}
      cost: attr:tokens           # an estimate, which the handler corrects
