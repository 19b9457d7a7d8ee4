# Prometheus alert rules for any service that embeds Floodweir. List this file under `rule_files`.
groups:
  - name: floodweir
    rules:
      - alert: RateLimitRefusingManyRequests
        # The floor of one refusal a second keeps a quiet service from paging for a single client.
        expr: |
          sum by (job) (rate(rate_limit_requests_total{outcome="blocked"}[5m]))
            / sum by (job) (rate(rate_limit_requests_total[5m])) > 0.05
          and sum by (job) (rate(rate_limit_requests_total{outcome="blocked"}[5m])) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }} refuses {{ $value | humanizePercentage }} of its requests'
          description: Look at the top refused identities. A few mean abuse, and many mean a limit that is too low.

      - alert: RateLimitPolicyRefusingMostCalls
        # Also covers named limiters and gateway routes, which the count of whole requests leaves out.
        expr: |
          sum by (job, policy) (rate(rate_limit_blocked_total[5m]))
            / (sum by (job, policy) (rate(rate_limit_blocked_total[5m]))
              + sum by (job, policy) (rate(rate_limit_allowed_total[5m]))) > 0.5
          and sum by (job, policy) (rate(rate_limit_blocked_total[5m])) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.policy }} in {{ $labels.job }} refuses {{ $value | humanizePercentage }} of its calls'
          description: If all callers share one key, check the rule's key and trusted-proxies.

      - alert: RateLimitRedisDegraded
        # The second half catches a Redis that fails often without staying down.
        expr: |
          min by (job, instance) (rate_limit_redis_up) == 0
          or sum by (job, instance) (rate(rate_limit_redis_degraded_total[1m])) > 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} of {{ $labels.job }} decides without Redis'
          description: Each rule follows its on-failure setting. Rules that fail closed answer 503.

      - alert: RateLimitKeysDropped
        expr: sum by (job, policy) (rate(rate_limit_evicted_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.policy }} in {{ $labels.job }} is full and drops keys'
          description: Unless this is a flood of one-off keys, raise the rule's max-keys, or max-memory.

      - alert: RateLimitStateFileNotSaved
        expr: sum by (job, instance) (increase(rate_limit_state_file_errors_total[15m])) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} of {{ $labels.job }} failed to save its state file'
          description: A restart would forget what was used since the last good save. The log has the error.
