package io.floodweir.spring.ops;

import io.floodweir.RedisHealth;
import io.floodweir.Rules;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;

/** How the shared tier is doing, for the health indicator and the endpoint. */
record RedisStatus(boolean degraded, Map<String, Object> details) {
  static RedisStatus of(Rules rules, EventLog log) {
    Optional<RedisHealth> redis = rules.redis();
    if (redis.isEmpty()) {
      return new RedisStatus(false, Map.of("redis", "not used"));
    }
    boolean degraded = !redis.get().up();
    Map<String, Object> details = new LinkedHashMap<>();
    details.put("redis", degraded ? "down" : "up");
    details.put("nodes", redis.get().nodes());
    details.put("degradedDecisions", redis.get().degraded());
    log.outage()
        .filter(outage -> degraded)
        .ifPresent(
            outage -> {
              details.put("since", outage.since().toString());
              details.put("error", outage.error());
            });
    return new RedisStatus(degraded, details);
  }
}
