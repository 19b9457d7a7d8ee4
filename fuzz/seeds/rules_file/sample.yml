floodweir:
  exclude: /static/**
  rules:
    login:
      match: POST /login
      key: ip
      limit: sliding-log 5/m
    api:
      match: /api/**
      limit: 60/m burst 10
      plans: {pro: 600/m burst 100}
      costs:
        - {match: POST /api/pay, cost: 5}
