package io.floodweir;

import java.util.Objects;

/** A key of either type, for the calls that are not worth a path of their own for each. */
record Key(String text, byte[] bytes) {
  static Key of(String key) {
    return new Key(Objects.requireNonNull(key, "key"), null);
  }

  /** Copies the key, because the call may outlive the caller's hold on the array. */
  static Key of(byte[] key) {
    return new Key(null, key.clone());
  }

  Frame putInto(Frame frame) {
    return text != null ? frame.put(text) : frame.put(bytes);
  }
}
