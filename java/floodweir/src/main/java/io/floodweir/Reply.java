package io.floodweir;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;

/** Reads a native result, in the order in which {@code reply.rs} wrote it. */
final class Reply {
  private final ByteBuffer bytes;

  Reply(byte[] bytes) {
    this.bytes = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }

  int position() {
    return bytes.position();
  }

  Reply from(int position) {
    bytes.position(position);
    return this;
  }

  Reply skipText() {
    int length = bytes.getInt();
    return from(position() + length);
  }

  long number() {
    return bytes.getLong();
  }

  int integer() {
    return (int) number();
  }

  double real() {
    return bytes.getDouble();
  }

  boolean flag() {
    return number() != 0;
  }

  Duration duration() {
    return Arguments.duration(number());
  }

  String text() {
    int length = bytes.getInt();
    int start = bytes.position();
    bytes.position(start + length);
    return new String(bytes.array(), start, length, StandardCharsets.UTF_8);
  }

  List<String> texts() {
    return list(Reply::text);
  }

  <T> Optional<T> optional(Function<Reply, T> value) {
    return flag() ? Optional.of(value.apply(this)) : Optional.empty();
  }

  <T> List<T> list(Function<Reply, T> item) {
    List<T> items = new ArrayList<>();
    for (long left = number(); left > 0; left--) {
      items.add(item.apply(this));
    }
    return Collections.unmodifiableList(items);
  }

  <T> Map<String, T> map(Function<Reply, T> value) {
    Map<String, T> entries = new LinkedHashMap<>();
    for (long left = number(); left > 0; left--) {
      entries.put(text(), value.apply(this));
    }
    return Collections.unmodifiableMap(entries);
  }
}
