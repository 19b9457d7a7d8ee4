package io.floodweir.spring.annotation;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import io.floodweir.spring.RulesReloader;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.context.annotation.Lazy;

class RateLimitedStartupTest {
  private static final String RULES = "floodweir.limiters.sms.limit: 1/h\n";

  @Lazy
  static class UnknownName {
    @RateLimited("smss")
    void send() {}
  }

  static class MissingFallback {
    @RateLimited(name = "sms", fallback = "later")
    void send(String text) {}

    void later(String text, IllegalStateException other) {}
  }

  static class FallbackOfAnotherType {
    @RateLimited(name = "sms", fallback = "later")
    List<String> send() {
      return List.of();
    }

    List<Integer> later() {
      return List.of();
    }
  }

  static class UnknownArgument {
    @RateLimited(name = "sms", key = "'to:' + #phon")
    void send(String phone) {}
  }

  static class BrokenExpression {
    @RateLimited(name = "sms", cost = "1 +")
    void send() {}
  }

  static class BrokenWait {
    @RateLimited(name = "sms", maxWait = "soon")
    void send() {}
  }

  static class PrivateMethod {
    @RateLimited("sms")
    private void send() {}
  }

  @RateLimited("sms")
  static class FinalMethod {
    public final void send() {}
  }

  static class Sound {
    @RateLimited("sms")
    String send() {
      return "sent";
    }
  }

  static class Generic {
    @RateLimited(name = "sms", fallback = "same")
    <T> List<T> wrap(T value) {
      return List.of(value);
    }

    <U> List<U> same(U value) {
      return List.of();
    }
  }

  static Stream<Arguments> mistakes() {
    return Stream.of(
        arguments(UnknownName.class, "there is no limiter 'smss'"),
        arguments(MissingFallback.class, "there is no fallback 'later'"),
        arguments(FallbackOfAnotherType.class, "must return java.util.List<java.lang.String>"),
        arguments(UnknownArgument.class, "#phon is not one of the arguments [a0, p0, phone]"),
        arguments(BrokenExpression.class, "1 +"),
        arguments(BrokenWait.class, "'soon' is not a valid duration"),
        arguments(PrivateMethod.class, "a private method cannot be limited"),
        arguments(FinalMethod.class, "a final method cannot be limited"));
  }

  @ParameterizedTest
  @MethodSource("mistakes")
  void aMistakeStopsStartUpAndNamesTheMethod(Class<?> bean, String cause) {
    assertThatThrownBy(() -> Contexts.start(RULES, bean))
        .hasMessageContaining(bean.getSimpleName() + ".send")
        .hasMessageContaining(cause);
  }

  @Test
  void aGenericMethodCanHaveAGenericFallback() {
    try (var context = Contexts.start(RULES, Generic.class)) {
      assertThat(context.getBean(Generic.class).wrap(1)).containsExactly(1);
      assertThat(context.getBean(Generic.class).wrap(1)).isEmpty();
    }
  }

  @Test
  void aReloadMayChangeALimiterInUseButNotRemoveIt() {
    try (var context = Contexts.start(RULES + "spring.aop.auto: false", Sound.class)) {
      Sound sound = context.getBean(Sound.class);
      RulesReloader reloader = context.getBean(RulesReloader.class);
      sound.send();
      context.getEnvironment().getPropertySources().remove("application.yml");
      assertThatThrownBy(() -> reloader.reload("floodweir: {limiters: {mail: {limit: 9/h}}}"))
          .hasMessageContaining("there is no limiter 'sms'");
      reloader.reload("floodweir: {limiters: {sms: {limit: 2/h}}}");
      sound.send();
      assertThatThrownBy(sound::send).isInstanceOf(RateLimitedException.class);
    }
  }

  @Test
  void withFloodweirOffTheAnnotationDoesNothing() {
    try (var context = Contexts.start(RULES + "floodweir.enabled: false", Sound.class)) {
      Sound sound = context.getBean(Sound.class);
      assertThat(sound.send() + sound.send()).isEqualTo("sentsent");
    }
  }
}
