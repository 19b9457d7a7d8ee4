floodweir:
  exclude: /metrics
  # Workers share their limits only through Redis:
  # redis: {url: "redis://localhost:6379"}
  rules:
    everyone:
      key: global
      limit: 10000/s
      adaptive: {cpu: 0.8}
    api:
      match: /api/**
      key: [api-key, ip]
      limit: 5/h
      plans: {pro: 100/h}
    failed-logins:
      match: POST /login
      key: param:username+ip
      limit: 3/h
      count-status: 401
    reports:
      match: /reports/**
      key: ip
      limit: leaky-bucket 5/s queue 10
    exports:
      match: /export
      key: ip
      limit: concurrent 2
      max-wait: 5s
