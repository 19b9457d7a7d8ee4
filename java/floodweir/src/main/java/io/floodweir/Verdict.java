package io.floodweir;

import java.time.Duration;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.BiConsumer;

/** What {@link Rules} decided, and the response that goes with it. Immutable. */
public final class Verdict {
  /** Why a request passed or did not. */
  public enum Reason {
    /** It passed. */
    ALLOWED,
    /** A limit is used up for now. */
    LIMITED,
    /** Its cost is above a limit's capacity. */
    TOO_COSTLY,
    /** Its key was refused too often, and is shut out. */
    BANNED,
    /** Redis is down, and a rule fails closed. */
    UNAVAILABLE,
    /** It is past a limit of size, or repeats a value too often. */
    MALFORMED,
    /** Redis is down, and only this node's share of the limit is used up. */
    DEGRADED,
    /** Its key's calls are held for a while, by {@link Rules#pause}. */
    PAUSED
  }

  /** Sets a header on a response, as {@code HttpServletResponse::setHeader} does. */
  @FunctionalInterface
  public interface HeaderSetter<T> {
    /** Sets one header. */
    void set(T target, String name, String value);
  }

  private static final Reason[] REASONS = Reason.values();
  private static final int DEGRADED = 1;
  private static final int QUOTA = 2;

  // A limit and a reset time repeat from one request to the next, so their text is kept.
  private record Digits(long value, String text) {}

  private static final Digits[] RECENT = new Digits[1024];

  /**
   * What only refusals, warnings and waits have. The body and the headers follow it in the text.
   */
  private record Details(
      Optional<String> rule,
      Optional<Duration> retryAfter,
      Optional<Long> retryAfterSeconds,
      Duration waited,
      Optional<String> warning,
      int end) {
    static final Details NONE =
        new Details(
            Optional.empty(),
            Optional.empty(),
            Optional.empty(),
            Duration.ZERO,
            Optional.empty(),
            0);

    static Details read(Reply r) {
      return new Details(
          r.optional(Reply::text),
          r.optional(Reply::duration),
          r.optional(Reply::number),
          r.duration(),
          r.optional(Reply::text),
          r.position());
    }
  }

  /** The flags, and above them a byte for the reason, and then the status. */
  private final int summary;

  private final long limit;
  private final long remaining;
  private final long reset;
  private final long resetNanos;

  /** Null for a plain admission. Many callers read none of it, so it is decoded on demand. */
  private final byte[] text;

  private Details details;

  Verdict(Frame frame, int at, byte[] text) {
    this.summary = (int) frame.word(at);
    this.limit = frame.word(at + 1);
    this.remaining = frame.word(at + 2);
    this.reset = frame.word(at + 3);
    this.resetNanos = frame.word(at + 4);
    this.text = text;
  }

  /** Whether the request may go on. */
  public boolean isAllowed() {
    return reason() == Reason.ALLOWED;
  }

  /** 200 if the request may go on. Otherwise the status to answer with: 429, 503, 400 or 414. */
  public int status() {
    return summary >> 16;
  }

  /** Why the request passed or did not. */
  public Reason reason() {
    return REASONS[summary >> 8 & 0xFF];
  }

  /** The rule that refused. */
  public Optional<String> rule() {
    return details().rule;
  }

  /** Whether the key is shut out, in which case a challenge may be a better answer than a 429. */
  public boolean isBanned() {
    return reason() == Reason.BANNED;
  }

  /** Whether a shared rule was decided without Redis. */
  public boolean isDegraded() {
    return (summary & DEGRADED) != 0;
  }

  /** When to come back, if waiting helps. */
  public Optional<Duration> retryAfter() {
    return details().retryAfter;
  }

  /** The value of {@code Retry-After}. */
  public OptionalLong retryAfterSeconds() {
    return details().retryAfterSeconds.map(OptionalLong::of).orElse(OptionalLong.empty());
  }

  /** How long the request was delayed. */
  public Duration waited() {
    return details().waited;
  }

  /** The soft rules that would have refused. */
  public Optional<String> warning() {
    return details().warning;
  }

  /** Whether a limit covers the request. If not, the four figures of the quota are zero. */
  public boolean hasQuota() {
    return (summary & QUOTA) != 0;
  }

  /** The capacity of the limit that refused, or else of the one with least remaining. */
  public long limit() {
    return limit;
  }

  /** What is left of {@link #limit()}. */
  public long remaining() {
    return remaining;
  }

  /** When the whole of {@link #limit()} is available again, in Unix seconds. */
  public long resetEpochSecond() {
    return reset;
  }

  /** How long until the whole of {@link #limit()} is available again. */
  public Duration resetAfter() {
    return Arguments.duration(resetNanos);
  }

  /** Hands over the name and value of every header to set. */
  public void headers(BiConsumer<String, String> setter) {
    headers(setter, BiConsumer::accept);
  }

  /** Sets every header on {@code target}, with no lambda to allocate. */
  public <T> void headers(T target, HeaderSetter<? super T> setter) {
    if (text != null) {
      for (Reply r = new Reply(text).from(details().end).skipText(); r.flag(); ) {
        setter.set(target, r.text(), r.text());
      }
    } else if (hasQuota()) {
      setter.set(target, "X-RateLimit-Limit", recentDigits(limit));
      setter.set(target, "X-RateLimit-Remaining", Long.toString(remaining));
      setter.set(target, "X-RateLimit-Reset", recentDigits(reset));
    }
  }

  /** The RFC 9457 body of a refusal, or the empty string. */
  public String body() {
    return text == null ? "" : new Reply(text).from(details().end).text();
  }

  /** A race is harmless: the record is immutable, and each thread would make the same. */
  private Details details() {
    Details known = details;
    if (known == null) {
      details = known = text == null ? Details.NONE : Details.read(new Reply(text));
    }
    return known;
  }

  /** Races are harmless: entries are immutable, and a lost one is made again. */
  private static String recentDigits(long value) {
    int slot = Long.hashCode(value * 0x9E3779B97F4A7C15L) & (RECENT.length - 1);
    Digits digits = RECENT[slot];
    if (digits == null || digits.value != value) {
      digits = new Digits(value, Long.toString(value));
      RECENT[slot] = digits;
    }
    return digits.text;
  }

  @Override
  public String toString() {
    return "Verdict[" + status() + " " + reason() + rule().map(" by "::concat).orElse("") + "]";
  }
}
