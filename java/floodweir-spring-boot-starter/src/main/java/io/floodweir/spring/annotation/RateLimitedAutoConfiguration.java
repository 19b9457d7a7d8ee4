package io.floodweir.spring.annotation;

import io.floodweir.spring.ConditionalOnFloodweir;
import io.floodweir.spring.FloodweirAutoConfiguration;
import org.springframework.aop.Advisor;
import org.springframework.aop.config.AopConfigUtils;
import org.springframework.aop.support.DefaultPointcutAdvisor;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.support.BeanDefinitionRegistry;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.context.annotation.ImportBeanDefinitionRegistrar;
import org.springframework.context.annotation.Role;
import org.springframework.core.Ordered;
import org.springframework.core.env.Environment;
import org.springframework.core.type.AnnotationMetadata;

/** Applies {@link RateLimited}, with Spring's own proxies and no need for AspectJ. */
@AutoConfiguration(after = FloodweirAutoConfiguration.class)
@ConditionalOnFloodweir
@Import({
  RateLimitedAutoConfiguration.Proxies.class,
  RefusalResponses.Servlet.class,
  RefusalResponses.Reactive.class
})
public final class RateLimitedAutoConfiguration {
  // Outside Resilience4j and transactions, so that one caller's refusals open no circuit breaker
  // and a wait holds no connection. Inside method security, so that a forbidden call is free.
  private static final int ORDER = Ordered.LOWEST_PRECEDENCE - 10;

  RateLimitedAutoConfiguration() {}

  @Bean
  @Role(BeanDefinition.ROLE_INFRASTRUCTURE)
  static Advisor floodweirAdvisor(BeanFactory beans, Environment environment) {
    DefaultPointcutAdvisor advisor =
        new DefaultPointcutAdvisor(new RateLimitedPointcut(), new RateLimitedInterceptor(beans));
    advisor.setOrder(
        environment.getProperty("floodweir.spring.annotation.order", Integer.class, ORDER));
    return advisor;
  }

  @Bean
  LimitedMethods floodweirLimitedMethods(ConfigurableApplicationContext context) {
    return new LimitedMethods(context);
  }

  /** With spring.aop.auto=false, the annotation would otherwise do nothing, silently. */
  static final class Proxies implements ImportBeanDefinitionRegistrar {
    @Override
    public void registerBeanDefinitions(AnnotationMetadata source, BeanDefinitionRegistry beans) {
      AopConfigUtils.registerAutoProxyCreatorIfNecessary(beans);
    }
  }
}
