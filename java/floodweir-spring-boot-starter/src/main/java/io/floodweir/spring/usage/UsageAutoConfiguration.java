package io.floodweir.spring.usage;

import io.floodweir.Rules;
import io.floodweir.spring.FloodweirAutoConfiguration;
import io.floodweir.spring.reactive.ReactiveIdentityResolver;
import io.floodweir.spring.reactive.ReactiveUsage;
import io.floodweir.spring.servlet.ServletIdentityResolver;
import io.floodweir.spring.servlet.ServletUsage;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Lazy;

/** Lazy rather than conditional, as the rules are, so that controllers start with limits off. */
@AutoConfiguration(after = FloodweirAutoConfiguration.class)
public final class UsageAutoConfiguration {
  UsageAutoConfiguration() {}

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.SERVLET)
  static class Servlet {
    @Bean
    @Lazy
    @ConditionalOnMissingBean
    ServletUsage floodweirServletUsage(
        Rules rules, ObjectProvider<ServletIdentityResolver> resolvers) {
      return new ServletUsage(rules, resolvers.orderedStream().toList());
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.REACTIVE)
  static class Reactive {
    @Bean
    @Lazy
    @ConditionalOnMissingBean
    ReactiveUsage floodweirReactiveUsage(
        Rules rules, ObjectProvider<ReactiveIdentityResolver> resolvers) {
      return new ReactiveUsage(rules, resolvers.orderedStream().toList());
    }
  }
}
