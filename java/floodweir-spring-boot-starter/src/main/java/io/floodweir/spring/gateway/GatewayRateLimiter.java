package io.floodweir.spring.gateway;

import io.floodweir.Rules;
import io.floodweir.Ticket;
import io.floodweir.Verdict;
import io.floodweir.spring.annotation.RateLimitedException;
import io.floodweir.spring.request.LimitedRequest;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.catalina.connector.Response;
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
 * route is charged to the limiter named {@code gateway}, with the route's figures as its custom
 * limit and {@code ROUTE:KEY} as the key. A second filter on the route has {@code ROUTE%F2:KEY}.
 */
public final class GatewayRateLimiter extends AbstractRateLimiter<RouteLimit> {
  static final String LIMITER = "gateway";
  static final String ARGUMENTS = "redis-rate-limiter";

  private final Map<String, RouteLimit> routes = new ConcurrentHashMap<>();

  /** Gateway announces a filter's arguments just before it makes the filter, on the same thread. */
  private final ThreadLocal<Announced> announced = new ThreadLocal<>();

  private final Rules rules;
  private final ConfigurationService configuration;
  private final RouteHeaders headers;
  private final ObjectProvider<RateLimiter<?>> limiters;

  private record Announced(String route, RouteLimit limit) {}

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
    announced.set(
        new Announced(event.getRouteId(), configure(event.getRouteId(), event.getArgs())));
  }

  /** The limit of the filter that is being made, or null if it has none of its own. */
  RouteLimit takeLimitOfFilter(String route) {
    Announced last = announced.get();
    announced.remove();
    if (last != null && last.route().equals(route)) {
      return last.limit();
    }
    // The Java DSL announces nothing, and has just stored the limit under the route.
    return route == null ? null : routes.get(route);
  }

  /** A limiter for one of several filters on a route. {@code index} counts from 0. */
  RateLimiter<RouteLimit> forFilter(RouteLimit limit, int index) {
    return new AbstractRateLimiter<>(RouteLimit.class, ARGUMENTS, null) {
      @Override
      public Mono<Response> isAllowed(String routeId, String id) {
        return charge(limit, routeId, index == 0 ? "" : "%F" + (index + 1), id);
      }
    };
  }

  /**
   * Takes a filter's arguments, and returns them if they are a limit. Bad ones leave the route's
   * old limit.
   */
  RouteLimit configure(String route, Map<String, Object> arguments) {
    if (arguments.keySet().stream().noneMatch(GatewayRateLimiter::isLimitArgument)) {
      return null;
    }
    RouteLimit limit = newConfig();
    configuration.with(limit).name(ARGUMENTS).normalizedProperties(arguments).bind();
    limit.validate(route);
    if (routes.isEmpty()) {
      GatewayCheck.requireScope(rules.describe());
    }
    routes.put(route, limit);
    return limit;
  }

  static boolean isLimitArgument(String name) {
    return name.startsWith(ARGUMENTS + ".");
  }

  @Override
  public Mono<Response> isAllowed(String routeId, String id) {
    RouteLimit own = routes.get(routeId);
    if (own != null) {
      return charge(own, routeId, "", id);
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
    return charge(fallback, routeId, "", id);
  }

  private Mono<Response> charge(RouteLimit limit, String routeId, String filter, String id) {
    // Escaped, so that no client can spell its way into another route's count.
    String key = routeId.replace("%", "%25").replace(":", "%3A") + filter + ':' + id;
    return Mono.deferContextual(
        context -> {
          LimitedRequest request = context.getOrDefault(LimitedRequest.ATTRIBUTE, null);
          if (request == null && limit.getConcurrent() != null) {
            throw new IllegalStateException(
                "The route '%s' has %s.concurrent, which needs the starter's own floodweirWebFilter."
                    .formatted(routeId, ARGUMENTS));
          }
          Ticket ticket = rules.acquire(LIMITER, limit.callFor(key));
          Mono<Response> response = verdictOf(ticket).map(verdict -> respond(limit, verdict));
          if (request == null) {
            return response.doFinally(signal -> ticket.close());
          }
          // Before the verdict, as the client may leave just as a permit comes.
          if (ticket.isOpen()) {
            request.endWithResponse(ticket);
          }
          return response;
        });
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
