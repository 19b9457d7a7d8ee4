floodweir:
  state-file: floodweir.state
  headers: [x-ratelimit, ietf]
  rules:
    api:
      key: user
      limit: [5/s, 2/month in Asia/Seoul, concurrent 2]
      plans: {pro: [calendar 3/day, concurrent 1]}
      anchor: attr:billing
      warn-at: [50%, 100%]
      max-wait: 5s
