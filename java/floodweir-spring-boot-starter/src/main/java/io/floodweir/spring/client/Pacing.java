package io.floodweir.spring.client;

import io.floodweir.Call;
import io.floodweir.Rules;
import io.floodweir.Ticket;
import java.math.BigDecimal;
import java.time.Duration;
import java.time.Instant;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Pattern;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatusCode;

/** What the blocking and the reactive client share: the limiter, and a partner's Retry-After. */
record Pacing(Rules rules, String limiter, Duration maxPause) {
  static final Duration DEFAULT_MAX_PAUSE = Duration.ofHours(1);

  // The standard has whole seconds, but some servers send a fraction.
  private static final Pattern SECONDS = Pattern.compile("\\d{1,30}(\\.\\d{1,9})?");

  Pacing {
    if (!rules.hasLimiter(limiter)) {
      throw new IllegalArgumentException(
          "There is no limiter named " + limiter + " under floodweir.limiters");
    }
    if (maxPause.isNegative() || maxPause.compareTo(Duration.ofDays(366)) > 0) {
      throw new IllegalArgumentException("maxPause must be from 0 to 366 days, not " + maxPause);
    }
  }

  Pacing withMaxPause(Duration maxPause) {
    return new Pacing(rules, limiter, maxPause);
  }

  Ticket acquire(String key) {
    return rules.acquire(limiter, new Call(key).refundable(false));
  }

  /** Completes once any pause that the response asks for holds, so that a retry waits for it. */
  CompletableFuture<Boolean> pauseIfAsked(String key, HttpStatusCode status, HttpHeaders headers) {
    boolean mayAsk = status.value() == 429 || status.value() == 503;
    Duration asked = mayAsk ? retryAfter(headers) : Duration.ZERO;
    Duration pause = asked.compareTo(maxPause) > 0 ? maxPause : asked;
    return pause.isNegative() || pause.isZero()
        ? CompletableFuture.completedFuture(false)
        : rules.pause("limiters." + limiter, key, pause);
  }

  /** Zero if the header is missing or cannot be read. */
  private Duration retryAfter(HttpHeaders headers) {
    String value = Objects.toString(headers.getFirst(HttpHeaders.RETRY_AFTER), "").strip();
    if (SECONDS.matcher(value).matches()) {
      BigDecimal nanos = new BigDecimal(value).movePointRight(9);
      return Duration.ofNanos(nanos.min(BigDecimal.valueOf(Long.MAX_VALUE)).longValue());
    }
    // By the partner's own clock if it tells it, as that may differ from this node's.
    Instant until = date(headers, HttpHeaders.RETRY_AFTER, null);
    return until == null
        ? Duration.ZERO
        : Duration.between(date(headers, HttpHeaders.DATE, Instant.now()), until);
  }

  private static Instant date(HttpHeaders headers, String name, Instant otherwise) {
    try {
      long millis = headers.getFirstDate(name);
      return millis == -1 ? otherwise : Instant.ofEpochMilli(millis);
    } catch (IllegalArgumentException notADate) {
      return otherwise;
    }
  }
}
