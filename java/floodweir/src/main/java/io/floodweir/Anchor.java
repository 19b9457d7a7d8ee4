package io.floodweir;

import java.time.LocalDate;
import java.time.ZonedDateTime;

/**
 * A billing date: the local time, in a zone, at which one window of a calendar limit begins.
 * Immutable. Keep it with the customer, since parsing costs more than a check does.
 */
public final class Anchor {
  private final long bits;
  private final String spelling;

  Anchor(Reply reply) {
    bits = reply.number();
    spelling = reply.text();
  }

  /**
   * Reads {@code 2027-01-31}, or RFC 9557 as in {@code 2027-01-31T09:00[Asia/Seoul]}. The default
   * zone is UTC.
   *
   * @throws IllegalArgumentException if it is not a date in the years 1900 to 2900
   */
  public static Anchor parse(String text) {
    try (Frame frame = Frames.claim(Frames.NO_HANDLE)) {
      return new Anchor(new Reply(Native.anchorParse(frame.put(text).address())));
    }
  }

  /** The start of that day in UTC. */
  public static Anchor of(LocalDate date) {
    return parse(date.toString());
  }

  /** That local time in that zone, to the second. */
  public static Anchor of(ZonedDateTime time) {
    // Without the offset, on which the JDK's zone data and the system's may disagree.
    String zone = time.getZone().getId().replaceFirst("^(UTC?|GMT)(?=[+-])|^(Z|UT)$", "");
    return parse(time.toLocalDateTime() + (zone.isEmpty() ? "" : "[" + zone + "]"));
  }

  /** Null is no anchor. */
  static long bits(Anchor anchor) {
    return anchor == null ? 0 : anchor.bits;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Anchor anchor && bits == anchor.bits;
  }

  @Override
  public int hashCode() {
    return Long.hashCode(bits);
  }

  /** The spelling, which {@link #parse} reads back. */
  @Override
  public String toString() {
    return spelling;
  }
}
