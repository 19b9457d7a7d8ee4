package io.floodweir.spring.web;

import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.spring.support.Server;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Apart from {@link ConditionsTest}, as closing a reactive application stops every Netty. */
class JettyConditionsTest {
  @ParameterizedTest
  @EnumSource
  void theRouteAndTheHostAreKnown(Stack stack) {
    try (TestApp app =
        TestApp.on(stack)
            .server(Server.JETTY)
            .with(ConditionsTest.Orders.class)
            .yaml("floodweir.rules.r: {key: route, when: host=127.0.0.1, limit: 1/h}")
            .start()) {
      assertThat(Stream.of("/orders/1", "/orders/2", "/cart").map(path -> app.get(path).status()))
          .containsExactly(200, 429, 200);
    }
  }
}
