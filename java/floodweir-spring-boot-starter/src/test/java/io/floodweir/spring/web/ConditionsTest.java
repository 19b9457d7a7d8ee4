package io.floodweir.spring.web;

import static io.floodweir.spring.web.SecurityTest.basic;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.floodweir.spring.RulesReloader;
import io.floodweir.spring.support.Feature;
import io.floodweir.spring.support.Reply;
import io.floodweir.spring.support.SharedApps;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication.Type;
import org.springframework.context.annotation.Bean;
import org.springframework.web.bind.annotation.CrossOrigin;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.servlet.function.RouterFunction;
import org.springframework.web.servlet.function.RouterFunctions;
import org.springframework.web.servlet.function.ServerResponse;

/** What conditions and key parts take from Spring: the route, the roles and the host. */
class ConditionsTest {
  private static final String ORIGIN = "https://shop.example";

  @RegisterExtension
  static final SharedApps OPEN =
      new SharedApps(
          app ->
              app.enable(Feature.ACTUATOR)
                  .with(Orders.class, MvcFunctions.class, FluxFunctions.class)
                  .properties(
                      "management.endpoints.web.exposure.include=floodweir",
                      "floodweir.exclude=/actuator/**"));

  @RegisterExtension
  static final SharedApps SECURED =
      new SharedApps(
          app ->
              app.enable(Feature.SECURITY)
                  .with(Orders.class, Secured.Mvc.class, Secured.Flux.class));

  @RestController
  static class Orders {
    @CrossOrigin(ORIGIN)
    @GetMapping("/orders/{id}")
    String order(@PathVariable("id") String id) {
      return id;
    }

    @GetMapping("/cart")
    String cart() {
      return "cart";
    }
  }

  @ConditionalOnWebApplication(type = Type.SERVLET)
  static class MvcFunctions {
    @Bean
    RouterFunction<ServerResponse> items() {
      return RouterFunctions.route()
          .GET("/items/{id}", request -> ServerResponse.ok().body(request.pathVariable("id")))
          .build();
    }
  }

  @ConditionalOnWebApplication(type = Type.REACTIVE)
  static class FluxFunctions {
    @Bean
    org.springframework.web.reactive.function.server.RouterFunction<?> items() {
      return org.springframework.web.reactive.function.server.RouterFunctions.route()
          .GET(
              "/items/{id}",
              request ->
                  org.springframework.web.reactive.function.server.ServerResponse.ok()
                      .bodyValue(request.pathVariable("id")))
          .build();
    }
  }

  private static int status(TestApp app, String path, String... headers) {
    int status = app.get(path, headers).status();
    app.awaitIdle();
    return status;
  }

  @ParameterizedTest
  @EnumSource
  void eachHandlerIsOneRoute(Stack stack) {
    TestApp app = OPEN.on(stack, "rules.r: {key: ip+route, limit: 1/h, on-missing: skip}");
    assertThat(app.get("/orders/1").body() + app.get("/items/2").body()).isEqualTo("12");
    assertThat(Stream.of("/orders/3", "/items/4", "/cart", "/%63art").map(p -> status(app, p)))
        .containsExactly(429, 429, 200, 429);
    assertThat(app.post("/orders/1", "").status()).isEqualTo(405);
  }

  @ParameterizedTest
  @EnumSource
  void lookingUpTheRouteLeavesCorsAlone(Stack stack) {
    TestApp app = OPEN.on(stack, "rules.r: {when: 'route=/orders/{id}', limit: 2/h}");
    Reply allowed = app.get("/orders/1", "Origin", ORIGIN);
    assertThat(allowed.headers("Access-Control-Allow-Origin")).containsExactly(ORIGIN);
    assertThat(status(app, "/orders/1", "Origin", "https://other.example")).isEqualTo(403);
    assertThat(List.of(status(app, "/orders/1"), status(app, "/cart"))).containsExactly(429, 200);
  }

  @ParameterizedTest
  @EnumSource
  void aFormFieldCanUndoAnExemption(Stack stack) {
    TestApp app = OPEN.on(stack, "{unless: 'param:mode=dry', rules.r.limit: 1/h}");
    assertThat(
            Stream.of("mode=full", "mode=dry", "mode=full")
                .map(form -> app.post("/cart?mode=dry", form, FilterTest.FORM).status()))
        .containsExactly(405, 405, 429);
  }

  @ParameterizedTest
  @EnumSource
  void authoritiesAreRoles(Stack stack) {
    TestApp app =
        SECURED.on(stack, "rules.r: {key: ip+route, limit: 1/h, unless: [role=ops, role=audit]}");
    assertThat(
            Stream.of("ann", "ann", "ROLE_OPS", "audit", "SCOPE_ops")
                .map(user -> status(app, "/cart", basic(user + ":secret"))))
        .containsExactly(200, 429, 200, 200, 429);
  }

  @ParameterizedTest
  @EnumSource
  void anExemptionByRoleDoesNotFreeGuesses(Stack stack) {
    TestApp app = SECURED.on(stack, "{unless: role=ops, rules.r: {key: ip, limit: 2/h}}");
    Secured.PASSWORDS_CHECKED.set(0);
    assertThat(Stream.of("a", "b", "c", "secret").map(p -> status(app, "/cart", basic("ops:" + p))))
        .containsExactly(401, 401, 429, 429);
    assertThat(Secured.PASSWORDS_CHECKED).hasValue(2);
  }

  @ParameterizedTest
  @EnumSource
  void theHostIsKnownOverHttp2(Stack stack) throws Exception {
    HttpClient client = HttpClient.newHttpClient();
    try (TestApp app =
        TestApp.on(stack)
            .with(Orders.class)
            .yaml("floodweir.rules.r: {when: host=127.0.0.1, limit: 2/h}")
            .properties("server.http2.enabled=true")
            .start()) {
      URI cart = URI.create("http://127.0.0.1:" + app.port() + "/cart");
      List<String> replies = new ArrayList<>();
      for (int i = 0; i < 3; i++) {
        var reply =
            client.send(
                HttpRequest.newBuilder(cart).build(), HttpResponse.BodyHandlers.discarding());
        replies.add(reply.version() + " " + reply.statusCode());
      }
      assertThat(replies).endsWith("HTTP_2 200", "HTTP_2 429");
    }
  }

  @ParameterizedTest
  @EnumSource
  void theEndpointExplainsARequest(Stack stack) {
    TestApp app =
        OPEN.on(
            stack,
            """
            rules:
              api: {match: POST /pay, key: user+route+attr:org, limit: 1/h, plans.pro: 9/h}
              old: {limit: 1/h, when: [user-agent=Shop/1.*], unless: role=ops}
            """);
    String explain = "/actuator/floodweir/explain/POST?path=/pay";
    String caller = "&user=ann&plan=pro&route=/pay&attr=org%3D7&role=a&role=ops";
    assertThat(app.get(explain + caller + "&header=User-Agent:Shop/1.4+(a,+b)").body())
        .contains("\"keys\":[\"user=ann&route=/pay&attr:org=7\"]", "\"plan\":\"pro\"")
        .contains("{\"rule\":\"old\",\"reason\":\"`unless: role=ops` holds\"}");
    assertThat(app.get(explain + "&peer=203.0.113.7").body())
        .contains("ip=203.0.113.7", "`when: user-agent=Shop/1.*` does not hold");
    assertThat(status(app, explain + "&header=nonsense")).isEqualTo(400);
    assertThat(status(app, explain + "&peer=nonsense")).isEqualTo(400);
    assertThat(status(app, "/actuator/floodweir/api/POST?path=/")).isEqualTo(404);
  }

  @Test
  void aGatewayRefusesRoute() {
    TestApp.Builder gateway = TestApp.on(Stack.NETTY).enable(Feature.GATEWAY);
    try (TestApp app = gateway.yaml("floodweir.rules.r: {limit: 1/h, when: host}").start()) {
      assertThat(List.of(status(app, "/"), status(app, "/"))).containsExactly(404, 429);
      assertThatThrownBy(() -> app.bean(RulesReloader.class).reload("floodweir.unless: route=/a"))
          .hasMessageContaining("Gateway");
    }
    assertThatThrownBy(
            () ->
                TestApp.on(Stack.NETTY)
                    .enable(Feature.GATEWAY)
                    .yaml("floodweir.rules.r: {limit: 1/h, key: ip+route}")
                    .start())
        .hasMessageContaining("use `route`");
  }
}
