package io.floodweir.spring.gateway;

import java.util.Map;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.cloud.gateway.filter.ratelimit.AbstractRateLimiter;
import reactor.core.publisher.Mono;

/** Joins after Floodweir's, as Gateway's own does when Spring Data Redis is on the class path. */
@AutoConfiguration(after = FloodweirGatewayAutoConfiguration.class)
class SecondLimiter extends AbstractRateLimiter<Object> {
  static final String ROUTE = "elsewhere";

  @ImportAutoConfiguration(SecondLimiter.class)
  static class Importer {}

  SecondLimiter() {
    super(Object.class, "second-limiter", null);
    getConfig().put(ROUTE, new Object());
  }

  @Override
  public Mono<Response> isAllowed(String routeId, String id) {
    return Mono.just(new Response(true, Map.of("X-Second", id)));
  }
}
