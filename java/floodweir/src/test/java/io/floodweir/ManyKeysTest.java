package io.floodweir;

import static io.floodweir.Support.frozen;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatNullPointerException;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ManyKeysTest {
  private static final List<String> STEMS =
      List.of("", "ann", "a\0", "é", "имя", "🙂", "x".repeat(31), "long".repeat(300));

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 63, 64, 65, 10_000})
  void aBatchGivesWhatSingleCallsGive(int count) {
    Random random = new Random(count);
    List<String> keys =
        random
            .ints(count, 0, STEMS.size())
            .mapToObj(stem -> STEMS.get(stem) + "k".repeat(random.nextInt(1 + count / 50)))
            .toList();
    byte[][] bytes = keys.stream().map(key -> key.getBytes(UTF_8)).toArray(byte[][]::new);
    long[] costs = random.longs(count, 0, 14).toArray();
    long[] ones = random.longs(count, 1, 2).toArray();
    for (String limit : List.of("12/h", "leaky-bucket 1/s queue 11", "sliding-counter 12/m")) {
      try (Limiter single = frozen(limit);
          Limiter whole = frozen(limit);
          Limiter brief = frozen(limit)) {
        // Strings and bytes take turns on one limiter, so they have to be the same keys.
        assertSame(singly(single, keys, ones), whole.checkMany(keys), brief.tryAcquireMany(bytes));
        assertSame(
            singly(single, keys, costs),
            whole.checkMany(bytes, costs),
            brief.tryAcquireMany(keys, costs));
        assertSame(singly(single, keys, ones), whole.checkMany(bytes), brief.tryAcquireMany(keys));
        assertSame(
            singly(single, keys, costs),
            whole.checkMany(keys, costs),
            brief.tryAcquireMany(bytes, costs));
        assertThat(List.of(whole, brief))
            .map(limiter -> limiter.stats().denied())
            .containsOnly(single.stats().denied());
      }
    }
  }

  private static List<Decision> singly(Limiter limiter, List<String> keys, long[] costs) {
    return IntStream.range(0, costs.length)
        .mapToObj(i -> limiter.check(keys.get(i), costs[i]))
        .toList();
  }

  private static void assertSame(List<Decision> expected, List<Decision> whole, boolean[] brief) {
    assertThat(figures(whole)).isEqualTo(figures(expected));
    assertThat(IntStream.range(0, brief.length).mapToObj(i -> brief[i]).toList())
        .isEqualTo(expected.stream().map(Decision::isAllowed).toList());
  }

  private static List<?> figures(List<Decision> decisions) {
    return decisions.stream()
        .map(d -> List.of(d.outcome(), d.remaining(), d.retryAfter(), d.resetAfter(), d.delay()))
        .toList();
  }

  @Test
  void badInputChargesNothing() {
    Limiter limiter = frozen("5/h");
    List<String> keys = List.of("a", "b");
    assertThatNullPointerException()
        .isThrownBy(() -> limiter.checkMany(Arrays.asList("a", null)))
        .withMessageContaining("index 1");
    assertThatNullPointerException()
        .isThrownBy(() -> limiter.tryAcquireMany((byte[][]) null))
        .withMessage("keys");
    assertThatNullPointerException()
        .isThrownBy(() -> limiter.tryAcquireMany(keys, null))
        .withMessage("costs");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> limiter.checkMany(keys, new long[] {1}))
        .withMessage("There are 2 keys, but 1 costs");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> limiter.tryAcquireMany(keys, new long[] {1, -1}))
        .withMessageContaining("negative");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> limiter.checkMany(Collections.nCopies(1_000_000, "a")))
        .withMessageContaining("64 MiB");
    assertThat(limiter.peek("a", 1).remaining()).isEqualTo(5);
    limiter.close();
    assertThatIllegalStateException().isThrownBy(() -> limiter.tryAcquireMany(keys));
    assertThatIllegalStateException().isThrownBy(() -> limiter.checkMany(List.of()));
  }

  @Test
  void permitsNeedDecisions() {
    Limiter limiter = frozen("concurrent 2");
    List<String> keys = List.of("a", "a", "a");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> limiter.tryAcquireMany(keys))
        .withMessageContaining("checkMany");
    assertThat(limiter.usage("a", null).used()).isZero();
    List<Decision> decisions = limiter.checkMany(keys);
    assertThat(decisions).map(Decision::isAllowed).containsExactly(true, true, false);
    limiter.hold(decisions.get(1)).close();
    assertThat(limiter.usage("a", null).used()).isEqualTo(1);
  }
}
