package io.floodweir.spring.annotation;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.lang.reflect.InvocationHandler;
import java.util.List;
import org.aopalliance.intercept.MethodInterceptor;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;

class RateLimitedTypesTest {
  private static ConfigurableApplicationContext context;

  @RateLimited(name = "one", fallback = "busy")
  static class WholeClass {
    public String first() {
      return "first";
    }

    public String second(int argument) {
      return "second";
    }

    @RateLimited("ten")
    public String own() {
      return "own";
    }

    public String busy() {
      return "busy";
    }
  }

  interface Client {
    @RateLimited(name = "one", key = "#host")
    String fetch(String host);
  }

  static class HttpClient implements Client {
    @Override
    public String fetch(String host) {
      return host;
    }
  }

  @RateLimited(name = "one", key = "#host", fallback = "cached")
  interface DeclaredClient {
    List<String> fetch(String host);

    default List<String> cached() {
      return List.of("cached");
    }
  }

  static class Clients {
    /** Made as Spring makes an HTTP interface's client. */
    @Bean
    DeclaredClient declared() {
      MethodInterceptor exchange =
          call ->
              call.getMethod().isDefault()
                  ? InvocationHandler.invokeDefault(
                      ((ProxyMethodInvocation) call).getProxy(), call.getMethod())
                  : List.of("live");
      return ProxyFactory.getProxy(DeclaredClient.class, exchange);
    }
  }

  @BeforeAll
  static void start() {
    String rules = "floodweir.limiters: {one: {limit: 1/h}, ten: {limit: 10/h}}";
    context = Contexts.start(rules, WholeClass.class, HttpClient.class, Clients.class);
  }

  @AfterAll
  static void stop() {
    context.close();
  }

  @Test
  void aClassCoversItsPublicMethodsButNotItsFallbackOrObjects() {
    WholeClass whole = context.getBean(WholeClass.class);
    assertThat(whole.toString() + whole.busy()).endsWith("busy");
    assertThat(List.of(whole.first(), whole.second(2), whole.own()))
        .containsExactly("first", "busy", "own");
  }

  @Test
  void anInterfaceCanCarryTheAnnotation() {
    Client client = context.getBean(Client.class);
    client.fetch("a");
    client.fetch("b");
    assertThatThrownBy(() -> client.fetch("a")).isInstanceOf(RateLimitedException.class);

    DeclaredClient declared = context.getBean(DeclaredClient.class);
    assertThat(declared.fetch("c")).containsExactly("live");
    assertThat(declared.fetch("c")).containsExactly("cached");
  }
}
