package io.floodweir.spring.gateway;

import io.floodweir.Rules;
import io.floodweir.RulesDescription;
import io.floodweir.spring.RulesGuard;
import java.util.HashMap;
import java.util.List;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.cloud.gateway.config.GatewayProperties;
import org.springframework.cloud.gateway.filter.FilterDefinition;
import org.springframework.cloud.gateway.route.RouteDefinition;

/** Stops a start-up or reload that would turn the routes' fleet-wide limits into local ones. */
final class GatewayCheck implements SmartInitializingSingleton, RulesGuard {
  private final GatewayRateLimiter limiter;
  private final Rules rules;
  private final GatewayProperties properties;

  GatewayCheck(GatewayRateLimiter limiter, Rules rules, GatewayProperties properties) {
    this.limiter = limiter;
    this.rules = rules;
    this.properties = properties;
  }

  // Gateway builds its routes later, and may only log what goes wrong then.
  @Override
  public void afterSingletonsInstantiated() {
    for (RouteDefinition route : properties.getRoutes()) {
      configure(route.getId(), properties.getDefaultFilters());
      configure(route.getId(), route.getFilters());
    }
    limiter.getConfig().forEach((route, limit) -> limit.validate(route));
    check(rules.describe());
  }

  private void configure(String route, List<FilterDefinition> filters) {
    filters.forEach(filter -> limiter.configure(route, new HashMap<>(filter.getArgs())));
  }

  @Override
  public void check(RulesDescription description) {
    if (!limiter.getConfig().isEmpty()) {
      requireScope(description);
    }
  }

  static void requireScope(RulesDescription description) {
    RulesDescription.Rule gateway =
        description.limiters().stream()
            .filter(rule -> rule.name().equals(GatewayRateLimiter.LIMITER))
            .findFirst()
            .orElseThrow();
    if (!gateway.shared() && !"local".equals(gateway.settings().get("scope"))) {
      throw new IllegalStateException(
          "Gateway's redis-rate-limiter holds across all instances, but Floodweir has no Redis."
              + " Set floodweir.redis.url, or floodweir.limiters.gateway.scope=local to let each"
              + " instance count alone.");
    }
  }
}
