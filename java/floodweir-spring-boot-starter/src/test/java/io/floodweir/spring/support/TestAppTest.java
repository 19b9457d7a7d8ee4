package io.floodweir.spring.support;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

class TestAppTest {
  @RestController
  static class Threads {
    @GetMapping("/thread")
    String thread() {
      return Thread.currentThread().getName();
    }
  }

  @ParameterizedTest
  @EnumSource
  void eachStackRunsOnItsOwnServer(Stack stack) {
    try (TestApp app = TestApp.on(stack).with(Threads.class).start()) {
      assertThat(app.get("/thread").body())
          .matches(stack == Stack.TOMCAT ? "http-nio-.*" : "(reactor|webflux)-http-.*");
    }
  }
}
