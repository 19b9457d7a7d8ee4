package io.floodweir.spring.gateway;

import io.floodweir.Rules;
import io.floodweir.Ticket;
import io.floodweir.Verdict;
import io.floodweir.spring.annotation.RateLimitedException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.cloud.gateway.event.FilterArgsEvent;
import org.springframework.cloud.gateway.filter.ratelimit.AbstractRateLimiter;
import org.springframework.cloud.gateway.filter.ratelimit.RateLimiter;
import org.springframework.cloud.gateway.route.RouteDefinitionRouteLocator;
import org.springframework.cloud.gateway.support.ConfigurationService;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/**
 * Takes the place of Gateway's {@code RedisRateLimiter}, and reads the same route arguments. Every
 * route is charged to the limiter named {@code gateway}, with the route's figures as its own limit
 * and {@code ROUTE:KEY} as the key.
 */
public final class GatewayRateLimiter extends AbstractRateLimiter<RouteLimit> {
  static final String LIMITER = "gateway";
  static final String ARGUMENTS = "redis-rate-limiter";

  private final Map<String, RouteLimit> routes = new ConcurrentHashMap<>();
  private final Rules rules;
  private final ConfigurationService configuration;
  private final RouteHeaders headers;
  private final ObjectProvider<RateLimiter<?>> limiters;

  GatewayRateLimiter(
      Rules rules,
      ConfigurationService configuration,
      RouteHeaders headers,
      ObjectProvider<RateLimiter<?>> limiters) {
    super(RouteLimit.class, ARGUMENTS, configuration);
    this.rules = rules;
    this.configuration = configuration;
    this.headers = headers;
    this.limiters = limiters;
  }

  // Gateway's own map is not safe to read while routes refresh.
  @Override
  public Map<String, RouteLimit> getConfig() {
    return routes;
  }

  @Override
  public void onApplicationEvent(FilterArgsEvent event) {
    configure(event.getRouteId(), event.getArgs());
  }

  /** Takes a filter's arguments, if they are a limit. Bad ones leave the route's old limit. */
  void configure(String route, Map<String, Object> arguments) {
    if (arguments.keySet().stream().anyMatch(GatewayRateLimiter::isLimitArgument)) {
      RouteLimit limit = newConfig();
      configuration.with(limit).name(ARGUMENTS).normalizedProperties(arguments).bind();
      limit.validate(route);
      if (routes.isEmpty()) {
        GatewayCheck.requireScope(rules.describe());
      }
      routes.put(route, limit);
    }
  }

  static boolean isLimitArgument(String name) {
    return name.startsWith(ARGUMENTS + ".");
  }

  @Override
  public Mono<Response> isAllowed(String routeId, String id) {
    RouteLimit own = routes.get(routeId);
    if (own != null) {
      return charge(own, routeId, id);
    }
    // Being the default must not break a route that was set up for another limiter.
    for (RateLimiter<?> other : limiters) {
      if (other.getConfig().containsKey(routeId)) {
        return other.isAllowed(routeId, id);
      }
    }
    RouteLimit fallback = routes.get(RouteDefinitionRouteLocator.DEFAULT_FILTERS);
    if (fallback == null) {
      throw new IllegalStateException(
          "The route '%s' has a RequestRateLimiter with no %s.replenish-rate."
              .formatted(routeId, ARGUMENTS));
    }
    return charge(fallback, routeId, id);
  }

  private Mono<Response> charge(RouteLimit limit, String routeId, String id) {
    // Escaped, so that no client can spell its way into another route's count.
    String key = routeId.replace("%", "%25").replace(":", "%3A") + ':' + id;
    return Mono.defer(() -> verdictOf(rules.acquire(LIMITER, limit.callFor(key))))
        .map(verdict -> respond(limit, verdict));
  }

  private static Mono<Verdict> verdictOf(Ticket ticket) {
    return ticket.isDone()
        ? Mono.just(ticket.verdict())
        : Mono.fromFuture(ticket.future()).publishOn(Schedulers.parallel());
  }

  private Response respond(RouteLimit limit, Verdict verdict) {
    // Gateway's filter has one status for all refusals, and failing closed is a 503.
    if (!verdict.isAllowed() && verdict.status() != 429) {
      throw new RateLimitedException(verdict);
    }
    return new Response(verdict.isAllowed(), headers.of(limit, verdict));
  }
}
