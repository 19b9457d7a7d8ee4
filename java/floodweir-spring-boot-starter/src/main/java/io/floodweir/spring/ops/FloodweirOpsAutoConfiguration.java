package io.floodweir.spring.ops;

import io.floodweir.Rules;
import io.floodweir.spring.ConditionalOnFloodweir;
import io.floodweir.spring.FloodweirAutoConfiguration;
import io.floodweir.spring.RequestLoad;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.actuate.autoconfigure.endpoint.condition.ConditionalOnAvailableEndpoint;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Condition;
import org.springframework.context.annotation.ConditionContext;
import org.springframework.context.annotation.Conditional;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.env.Environment;
import org.springframework.core.type.AnnotatedTypeMetadata;
import org.springframework.util.function.SingletonSupplier;

/** Logs and adaptive signals always; meters, health and the endpoint if their libraries are in. */
@AutoConfiguration(after = FloodweirAutoConfiguration.class)
@ConditionalOnFloodweir
public final class FloodweirOpsAutoConfiguration {
  FloodweirOpsAutoConfiguration() {}

  @Bean
  EventLog floodweirEventLog(Rules rules, ApplicationContext context) {
    return new EventLog(rules, new QuotaWarnings(context));
  }

  @Bean
  Monitor floodweirMonitor(
      Rules rules,
      EventLog log,
      RequestLoad load,
      ObjectProvider<QueueLength> ownQueue,
      ApplicationContext context) {
    SingletonSupplier<QueueLength> queue =
        SingletonSupplier.of(() -> ownQueue.getIfAvailable(() -> ServerQueue.of(context)));
    return new Monitor(log, new LoadSignals(rules, queue, load::inFlight));
  }

  @Bean
  @Conditional(HealthIsOn.class)
  @ConditionalOnMissingBean(name = "floodweirHealthIndicator")
  FloodweirHealth floodweirHealthIndicator(
      ObjectProvider<Rules> rules, ObjectProvider<EventLog> log) {
    // Spring makes a factory bean just to learn its type, which may be while it makes the rules.
    return new FloodweirHealth(rules::getObject, log::getObject);
  }

  /** Boot's ConditionalOnEnabledHealthIndicator, which moved between 3.5 and 4. */
  static final class HealthIsOn implements Condition {
    @Override
    public boolean matches(ConditionContext context, AnnotatedTypeMetadata metadata) {
      Environment settings = context.getEnvironment();
      boolean all = settings.getProperty("management.health.defaults.enabled", Boolean.class, true);
      return settings.getProperty("management.health.floodweir.enabled", Boolean.class, all)
          && FloodweirHealth.indicatorType().isPresent();
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(name = "io.micrometer.core.instrument.MeterRegistry")
  static class Meters {
    @Bean
    FloodweirMeters floodweirMeters(Rules rules) {
      return new FloodweirMeters(rules);
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(ConditionalOnAvailableEndpoint.class)
  static class Endpoints {
    @Bean
    @ConditionalOnAvailableEndpoint
    FloodweirEndpoint floodweirEndpoint(Rules rules, EventLog log, Environment settings) {
      return settings.getProperty("floodweir.spring.ops.allow-reset", Boolean.class, false)
          ? new FloodweirEndpoint.WithReset(rules, log)
          : new FloodweirEndpoint(rules, log);
    }
  }
}
