server: {port: 8080}
---
floodweir:
  trusted-proxies: [10.0.0.0/8, unix]
  exempt: 2001:db8::/32
  unless: [ip=10.1.0.0/16, role=ops]
  client-ip-header: Forwarded
  ipv6-prefix: 56
  preflight-limit: 5/s
  max-memory: 1MB
  headers: [x-ratelimit, ietf]
  retry-jitter: 2s
  redis: {url: "redis://localhost:6379", timeout: 20ms}
  rules:
    all: {key: global, limit: &two 2/s, adaptive: {cpu: 0.8, floor: 0.1}, mode: soft}
    login:
      match: POST /login
      key: param:name+ip
      unless: [cookie:a=b*, host=shop.example, param:name=007]
      limit: sliding-log 1/m
      ban: {after: 1/m, for: [1m, 24h]}
      count-status: [401, 5xx]
      on-failure: closed
    api:
      match: ["/api/{id}/**", GET /*]
      key: [path:id+user, header:x-a, endpoint]
      on-missing: skip
      limit: [leaky-bucket 2/s queue 1, sliding-counter 9/h]
      plans: {pro: *two, top: unlimited}
      cost: attr:tokens
      max-wait: 1s
      max-keys: 10
      on-full: refuse
  limiters:
    sms: {limit: 3/h}
