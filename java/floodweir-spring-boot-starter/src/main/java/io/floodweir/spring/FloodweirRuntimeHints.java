package io.floodweir.spring;

import static org.springframework.aot.hint.MemberCategory.INVOKE_DECLARED_METHODS;
import static org.springframework.aot.hint.MemberCategory.INVOKE_PUBLIC_METHODS;

import io.floodweir.Explanation;
import io.floodweir.RulesDescription;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Stream;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aot.hint.BindingReflectionHintsRegistrar;
import org.springframework.aot.hint.RuntimeHints;
import org.springframework.aot.hint.RuntimeHintsRegistrar;
import org.springframework.boot.context.properties.bind.BindableRuntimeHintsRegistrar;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/**
 * What the starter reaches by reflection, for native images. Most of it is in one package in Boot 4
 * and another in 3.5. The metadata for JNI is in the library's own jar.
 */
final class FloodweirRuntimeHints implements RuntimeHintsRegistrar {
  private static final String BOOT = "org.springframework.boot.";
  private static final String OWN = "io.floodweir.spring.";

  /** Only looked for, to tell what the application has. */
  private static final List<String> OPTIONAL =
      List.of(
          "io.undertow.server.HttpServerExchange",
          "jakarta.servlet.http.HttpServletRequest",
          "org.eclipse.jetty.server.Request",
          "org.springframework.cloud.gateway.handler.RoutePredicateHandlerMapping",
          "org.springframework.cloud.gateway.server.mvc.config.GatewayMvcProperties",
          "org.springframework.security.core.AuthenticationException",
          "org.springframework.security.oauth2.core.ClaimAccessor",
          "org.springframework.web.ErrorResponse",
          "org.springframework.web.server.ServerWebExchange",
          "reactor.netty.http.server.HttpServerRequest");

  private static final List<String> CALLED =
      List.of(
          BOOT + "web.server.servlet.context.ServletWebServerApplicationContext",
          BOOT + "web.servlet.context.ServletWebServerApplicationContext",
          BOOT + "web.server.reactive.context.ReactiveWebServerApplicationContext",
          BOOT + "web.reactive.context.ReactiveWebServerApplicationContext",
          BOOT + "tomcat.TomcatWebServer",
          BOOT + "web.embedded.tomcat.TomcatWebServer",
          BOOT + "reactor.netty.NettyReactiveWebServerFactory",
          BOOT + "web.embedded.netty.NettyReactiveWebServerFactory",
          "org.eclipse.jetty.ee11.servlet.ServletApiRequest",
          "org.eclipse.jetty.ee10.servlet.ServletApiRequest",
          BOOT + "health.contributor.Health",
          BOOT + "actuate.health.Health",
          BOOT + "data.redis.autoconfigure.DataRedisConnectionDetails",
          BOOT + "autoconfigure.data.redis.RedisConnectionDetails");

  /** The way from a request to its socket. */
  private static final Map<String, String> TOMCAT_FIELDS =
      Map.of(
          "org.apache.catalina.connector.RequestFacade", "request",
          "org.apache.coyote.Request", "hook",
          "org.apache.coyote.AbstractProcessor", "socketWrapper");

  @Override
  public void registerHints(RuntimeHints hints, ClassLoader loader) {
    present(loader, OPTIONAL).forEach(type -> hints.reflection().registerType(type));
    present(loader, CALLED)
        .flatMap(type -> Stream.concat(Stream.of(type), Stream.of(type.getClasses())))
        .forEach(type -> hints.reflection().registerType(type, INVOKE_PUBLIC_METHODS));
    present(
            loader,
            List.of(
                OWN + "config.DataRedis",
                OWN + "config.HealthProbes$Group",
                OWN + "gateway.RouteLimit"))
        .forEach(type -> BindableRuntimeHintsRegistrar.forTypes(type).registerHints(hints));
    present(
            loader,
            List.of(
                OWN + "annotation.HandlerErrors$StandIn", OWN + "ops.FloodweirEndpoint$WithReset"))
        .forEach(type -> hints.reflection().registerType(type, INVOKE_DECLARED_METHODS));
    // The endpoint's answers, which its method's return type does not show.
    new BindingReflectionHintsRegistrar()
        .registerReflectionHints(
            hints.reflection(), RulesDescription.class, Explanation.LeftOut.class);
    registerProxies(hints, loader);
    TOMCAT_FIELDS.forEach(
        (owner, name) ->
            present(loader, List.of(owner))
                .flatMap(type -> Stream.ofNullable(ReflectionUtils.findField(type, name)))
                .forEach(hints.reflection()::registerField));
  }

  private static void registerProxies(RuntimeHints hints, ClassLoader loader) {
    present(
            loader,
            List.of(
                BOOT + "health.contributor.HealthIndicator",
                BOOT + "actuate.health.HealthIndicator"))
        .forEach(
            type -> {
              hints.proxies().registerJdkProxy(type);
              hints.reflection().registerType(type, INVOKE_PUBLIC_METHODS);
            });
    present(
            loader,
            List.of(
                BOOT + "reactor.netty.NettyServerCustomizer",
                BOOT + "web.embedded.netty.NettyServerCustomizer"))
        .forEach(
            type -> {
              hints.proxies().registerJdkProxy(AopProxyUtils.completeJdkProxyInterfaces(type));
              hints.reflection().registerType(type.arrayType());
              hints.reflection().registerType(Function.class, INVOKE_PUBLIC_METHODS);
            });
  }

  private static Stream<Class<?>> present(ClassLoader loader, List<String> names) {
    return names.stream()
        .filter(name -> ClassUtils.isPresent(name, loader))
        .map(name -> ClassUtils.resolveClassName(name, loader));
  }
}
