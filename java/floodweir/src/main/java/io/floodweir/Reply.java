package io.floodweir;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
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

  <T> Optional<T> optional(Function<Reply, T> value) {
    return flag() ? Optional.of(value.apply(this)) : Optional.empty();
  }

  /** Throws if the result is a file's error, and else returns the rest of it. */
  Reply orIoError() throws IOException {
    if (!flag()) {
      throw new IOException(text());
    }
    return this;
  }

  /** Reads a value that crossed by name. It is null if Rust's was {@code None}. */
  <T> T as(Class<T> type) {
    return type.cast(Records.bind(tree(), type));
  }

  <T> List<T> listOf(Class<T> type) {
    return ((List<?>) tree()).stream().map(item -> type.cast(Records.bind(item, type))).toList();
  }

  private Object tree() {
    return switch (integer()) {
      case 'b' -> flag();
      case 's' -> text();
      case 'i' -> number();
      case 'f' -> bytes.getDouble();
      case '[' -> {
        List<Object> items = new ArrayList<>();
        for (long left = number(); left > 0; left--) {
          items.add(tree());
        }
        yield items;
      }
      case '{' -> {
        Map<String, Object> fields = new HashMap<>();
        for (long left = number(); left > 0; left--) {
          fields.put(text(), tree());
        }
        yield fields;
      }
      default -> null;
    };
  }
}
