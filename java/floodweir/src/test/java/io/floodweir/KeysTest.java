package io.floodweir;

import static io.floodweir.Support.frozen;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

class KeysTest {
  private final Limiter limiter = frozen("1/h");

  @Test
  void aStringIsItsStandardUtf8() {
    assertThat(limiter.tryAcquire("\uD83D\uDE42")).isTrue();
    assertThat(limiter.tryAcquire(new byte[] {-16, -97, -103, -126})).isFalse();
    assertThat(List.of("a", "a\0b", "a\0c", "a\0", "")).allMatch(limiter::tryAcquire);
  }

  @Test
  void anyStringIsTheSameKeyAsItsBytes() {
    Random random = new Random(1);
    String odd = "\0\u007f\u0080\u00ff\u0100\u0141\u20ac\ud83d\ude42\uffff";
    for (int round = 0; round < 3000; round++) {
      char[] chars = new char[round % 10 == 0 ? random.nextInt(5000) : random.nextInt(40)];
      int oddEvery = 1 + random.nextInt(2 * chars.length + 1);
      for (int i = 0; i < chars.length; i++) {
        chars[i] =
            random.nextInt(oddEvery) == 0
                ? odd.charAt(random.nextInt(odd.length()))
                : (char) random.nextInt(128);
      }
      assertSameKey(new String(chars));
    }
  }

  @Test
  void keysAroundTheSizesOfTheBuffersAreWhole() {
    for (int length = (16 << 10) - 60; length < (16 << 10) + 10; length++) {
      assertSameKey("k".repeat(length));
    }
    for (int length = 0; length < 600; length++) {
      assertSameKey("k".repeat(length) + "🙂🙂");
    }
    String huge = "k".repeat(3_000_000);
    assertThat(List.of(huge + "a", huge + "b", huge + "é")).allMatch(limiter::tryAcquire);
    assertSameKey(huge + "é");
  }

  @Test
  void aKeyPastTheLimitIsRefused() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> limiter.tryAcquire(new byte[64 << 20]))
        .withMessageContaining("64 MiB");
    assertThat(limiter.tryAcquire("k")).isTrue();
  }

  @Test
  void tryAcquireLeavesNoGarbage() {
    for (String key : List.of("user:42", "zoë🙂", "k".repeat(1000))) {
      assertThat(Support.garbage(() -> limiter.tryAcquire(key))).as(key).isLessThan(1);
    }
    byte[] key = new byte[20];
    assertThat(Support.garbage(() -> limiter.tryAcquire(key))).isLessThan(1);
  }

  private void assertSameKey(String key) {
    byte[] bytes = key.getBytes(UTF_8);
    limiter.reset(bytes);
    assertThat(limiter.tryAcquire(key)).isTrue();
    assertThat(limiter.tryAcquire(bytes)).isFalse();
  }
}
