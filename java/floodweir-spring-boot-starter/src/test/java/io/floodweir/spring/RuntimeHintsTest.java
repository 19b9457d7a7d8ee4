package io.floodweir.spring;

import static org.assertj.core.api.Assertions.assertThat;
import static org.springframework.aot.hint.MemberCategory.INVOKE_DECLARED_METHODS;
import static org.springframework.aot.hint.MemberCategory.INVOKE_PUBLIC_METHODS;
import static org.springframework.aot.hint.predicate.RuntimeHintsPredicates.proxies;
import static org.springframework.aot.hint.predicate.RuntimeHintsPredicates.reflection;

import io.floodweir.RulesDescription;
import io.floodweir.spring.annotation.RateLimited;
import io.floodweir.spring.annotation.RateLimitedAutoConfiguration;
import io.floodweir.spring.request.EmbeddedServer;
import io.floodweir.spring.support.Feature;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.lang.reflect.Method;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aot.generate.DefaultGenerationContext;
import org.springframework.aot.generate.InMemoryGeneratedFiles;
import org.springframework.aot.hint.ExecutableMode;
import org.springframework.aot.hint.RuntimeHints;
import org.springframework.beans.BeanUtils;
import org.springframework.boot.web.server.WebServerFactory;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.aot.ApplicationContextAotGenerator;
import org.springframework.javapoet.ClassName;
import org.springframework.util.ClassUtils;

/** Holds the hints of Spring's ahead-of-time processing to the classes of a running service. */
class RuntimeHintsTest {
  private static RuntimeHints hints;

  record Login(String name) {}

  static class Logins {
    @RateLimited(name = "logins", key = "#login.name()", fallback = "refused")
    public String logIn(Login login) {
      return "ok";
    }

    String refused() {
      return "later";
    }
  }

  @BeforeAll
  static void processAheadOfTime() throws ReflectiveOperationException {
    // Spring 7.1 renamed the class of the first argument.
    var constructor =
        Stream.of(DefaultGenerationContext.class.getConstructors())
            .filter(candidate -> candidate.getParameterCount() == 2)
            .findFirst()
            .orElseThrow();
    Object names =
        constructor
            .getParameterTypes()[0]
            .getConstructor(ClassName.class)
            .newInstance(ClassName.get("example", "Shop"));
    var generation =
        (DefaultGenerationContext) constructor.newInstance(names, new InMemoryGeneratedFiles());
    try (var context = new AnnotationConfigApplicationContext()) {
      context.register(
          FloodweirAutoConfiguration.class, RateLimitedAutoConfiguration.class, Logins.class);
      new ApplicationContextAotGenerator().processAheadOfTime(context, generation);
    }
    hints = generation.getRuntimeHints();
  }

  private static Class<?> own(String name) {
    return ClassUtils.resolveClassName("io.floodweir.spring." + name, null);
  }

  private static Predicate<RuntimeHints> calls(Class<?> type, String name) {
    Method method = BeanUtils.findMethodWithMinimalParameters(type, name);
    return reflection()
        .onType(method.getDeclaringClass())
        .withMemberCategory(INVOKE_PUBLIC_METHODS);
  }

  // Spring 6 and 7 share no predicate for one method.
  private static Predicate<RuntimeHints> callsJust(Class<?> type, String name) {
    return all ->
        all.reflection()
            .getTypeHint(type)
            .methods()
            .anyMatch(
                hint -> hint.getName().equals(name) && hint.getMode() == ExecutableMode.INVOKE);
  }

  @Test
  void aLimitedMethodKeepsItsFallbackAndItsArgumentsMethods() {
    assertThat(hints)
        .matches(callsJust(Logins.class, "logIn"))
        .matches(callsJust(Logins.class, "refused"))
        .matches(calls(Login.class, "name"));
  }

  @Test
  void theStartersOwnClassesAreKept() {
    assertThat(hints)
        .matches(all -> hasConstructor(own("config.DataRedis")))
        .matches(all -> hasConstructor(own("config.DataRedis$Sentinel")))
        .matches(all -> hasConstructor(own("config.HealthProbes$Group")))
        .matches(callsJust(own("gateway.RouteLimit"), "setBurstCapacity"))
        .matches(callsJust(RulesDescription.Rule.class, "name"))
        .matches(
            reflection()
                .onType(own("annotation.HandlerErrors$StandIn"))
                .withMemberCategory(INVOKE_DECLARED_METHODS))
        .matches(
            reflection()
                .onType(own("ops.FloodweirEndpoint$WithReset"))
                .withMemberCategory(INVOKE_DECLARED_METHODS));
  }

  private static boolean hasConstructor(Class<?> type) {
    return hints.reflection().getTypeHint(type).constructors().findAny().isPresent();
  }

  @Test
  void tomcatAndTheHealthIndicatorAreReached() throws NoSuchMethodException {
    try (TestApp app = TestApp.on(Stack.TOMCAT).enable(Feature.ACTUATOR).start()) {
      Class<?> indicator = app.context().getType("floodweirHealthIndicator");
      Class<?> health = indicator.getMethod("health").getReturnType();
      Class<?> builder = health.getMethod("status", String.class).getReturnType();
      assertThat(hints)
          .matches(calls(app.context().getClass(), "getWebServer"))
          .matches(calls(EmbeddedServer.of(app.context()).getClass(), "getTomcat"))
          .matches(proxies().forInterfaces(indicator))
          .matches(calls(health, "up"))
          .matches(calls(builder, "build"));
    }
  }

  @Test
  void nettyIsReached() {
    try (TestApp app = TestApp.on(Stack.NETTY).start()) {
      Class<?> factory = app.bean(WebServerFactory.class).getClass();
      Class<?> customizers =
          BeanUtils.findMethodWithMinimalParameters(factory, "addServerCustomizers")
              .getParameterTypes()[0];
      assertThat(hints)
          .matches(calls(app.context().getClass(), "getWebServer"))
          .matches(calls(factory, "addServerCustomizers"))
          .matches(reflection().onType(customizers))
          .matches(
              proxies()
                  .forInterfaces(
                      AopProxyUtils.completeJdkProxyInterfaces(customizers.getComponentType())));
    }
  }
}
