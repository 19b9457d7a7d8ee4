package io.floodweir.spring;

import io.floodweir.ManualClock;
import io.floodweir.Rules;
import io.floodweir.spring.config.DynamicProperties;
import io.floodweir.spring.config.EnvironmentRules;
import io.floodweir.spring.config.ForwardHeaders;
import io.floodweir.spring.config.RedisSettings;
import io.floodweir.spring.request.Received;
import java.util.List;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.cloud.context.environment.EnvironmentChangeEvent;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationEventPublisher;
import org.springframework.context.ApplicationListener;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.ImportRuntimeHints;
import org.springframework.context.annotation.Lazy;
import org.springframework.core.env.ConfigurableEnvironment;

/**
 * Makes the {@link Rules} from the {@code floodweir} properties.
 *
 * <p>The beans are lazy rather than conditional: with {@code floodweir.enabled=false} the native
 * library is not loaded, yet code that injects the rules still starts, and they allow everything.
 */
@AutoConfiguration
@ImportRuntimeHints(FloodweirRuntimeHints.class)
public final class FloodweirAutoConfiguration {
  @Bean
  @Lazy
  @ConditionalOnMissingBean
  Rules floodweirRules(
      ConfigurableEnvironment environment,
      ListableBeanFactory beans,
      ObjectProvider<ManualClock> clock) {
    DynamicProperties.registerNow(beans);
    Rules.Builder rules =
        Rules.builder(EnvironmentRules.read(environment, beans, List.of()))
            .application(environment.getProperty("spring.application.name"))
            .ignoreStateFile(beans.containsBean(TestSliceAutoConfiguration.class.getName()))
            .trustPrivateProxies(ForwardHeaders.areHandled(environment));
    clock.ifAvailable(rules::clock);
    new RedisSettings(environment, beans).credentials().ifPresent(rules::credentials);
    return rules.build();
  }

  @Bean
  @ConditionalOnFloodweir
  SmartInitializingSingleton floodweirStartupCheck(ObjectProvider<Rules> rules) {
    return rules::getObject;
  }

  @Bean
  @ConditionalOnFloodweir
  RulesLifecycle floodweirRulesLifecycle(Rules rules) {
    return new RulesLifecycle(rules);
  }

  @Bean
  @ConditionalOnFloodweir
  SmartInitializingSingleton floodweirServerPreparation(ApplicationContext context) {
    return () -> Received.prepare(context);
  }

  @Bean
  @Lazy
  RulesReloader floodweirRulesReloader(
      Rules rules,
      ConfigurableEnvironment environment,
      ListableBeanFactory beans,
      ObjectProvider<RulesGuard> guards,
      ApplicationEventPublisher events) {
    return new RulesReloader(rules, environment, beans, guards, events);
  }

  @Bean
  RequestLoad floodweirRequestLoad() {
    return new RequestLoad();
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnFloodweir
  @ConditionalOnClass(EnvironmentChangeEvent.class)
  static class CloudRefresh {
    @Bean
    ApplicationListener<EnvironmentChangeEvent> floodweirRefreshListener(RulesReloader reloader) {
      // Not a lambda, whose event type Spring cannot always see.
      return new ApplicationListener<EnvironmentChangeEvent>() {
        @Override
        public void onApplicationEvent(EnvironmentChangeEvent event) {
          reloader.reloadOrLog();
        }
      };
    }
  }
}
