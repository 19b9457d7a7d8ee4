spring:
  application:
    name: shop

server:
  address: 127.0.0.1 # the passwords of this example are public
  servlet.session.cookie.same-site: strict

management:
  endpoints.web.exposure.include: [health, prometheus, floodweir]

shop:
  data: . # the folder for what outlives a restart

# The limits are low, so that a few requests reach them.
floodweir:
  state-file: ${shop.data}/shop.state
  exclude: [/actuator/health, /actuator/prometheus]
  rules:
    each-address:
      key: ip
      limit: 200/s
    login:
      match: POST /login
      key: ip
      limit: sliding-log 9/15m
      ban: {after: 2/10m, for: [1h, 24h]}
    failed-logins:
      match: POST /login
      key: param:username+ip # the account alone would let anyone lock its owner out
      limit: 3/15m
      count-status: 401
    api:
      exclude: POST /login # and all else is covered, as any path can test a Basic password
      key: [user, ip]
      limit: 25/h
      plans: {anonymous: 3/h, pro: 150/h, enterprise: unlimited}
      costs:
        - {match: POST /api/payment/confirm, cost: 20}
    forecasts:
      match: GET /api/forecast
      key: user
      on-missing: skip
      limit: 2/month
      plans: {pro: 10/month}
      anchor: attr:billing-date
      warn-at: 100%
