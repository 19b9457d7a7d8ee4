package io.floodweir.spring.gateway;

import io.floodweir.Rules;
import io.floodweir.RulesDescription;
import io.floodweir.spring.RulesGuard;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.cloud.gateway.config.GatewayProperties;
import org.springframework.cloud.gateway.filter.FilterDefinition;
import org.springframework.cloud.gateway.route.RouteDefinition;
import org.springframework.cloud.gateway.route.RouteDefinitionRouteLocator;
import org.springframework.cloud.gateway.support.ShortcutConfigurable;
import org.springframework.expression.spel.standard.SpelExpressionParser;

/** Stops a start-up or reload that would turn the routes' fleet-wide limits into local ones. */
final class GatewayCheck implements SmartInitializingSingleton, RulesGuard {
  private final GatewayRateLimiter limiter;
  private final Rules rules;
  private final GatewayProperties properties;
  private final BeanFactory beans;

  GatewayCheck(
      GatewayRateLimiter limiter, Rules rules, GatewayProperties properties, BeanFactory beans) {
    this.limiter = limiter;
    this.rules = rules;
    this.properties = properties;
    this.beans = beans;
  }

  // Gateway builds its routes later, and may only log what goes wrong then.
  @Override
  public void afterSingletonsInstantiated() {
    configure(RouteDefinitionRouteLocator.DEFAULT_FILTERS, properties.getDefaultFilters());
    for (RouteDefinition route : properties.getRoutes()) {
      configure(route.getId(), route.getFilters());
    }
    limiter.getConfig().forEach((route, limit) -> limit.validate(route));
    check(rules.describe());
  }

  private void configure(String route, List<FilterDefinition> filters) {
    for (FilterDefinition filter : filters) {
      Map<String, Object> arguments = new HashMap<>();
      filter
          .getArgs()
          .forEach(
              (name, value) -> {
                if (GatewayRateLimiter.isLimitArgument(name)) {
                  arguments.put(
                      name,
                      ShortcutConfigurable.getValue(new SpelExpressionParser(), beans, value));
                }
              });
      limiter.configure(route, arguments);
    }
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
    if (!gateway.plans().isEmpty() || gateway.settings().containsKey("cost")) {
      throw new IllegalStateException(
          "floodweir.limiters.gateway takes no plans or cost, as each route gives its own figures."
              + " Remove them, and use the route's requested-tokens, or a rule with plans.");
    }
    if (gateway.limits().stream().anyMatch(limit -> limit.startsWith("concurrent"))) {
      throw new IllegalStateException(
          "floodweir.limiters.gateway takes no `concurrent` limit, as each route gives its own"
              + " figures. Use the route's redis-rate-limiter.concurrent, or a rule.");
    }
    if (!gateway.shared() && !"local".equals(gateway.settings().get("scope"))) {
      throw new IllegalStateException(
          "Gateway's redis-rate-limiter holds across all instances, but Floodweir has no Redis."
              + " Set floodweir.redis.url, or floodweir.limiters.gateway.scope=local to let each"
              + " instance count alone.");
    }
  }
}
