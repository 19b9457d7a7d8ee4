package io.floodweir;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.temporal.ChronoUnit;
import java.time.zone.ZoneOffsetTransition;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

/** Compares the boundaries of calendar limits with those that {@code java.time} works out. */
class CalendarTest {
  // The JDK's zone data and the system's may differ in version, so these are years long past.
  // They have clock changes at midnight, of half an hour, and of a day.
  private static final List<String> ZONES =
      List.of(
          "UTC",
          "+05:45",
          "Asia/Seoul",
          "America/New_York",
          "Europe/London",
          "Europe/Dublin",
          "America/Sao_Paulo",
          "America/Havana",
          "America/St_Johns",
          "Australia/Lord_Howe",
          "Pacific/Apia",
          "Pacific/Chatham");
  private static final Instant FIRST = Instant.parse("1999-01-01T00:00:00Z");
  private static final int DAYS = 14 * 365;
  private static final List<ChronoUnit> UNITS =
      List.of(ChronoUnit.DAYS, ChronoUnit.WEEKS, ChronoUnit.MONTHS, ChronoUnit.YEARS);

  private final Random random = new Random(13);

  @Test
  void everyBoundaryIsTheAnchorPlusWholeUnits() {
    for (int round = 0; round < 1500; round++) {
      ZoneId zone = ZoneId.of(ZONES.get(random.nextInt(ZONES.size())));
      ChronoUnit unit = UNITS.get(random.nextInt(UNITS.size()));
      Instant near = FIRST.plusSeconds(random.nextLong(DAYS * 86_400L));
      ZoneOffsetTransition change = zone.getRules().nextTransition(near);
      if (change != null
          && change.getInstant().isBefore(near.plus(Duration.ofDays(365)))
          && random.nextBoolean()) {
        near = change.getInstant();
      }
      LocalDateTime origin = origin(zone, unit, near);
      Anchor anchor = Anchor.parse(origin + "[" + zone + "]");
      Limit limit = Limit.calendar(1, unit);
      boolean isOwn = random.nextBoolean();

      Instant time = near.minus(unit.getDuration());
      ManualClock clock = new ManualClock(time);
      try (Limiter limiter =
          Limiter.builder(isOwn ? limit : limit.withAnchor(anchor)).clock(clock).build()) {
        for (int window = 0; window < 3; window++) {
          Instant end = boundaryAfter(time, origin, zone, unit);
          String what = "%s from %s at %s".formatted(unit, anchor, time);
          Decision first = limiter.check("k", 1, isOwn ? anchor : null);
          assertThat(first.isAllowed()).as(what).isTrue();
          assertThat(time.plus(first.resetAfter())).as(what).isEqualTo(end);
          clock.set(end.minusNanos(1));
          assertThat(limiter.check("k", 1, isOwn ? anchor : null).isAllowed()).as(what).isFalse();
          clock.set(end);
          time = end;
        }
      }
    }
  }

  /**
   * Often the end of a month, a leap day, or a time that a nearby clock change skips or repeats.
   */
  private LocalDateTime origin(ZoneId zone, ChronoUnit unit, Instant near) {
    LocalDateTime any =
        LocalDateTime.of(1990, 1, 1, 0, 0).plusSeconds(random.nextLong(40L * 365 * 86_400));
    ZoneOffsetTransition change = zone.getRules().nextTransition(near.minus(unit.getDuration()));
    return switch (random.nextInt(4)) {
      case 0 -> any.withMonth(1).withDayOfMonth(29 + random.nextInt(3));
      case 1 -> any.with(LocalDate.of(2004, 2, 29));
      case 2 ->
          change == null
              ? any
              : change
                  .getDateTimeBefore()
                  .plusMinutes(15L * (random.nextInt(11) - 5))
                  .plus(random.nextInt(21) - 10, unit);
      default -> any;
    };
  }

  private static Instant boundaryAfter(
      Instant time, LocalDateTime origin, ZoneId zone, ChronoUnit unit) {
    for (long count = unit.between(origin, LocalDateTime.ofInstant(time, zone)) - 3; ; count++) {
      Instant boundary = origin.plus(count, unit).atZone(zone).toInstant();
      if (boundary.isAfter(time)) {
        return boundary;
      }
    }
  }
}
