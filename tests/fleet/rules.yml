floodweir:
  redis:
    url: redis://localhost
    application: rules
    timeout: 10s
    startup-wait: 30s
  refusal-log: "off"
  limiters:
    local:
      limit: 1/d burst 600
    open:
      limit: [sliding-log 600/366d, fixed-window 700/366d]
      on-failure: open
    closed:
      limit: sliding-counter 600/366d
      on-failure: closed
