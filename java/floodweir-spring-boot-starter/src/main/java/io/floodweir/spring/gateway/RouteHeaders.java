package io.floodweir.spring.gateway;

import io.floodweir.Verdict;
import java.util.HashMap;
import java.util.Map;
import org.springframework.boot.context.properties.bind.DefaultValue;

/** Gateway's rate limit headers, under the names that its own settings give them. */
record RouteHeaders(
    @DefaultValue("true") boolean includeHeaders,
    @DefaultValue("X-RateLimit-Remaining") String remainingHeader,
    @DefaultValue("X-RateLimit-Replenish-Rate") String replenishRateHeader,
    @DefaultValue("X-RateLimit-Burst-Capacity") String burstCapacityHeader,
    @DefaultValue("X-RateLimit-Requested-Tokens") String requestedTokensHeader) {

  Map<String, String> of(RouteLimit limit, Verdict verdict) {
    Map<String, String> headers = new HashMap<>();
    if (includeHeaders) {
      // Gateway says -1 when it does not know.
      long remaining =
          verdict.hasQuota() ? Math.min(verdict.remaining(), limit.getBurstCapacity()) : -1;
      headers.put(remainingHeader, Long.toString(remaining));
      headers.put(replenishRateHeader, Long.toString(limit.getReplenishRate()));
      headers.put(burstCapacityHeader, Long.toString(limit.getBurstCapacity()));
      headers.put(requestedTokensHeader, Long.toString(limit.getRequestedTokens()));
    }
    verdict.retryAfterSeconds().ifPresent(s -> headers.put("Retry-After", Long.toString(s)));
    verdict.warning().ifPresent(rule -> headers.put("X-RateLimit-Warning", rule));
    return headers;
  }
}
