package io.floodweir.spring.config;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;

/** The segments of a property's name after {@code floodweir}, up to the index of a list. */
record PropertyPath(List<String> segments) {
  static final String PREFIX = "floodweir.";
  private static final Pattern SEGMENT = Pattern.compile("\\[([^]]*)]|([^.\\[]+)");
  private static final Pattern SEPARATOR = Pattern.compile("[-_.]");
  private static final Pattern INDEX = Pattern.compile("\\d+");

  static boolean isOurs(String name) {
    return name.regionMatches(true, 0, PREFIX, 0, PREFIX.length());
  }

  /** Equal for all spellings of one setting, and for all the elements of one list. */
  static PropertyPath of(String name) {
    List<String> segments = new ArrayList<>();
    for (var found : SEGMENT.matcher(name.substring(PREFIX.length())).results().toList()) {
      String segment = found.group(1) == null ? found.group(2) : found.group(1);
      if (isFollowedByName(segments)) {
        segments.add(segment);
      } else if (INDEX.matcher(segment).matches()) {
        break;
      } else {
        segments.add(relaxed(segment));
      }
    }
    return new PropertyPath(segments);
  }

  /** What is left of a name once Spring's spellings of it no longer differ. */
  static String relaxed(String name) {
    return SEPARATOR.matcher(name).replaceAll("").toLowerCase(Locale.ROOT);
  }

  /** Whether the user chooses the next segment: it names a rule, a limiter or a plan. */
  private static boolean isFollowedByName(List<String> before) {
    return before.size() == 1 && List.of("rules", "limiters").contains(before.get(0))
        || before.size() == 3 && before.get(2).equals("plans");
  }

  boolean isAbove(PropertyPath other) {
    return other.segments.size() > segments.size()
        && other.segments.subList(0, segments.size()).equals(segments);
  }
}
