package io.floodweir.spring.annotation;

import io.floodweir.ManualClock;
import io.floodweir.spring.FloodweirAutoConfiguration;
import io.floodweir.spring.support.TestApp;
import java.time.Instant;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.autoconfigure.aop.AopAutoConfiguration;
import org.springframework.boot.context.properties.source.ConfigurationPropertySources;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;

/** Applications with no server, which start in a moment. */
final class Contexts {
  @ImportAutoConfiguration({
    AopAutoConfiguration.class,
    FloodweirAutoConfiguration.class,
    RateLimitedAutoConfiguration.class
  })
  static class Starter {}

  private Contexts() {}

  static ConfigurableApplicationContext start(String yaml, Class<?>... beans) {
    AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
    TestApp.parse("application.yml", yaml)
        .forEach(context.getEnvironment().getPropertySources()::addLast);
    ConfigurationPropertySources.attach(context.getEnvironment());
    context.registerBean(ManualClock.class, () -> new ManualClock(Instant.ofEpochSecond(1 << 30)));
    context.register(Starter.class);
    context.register(beans);
    context.refresh();
    return context;
  }
}
