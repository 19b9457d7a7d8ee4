package io.floodweir.spring.reactive;

import io.floodweir.Rules;
import io.floodweir.spring.ConditionalOnFloodweir;
import io.floodweir.spring.FloodweirAutoConfiguration;
import io.floodweir.spring.RequestLoad;
import io.floodweir.spring.identity.Passwords;
import io.floodweir.spring.identity.Principals;
import io.floodweir.spring.identity.Steps;
import io.floodweir.spring.request.NettyCustomization;
import io.floodweir.spring.request.ProxyProtocolPeer;
import io.floodweir.spring.request.RouteGuard;
import java.util.List;
import java.util.function.Supplier;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.annotation.Order;
import org.springframework.core.env.Environment;
import org.springframework.http.codec.FormHttpMessageReader;
import org.springframework.http.codec.ServerCodecConfigurer;
import org.springframework.security.web.server.SecurityWebFilterChain;
import org.springframework.security.web.server.WebFilterChainProxy;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.cors.reactive.CorsWebFilter;
import org.springframework.web.reactive.HandlerMapping;
import org.springframework.web.server.WebFilter;
import reactor.core.publisher.Flux;

/** Puts the rules in front of a WebFlux application. */
@AutoConfiguration(
    after = FloodweirAutoConfiguration.class,
    afterName = {
      "org.springframework.boot.autoconfigure.security.reactive.ReactiveSecurityAutoConfiguration",
      "org.springframework.boot.security.autoconfigure.web.reactive.ReactiveWebSecurityAutoConfiguration"
    })
@ConditionalOnFloodweir
@ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.REACTIVE)
public final class FloodweirReactiveAutoConfiguration {
  @Bean
  @ConditionalOnMissingBean(name = "floodweirWebFilter")
  WebFilter floodweirWebFilter(
      Rules rules,
      ReactiveRefusals refusals,
      RequestLoad load,
      ObjectProvider<ReactiveIdentityResolver> resolvers,
      ObjectProvider<Logins> logins,
      ObjectProvider<HandlerMapping> mappings,
      ObjectProvider<ServerCodecConfigurer> codecs,
      ListableBeanFactory beans,
      Environment environment) {
    FormHttpMessageReader formReader =
        codecs.stream()
            .flatMap(configurer -> configurer.getReaders().stream())
            .filter(FormHttpMessageReader.class::isInstance)
            .map(FormHttpMessageReader.class::cast)
            .findFirst()
            .orElseGet(FormHttpMessageReader::new);
    boolean twoSteps = beans.containsBean("floodweirIdentityWebFilter");
    Logins security = logins.getIfAvailable(() -> Logins.NONE);
    Steps.refuseIdleSettings(environment, twoSteps, security != Logins.NONE);
    return new RateLimitWebFilter(
        rules,
        new Passwords(environment),
        new ReactiveRoutes(SingletonSupplier.of(() -> mappings.orderedStream().toList())),
        new SecondStep.Setup(
            new Gate(refusals, load), resolvers.orderedStream().toList(), security),
        twoSteps,
        formReader);
  }

  @Bean
  @ConditionalOnBean(ReactiveIdentityResolver.class)
  @ConditionalOnProperty(name = Steps.IDENTIFY_FIRST, havingValue = "false", matchIfMissing = true)
  WebFilter floodweirIdentityWebFilter() {
    return new IdentityWebFilter();
  }

  @Bean
  ExchangeEnd floodweirExchangeEnd(Rules rules) {
    return new ExchangeEnd(new EndWatching(rules));
  }

  @Bean
  RouteGuard floodweirRouteGuard(Rules rules, ListableBeanFactory beans) {
    return new RouteGuard(
        rules::describe,
        () ->
            RouteGuard.gateway(
                beans, "org.springframework.cloud.gateway.handler.RoutePredicateHandlerMapping"));
  }

  @Bean
  ReactiveRefusals floodweirReactiveRefusals(
      ObjectProvider<ReactiveRefusalHandler> handler, List<CorsPolicy> corsPolicies) {
    return new ReactiveRefusals(
        handler.getIfAvailable(() -> ReactiveRefusalHandler.PROBLEM_DETAILS), corsPolicies);
  }

  @Bean
  @Order(0)
  CorsPolicy floodweirFilterCorsPolicy(ObjectProvider<CorsWebFilter> beans) {
    Supplier<List<CorsWebFilter>> filters =
        SingletonSupplier.of(() -> beans.orderedStream().toList());
    return exchange -> CorsPolicy.runFilters(Flux.fromIterable(filters.get()), exchange);
  }

  /** Looking up a request's handler is what applies its CORS configuration. */
  @Bean
  CorsPolicy floodweirMappingCorsPolicy(ObjectProvider<HandlerMapping> beans) {
    Supplier<List<HandlerMapping>> mappings =
        SingletonSupplier.of(() -> beans.orderedStream().toList());
    return exchange ->
        Flux.fromIterable(mappings.get())
            .concatMap(mapping -> mapping.getHandler(exchange))
            .next()
            .then();
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(name = "reactor.netty.http.server.HttpServer")
  static class Netty {
    @Bean
    static NettyCustomization floodweirProxyProtocolPeer() {
      return new NettyCustomization(ProxyProtocolPeer::install);
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(WebFilterChainProxy.class)
  @ConditionalOnBean(type = "org.springframework.security.web.server.WebFilterChainProxy")
  static class Security {
    @Bean
    ReactiveSecurity floodweirReactiveSecurity(
        ObjectProvider<SecurityWebFilterChain> chains, Environment environment, Rules rules) {
      Steps.requireTwo(environment);
      return new ReactiveSecurity(chains, new Principals(environment, rules));
    }
  }
}
