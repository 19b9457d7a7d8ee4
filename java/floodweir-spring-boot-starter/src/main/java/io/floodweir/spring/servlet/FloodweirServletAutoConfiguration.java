package io.floodweir.spring.servlet;

import io.floodweir.Rules;
import io.floodweir.spring.ConditionalOnFloodweir;
import io.floodweir.spring.FloodweirAutoConfiguration;
import io.floodweir.spring.RequestLoad;
import io.floodweir.spring.identity.Passwords;
import io.floodweir.spring.identity.Principals;
import io.floodweir.spring.identity.Steps;
import io.floodweir.spring.request.RouteGuard;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.web.servlet.FilterRegistrationBean;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.core.Ordered;
import org.springframework.core.annotation.Order;
import org.springframework.core.env.Environment;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.filter.CorsFilter;
import org.springframework.web.filter.HiddenHttpMethodFilter;
import org.springframework.web.servlet.HandlerMapping;

/** Puts the rules in front of a servlet application. */
@AutoConfiguration(
    after = FloodweirAutoConfiguration.class,
    afterName = {
      "org.springframework.boot.autoconfigure.security.servlet.SecurityAutoConfiguration",
      "org.springframework.boot.security.autoconfigure.web.servlet.ServletWebSecurityAutoConfiguration"
    })
@ConditionalOnFloodweir
@ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.SERVLET)
@Import(IdentityFilterConfiguration.class)
public final class FloodweirServletAutoConfiguration {
  @Bean
  @ConditionalOnMissingBean(name = "floodweirFilter")
  FilterRegistrationBean<Filter> floodweirFilter(
      Rules rules,
      ServletRefusals refusals,
      RequestLoad load,
      ObjectProvider<ServletIdentityResolver> resolvers,
      ObjectProvider<Logins> logins,
      ObjectProvider<Routes> routes,
      ObjectProvider<FilterRegistrationBean<?>> registrations,
      ListableBeanFactory beans,
      Environment environment) {
    boolean twoSteps = beans.containsBean("floodweirIdentityFilter");
    Logins security = logins.getIfAvailable(() -> Logins.NONE);
    Steps.refuseIdleSettings(environment, twoSteps, security != Logins.NONE);
    // Lazy, as this filter's own registration is among them.
    Supplier<Boolean> readsMethodField =
        SingletonSupplier.of(
            () ->
                beans.getBeanNamesForType(HiddenHttpMethodFilter.class).length > 0
                    || registrations.stream()
                        .anyMatch(other -> other.getFilter() instanceof HiddenHttpMethodFilter));
    FilterRegistrationBean<Filter> registration =
        new FilterRegistrationBean<>(
            new RateLimitFilter(
                rules,
                new ServletRequests(
                    rules,
                    new Passwords(environment),
                    routes.getIfAvailable(() -> request -> null),
                    readsMethodField),
                new SecondStep.Setup(
                    new Gate(refusals, load), resolvers.orderedStream().toList(), security),
                twoSteps));
    registration.setName("floodweirFilter");
    registration.setDispatcherTypes(DispatcherType.REQUEST);
    int order = environment.getProperty("spring.security.filter.order", Integer.class, -100);
    registration.setOrder(Math.max(order, Ordered.HIGHEST_PRECEDENCE + 1) - 1);
    return registration;
  }

  @Bean
  AfterFilters floodweirRequestListener() {
    return new AfterFilters();
  }

  @Bean
  RouteGuard floodweirRouteGuard(
      Rules rules, ObjectProvider<Routes> routes, ListableBeanFactory beans) {
    return new RouteGuard(
        rules::describe,
        () ->
            routes.getIfAvailable() == null
                ? "only Spring MVC and WebFlux have one"
                : RouteGuard.gateway(
                    beans,
                    "org.springframework.cloud.gateway.server.mvc.config.GatewayMvcProperties"));
  }

  @Bean
  ServletRefusals floodweirServletRefusals(
      ObjectProvider<ServletRefusalHandler> handler, List<CorsPolicy> corsPolicies) {
    return new ServletRefusals(
        handler.getIfAvailable(() -> ServletRefusalHandler.PROBLEM_DETAILS), corsPolicies);
  }

  @Bean
  @Order(0)
  CorsPolicy floodweirFilterCorsPolicy(
      ObjectProvider<CorsFilter> beans, ObjectProvider<FilterRegistrationBean<?>> registrations) {
    Supplier<List<Filter>> filters =
        SingletonSupplier.of(
            () ->
                Stream.<Filter>concat(
                        beans.orderedStream(),
                        registrations
                            .orderedStream()
                            .filter(FilterRegistrationBean::isEnabled)
                            .map(FilterRegistrationBean::getFilter))
                    .toList());
    return (request, response) -> CorsPolicy.runFilters(filters.get(), request, response);
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(HandlerMapping.class)
  static class Mvc {
    @Bean
    Routes floodweirMvcRoutes(ObjectProvider<HandlerMapping> mappings) {
      return new MvcRoutes(SingletonSupplier.of(() -> mappings.orderedStream().toList()));
    }

    @Bean
    CorsPolicy floodweirMvcCorsPolicy(ObjectProvider<HandlerMapping> mappings) {
      return new MvcCorsPolicy(SingletonSupplier.of(() -> mappings.orderedStream().toList()));
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(SecurityFilterChain.class)
  @ConditionalOnBean(name = "springSecurityFilterChain")
  static class Security {
    @Bean
    ServletSecurity floodweirServletSecurity(
        ObjectProvider<SecurityFilterChain> chains, Environment environment, Rules rules) {
      Steps.requireTwo(environment);
      return new ServletSecurity(chains, new Principals(environment, rules));
    }
  }
}
