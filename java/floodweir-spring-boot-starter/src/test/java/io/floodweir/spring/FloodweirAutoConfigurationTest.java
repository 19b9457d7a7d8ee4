package io.floodweir.spring;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatException;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.floodweir.ManualClock;
import io.floodweir.Rules;
import io.floodweir.spring.reactive.FloodweirReactiveAutoConfiguration;
import io.floodweir.spring.servlet.FloodweirServletAutoConfiguration;
import io.floodweir.spring.support.Feature;
import io.floodweir.spring.support.Stack;
import io.floodweir.spring.support.TestApp;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.boot.test.context.runner.ReactiveWebApplicationContextRunner;
import org.springframework.boot.test.context.runner.WebApplicationContextRunner;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.cloud.context.refresh.ContextRefresher;
import org.springframework.context.ApplicationContext;
import org.springframework.mock.http.server.reactive.MockServerHttpRequest;
import org.springframework.mock.web.server.MockServerWebExchange;
import org.springframework.web.server.WebFilter;
import reactor.core.publisher.Mono;

@ExtendWith(OutputCaptureExtension.class)
class FloodweirAutoConfigurationTest {
  private static final AutoConfigurations FLOODWEIR =
      AutoConfigurations.of(
          FloodweirAutoConfiguration.class,
          FloodweirServletAutoConfiguration.class,
          FloodweirReactiveAutoConfiguration.class);

  private final ApplicationContextRunner runner =
      new ApplicationContextRunner()
          .withConfiguration(FLOODWEIR)
          .withPropertyValues("floodweir.limiters.sms.limit=1/h");

  private static boolean sendsSms(ApplicationContext context) {
    return context.getBean(Rules.class).acquire("sms", "ann").verdict().isAllowed();
  }

  @Test
  void aManualClockBeanMovesTime() {
    runner
        .withBean(ManualClock.class, () -> new ManualClock(TestApp.START))
        .run(
            context -> {
              assertThat(List.of(sendsSms(context), sendsSms(context)))
                  .containsExactly(true, false);
              context.getBean(ManualClock.class).advance(Duration.ofHours(1));
              assertThat(sendsSms(context)).isTrue();
            });
  }

  @Test
  void aRestartClosesTheOldRulesAndStartsAfresh() {
    List<Rules> seen = new ArrayList<>();
    for (int restart = 0; restart < 2; restart++) {
      runner.run(
          context -> {
            assertThat(sendsSms(context)).isTrue();
            seen.add(context.getBean(Rules.class));
          });
    }
    assertThatIllegalStateException().isThrownBy(() -> seen.get(0).acquire("sms", "ann"));
  }

  @Test
  void whenDisabledThereIsNoFilterAndInjectedRulesAllowEverything() {
    new WebApplicationContextRunner()
        .withConfiguration(FLOODWEIR)
        .withPropertyValues("floodweir.enabled=false", "floodweir.limiters.sms.limit=1/h")
        .run(
            context -> {
              assertThat(context).doesNotHaveBean("floodweirFilter");
              assertThat(context.getBeanFactory().containsSingleton("floodweirRules")).isFalse();
              assertThat(List.of(sendsSms(context), sendsSms(context))).containsOnly(true);
            });
  }

  @Test
  void aMisspeltSwitchDoesNotTurnTheLimitsOff() {
    runner
        .withPropertyValues("floodweir.enabled=ture")
        .run(context -> assertThat(context).getFailure().hasMessageContaining("floodweir.enabled"));
  }

  @Test
  void theWebFilterTakesTheMockRequestsOfUsersTests() {
    new ReactiveWebApplicationContextRunner()
        .withConfiguration(FLOODWEIR)
        .withPropertyValues("floodweir.rules.r.limit=5/h")
        .run(
            context -> {
              var exchange = MockServerWebExchange.from(MockServerHttpRequest.get("/"));
              context.getBean(WebFilter.class).filter(exchange, same -> Mono.empty()).block();
              assertThat(exchange.getResponse().getHeaders().getFirst("X-RateLimit-Remaining"))
                  .isEqualTo("4");
            });
  }

  @Test
  void badRulesStopStartUpWithTheirPlaceAndNoStackTrace(CapturedOutput output) {
    assertThatException()
        .isThrownBy(TestApp.on(Stack.TOMCAT).yaml("floodweir.rules.api.limit: 5/fortnight")::start);
    assertThat(output)
        .contains("APPLICATION FAILED TO START", "The rate limits are not valid")
        .contains("application.yml", "1:28", "floodweir.rules.api.limit", "fortnight")
        .doesNotContain("\tat ");
  }

  @Test
  void aBeanLaysRulesOverThePropertiesAndStateIsKept() {
    runner.run(
        context -> {
          RulesReloader reloader = context.getBean(RulesReloader.class);
          Rules rules = context.getBean(Rules.class);
          assertThat(sendsSms(context)).isTrue();

          reloader.reload("\uFEFFfloodweir:\r\n  limiters.mail.limit: 5/m # for now\r\n");
          assertThatIllegalArgumentException()
              .isThrownBy(() -> reloader.reload("floodweir.limiters.sms.limit: lots"));
          assertThatIllegalArgumentException()
              .isThrownBy(() -> reloader.reload("limiters.sms.limit: 9/h"))
              .withMessageContaining("under `floodweir:`");
          reloader.reload();
          assertThat(rules.hasLimiter("mail")).isTrue();
          assertThat(sendsSms(context)).isFalse();

          reloader.reload("");
          assertThat(rules.hasLimiter("mail")).isFalse();
        });
  }

  @Test
  void aGuardCanRefuseAReload() {
    RulesGuard guard =
        rules -> {
          throw new IllegalArgumentException(rules.limiters().size() + " are too many");
        };
    runner
        .withBean(RulesGuard.class, () -> guard)
        .run(
            context -> {
              RulesReloader reloader = context.getBean(RulesReloader.class);
              assertThatIllegalArgumentException()
                  .isThrownBy(() -> reloader.reload("floodweir.limiters.mail.limit: 5/m"))
                  .withMessage("2 are too many");
              assertThat(context.getBean(Rules.class).hasLimiter("mail")).isFalse();
            });
  }

  @Test
  void aCloudRefreshReloadsAndABadFileLeavesTheOldRules(@TempDir Path folder, CapturedOutput output)
      throws IOException {
    Path file = folder.resolve("limits.yml");
    Files.writeString(file, "floodweir.rules.a: {match: /a, limit: 1/h}");
    try (TestApp app =
        TestApp.on(Stack.NETTY)
            .enable(Feature.CLOUD)
            .properties("spring.config.import=" + file.toUri())
            .start()) {
      assertThat(app.get("/a").header("X-RateLimit-Remaining")).isEqualTo("0");

      Files.writeString(
          file, "floodweir.rules: {b: {match: /b, limit: 7/h}, a: {match: /a, limit: 1/h}}");
      app.bean(ContextRefresher.class).refresh();
      assertThat(app.get("/a").status()).isEqualTo(429);
      assertThat(app.get("/b").header("X-RateLimit-Limit")).isEqualTo("7");

      Files.writeString(file, "floodweir.rules.b: {match: /b, limt: 9/h}");
      app.bean(ContextRefresher.class).refresh();
      assertThat(app.get("/b").header("X-RateLimit-Remaining")).isEqualTo("5");
      assertThat(output).contains("the old ones stay", "floodweir.rules.b.limt");
    }
  }
}
