package io.floodweir.spring.gateway;

import java.util.Map;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.cloud.gateway.filter.ratelimit.AbstractRateLimiter;
import org.springframework.cloud.gateway.filter.ratelimit.RateLimiter;
import org.springframework.context.annotation.Bean;
import reactor.core.publisher.Mono;

/**
 * Lets everything through when {@code floodweir.enabled} is false. With no limiter at all, Gateway
 * would refuse each route that has a {@code RequestRateLimiter}.
 */
@AutoConfiguration(
    afterName = "org.springframework.cloud.gateway.config.GatewayRedisAutoConfiguration",
    beforeName = "org.springframework.cloud.gateway.config.GatewayAutoConfiguration")
@ConditionalOnClass(RateLimiter.class)
@ConditionalOnMissingBean(RateLimiter.class)
@ConditionalOnProperty(name = "floodweir.enabled", havingValue = "false")
public final class UnlimitedGatewayAutoConfiguration {
  UnlimitedGatewayAutoConfiguration() {}

  @Bean
  AbstractRateLimiter<RouteLimit> floodweirRateLimiter() {
    return new AbstractRateLimiter<>(RouteLimit.class, GatewayRateLimiter.ARGUMENTS, null) {
      @Override
      public Mono<Response> isAllowed(String routeId, String id) {
        return Mono.just(new Response(true, Map.of()));
      }
    };
  }
}
