package io.floodweir;

import java.util.Arrays;
import java.util.Objects;

/** Names and values in turn, in an array that is null while there are none. */
final class Pairs {
  private Pairs() {}

  /** Returns the array that has the pair, or the same one if the value is null. */
  static String[] add(String[] pairs, String name, String value) {
    Objects.requireNonNull(name, "name");
    if (value == null) {
      return pairs;
    }
    int used = pairs == null ? 0 : used(pairs);
    String[] room =
        pairs == null
            ? new String[4]
            : used < pairs.length ? pairs : Arrays.copyOf(pairs, 2 * used);
    room[used] = name;
    room[used + 1] = value;
    return room;
  }

  static void put(Frame frame, String[] pairs) {
    int used = pairs == null ? 0 : used(pairs);
    frame.put(used / 2);
    for (int i = 0; i < used; i++) {
      frame.put(pairs[i]);
    }
  }

  /** Searches by halves, because a client decides how often a header is repeated. */
  private static int used(String[] pairs) {
    return -1 - Arrays.binarySearch(pairs, "", (slot, unused) -> slot == null ? 1 : -1);
  }
}
