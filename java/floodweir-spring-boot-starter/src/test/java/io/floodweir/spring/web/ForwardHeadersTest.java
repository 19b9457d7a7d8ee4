package io.floodweir.spring.web;

import static org.assertj.core.api.Assertions.assertThat;

import io.floodweir.spring.RulesReloader;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ForwardHeadersTest {
  @ParameterizedTest
  @CsvSource({
    "TOMCAT, server.forward-headers-strategy=none, false",
    "TOMCAT, server.forward-headers-strategy=native, true",
    "TOMCAT, server.forward-headers-strategy=framework, true",
    "TOMCAT, spring.main.cloud-platform=kubernetes, true",
    "NETTY, server.forward-headers-strategy=none, false",
    "NETTY, server.forward-headers-strategy=native, true",
    "NETTY, server.forward-headers-strategy=framework, true",
    "NETTY, spring.main.cloud-platform=kubernetes, true"
  })
  void theClientNeverPicksItsAddress(Stack stack, String property, boolean trustsPrivateRanges) {
    try (TestApp app =
        TestApp.on(stack)
            .yaml("floodweir.rules.r: {key: ip, limit: 1/h}")
            .properties(property)
            .with(Endpoints.class)
            .start()) {
      assertThat(status(app, "198.51.100.1, 203.0.113.7, 10.0.0.1")).isEqualTo(200);
      assertThat(status(app, "198.51.100.2, 203.0.113.7, 10.0.0.1")).isEqualTo(429);
      assertThat(status(app, "198.51.100.1, 203.0.113.8, 10.0.0.1"))
          .as("another client of the same balancer")
          .isEqualTo(trustsPrivateRanges ? 200 : 429);

      // Tomcat would skip the private hop, and take what its sender wrote.
      app.bean(RulesReloader.class).reload("floodweir.trusted-proxies: 127.0.0.1");
      assertThat(status(app, "198.51.100.3, 192.168.0.5")).isEqualTo(200);
      assertThat(status(app, "198.51.100.4, 192.168.0.5")).isEqualTo(429);

      app.bean(RulesReloader.class).reload("floodweir.trusted-proxies: 10.9.9.9");
      status(app, "198.51.100.5");
      assertThat(status(app, "198.51.100.6")).as("from an untrusted peer").isEqualTo(429);
    }
  }

  private static int status(TestApp app, String forwardedFor) {
    return app.get("/", "X-Forwarded-For", forwardedFor).status();
  }
}
