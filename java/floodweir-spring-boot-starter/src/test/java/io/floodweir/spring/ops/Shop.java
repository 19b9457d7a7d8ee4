package io.floodweir.spring.ops;

import io.floodweir.spring.support.Feature;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.time.Duration;
import org.awaitility.Awaitility;
import org.awaitility.core.ConditionFactory;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** The service that the tests of this package watch. */
@RestController
class Shop {
  static TestApp.Builder on(Stack stack, String yaml) {
    return TestApp.on(stack)
        .yaml(yaml)
        .properties(
            "management.endpoints.web.exposure.include=health,prometheus,floodweir",
            "management.endpoint.health.show-details=always",
            "management.health.diskspace.enabled=false",
            "floodweir.exclude=/actuator/**")
        .enable(Feature.ACTUATOR)
        .with(Shop.class);
  }

  static ConditionFactory eventually() {
    return Awaitility.await().atMost(Duration.ofMinutes(2));
  }

  @GetMapping("/api/**")
  String api() {
    return "ok";
  }
}
