package io.floodweir.spring.ops;

import io.floodweir.Rules;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.springframework.beans.factory.FactoryBean;
import org.springframework.util.ClassUtils;

/**
 * The health indicator. Boot 3.5 and 4 have the same health API in different packages, so it is a
 * proxy for whichever is there.
 *
 * <p>An outage is DEGRADED, a status that Boot leaves out of the overall one: restarting or
 * unrouting every instance for Redis's sake would cause the outage that Floodweir prevents.
 */
final class FloodweirHealth implements FactoryBean<Object>, InvocationHandler {
  static final String BOOT_4 = "org.springframework.boot.health.contributor.HealthIndicator";
  static final String BOOT_3 = "org.springframework.boot.actuate.health.HealthIndicator";

  private final Class<?> indicator = indicatorType().orElseThrow();
  private final Supplier<Rules> rules;
  private final Supplier<EventLog> log;

  FloodweirHealth(Supplier<Rules> rules, Supplier<EventLog> log) {
    this.rules = rules;
    this.log = log;
  }

  static Optional<Class<?>> indicatorType() {
    ClassLoader loader = FloodweirHealth.class.getClassLoader();
    return Stream.of(BOOT_4, BOOT_3)
        .filter(name -> ClassUtils.isPresent(name, loader))
        .findFirst()
        .map(name -> ClassUtils.resolveClassName(name, loader));
  }

  @Override
  public Class<?> getObjectType() {
    return indicator;
  }

  @Override
  public Object getObject() {
    return Proxy.newProxyInstance(indicator.getClassLoader(), new Class<?>[] {indicator}, this);
  }

  @Override
  public Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
    if (method.isDefault()) {
      return InvocationHandler.invokeDefault(proxy, method, arguments);
    }
    return switch (method.getName()) {
      case "health" -> health(method.getReturnType());
      case "equals" -> proxy == arguments[0];
      default -> method.invoke(this, arguments);
    };
  }

  private Object health(Class<?> health) throws ReflectiveOperationException {
    RedisStatus status = RedisStatus.of(rules.get(), log.get());
    Object builder =
        health
            .getMethod("status", String.class)
            .invoke(null, status.degraded() ? "DEGRADED" : "UP");
    builder.getClass().getMethod("withDetails", Map.class).invoke(builder, status.details());
    return builder.getClass().getMethod("build").invoke(builder);
  }
}
