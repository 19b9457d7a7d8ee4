package io.floodweir;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * Native memory that one call owns: its arguments go in, and its numbers come back.
 *
 * <p>Every call from native code into the JVM costs more than a whole decision, so strings are
 * written here, and JNI carries an address. The layout is little-endian and unaligned: the capacity
 * as a long, then longs, and texts as an int length and UTF-8.
 */
final class Frame implements AutoCloseable {
  static final int START = Long.BYTES;

  /** Enough for a hundred keys and their decisions. */
  private static final int USUAL_CAPACITY = 16 << 10;

  private static final int MAX_CAPACITY = 64 << 20;

  // Unlike ByteBuffer's own methods, these are inlined whatever other buffers the JIT has seen.
  static final VarHandle LONGS =
      MethodHandles.byteBufferViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);
  private static final VarHandle INTS =
      MethodHandles.byteBufferViewVarHandle(int[].class, ByteOrder.LITTLE_ENDIAN);
  private static final VarHandle TAGS;

  static {
    try {
      TAGS = MethodHandles.lookup().findVarHandle(Frame.class, "tags", long.class);
    } catch (ReflectiveOperationException e) {
      throw new AssertionError(e);
    }
  }

  // The JVM keeps longs in order, so the padding gives the two written fields their own cache line.
  long before0, before1, before2, before3, before4, before5, before6;
  private volatile long tags;
  private long position;
  long after0, after1, after2, after3, after4, after5, after6;

  private final ByteBuffer usual = ByteBuffer.allocateDirect(USUAL_CAPACITY);
  private final Utf8 utf8 = new Utf8();
  private ByteBuffer buffer;
  private long address;

  Frame() {
    use(usual);
  }

  boolean tryClaim(long claim) {
    if (!TAGS.compareAndSet(this, 0L, claim)) {
      return false;
    }
    position = START;
    return true;
  }

  long tags() {
    return tags;
  }

  @Override
  public void close() {
    try {
      if (buffer != usual) {
        use(usual);
      }
    } finally {
      TAGS.setRelease(this, 0L);
    }
  }

  /** The address to pass, valid until the next write. */
  long address() {
    return address;
  }

  /** One of the numbers that the native call left. */
  long word(int index) {
    return (long) LONGS.get(buffer, START + index * Long.BYTES);
  }

  Frame put(long value) {
    int at = reserve(Long.BYTES);
    LONGS.set(buffer, at, value);
    advance(Long.BYTES);
    return this;
  }

  Frame put(boolean value) {
    return put(value ? 1 : 0);
  }

  Frame put(byte[] bytes) {
    int start = startText();
    append(bytes, bytes.length);
    return endText(start);
  }

  Frame put(String text) {
    int start = startText();
    utf8.append(text, this);
    return endText(start);
  }

  /** Writes one text, without the garbage of joining its parts first. */
  Frame put(String first, String separator, String last) {
    int start = startText();
    utf8.append(first, this);
    utf8.append(separator, this);
    utf8.append(last, this);
    return endText(start);
  }

  Frame putOrEmpty(String text) {
    return text == null ? endText(startText()) : put(text);
  }

  /** Leaves room for what the native call writes. */
  Frame skip(long bytes) {
    reserve(bytes);
    position += bytes;
    return this;
  }

  /** Makes room for this many more bytes, and returns where they start. */
  int reserve(long bytes) {
    if (position + bytes > buffer.capacity()) {
      grow(position + bytes);
    }
    return (int) position;
  }

  /** Keeps this many bytes that were written to the {@link #buffer()} after {@link #reserve}. */
  void advance(int bytes) {
    position += bytes;
  }

  ByteBuffer buffer() {
    return buffer;
  }

  void append(byte[] bytes, int length) {
    int at = reserve(length);
    buffer.put(at, bytes, 0, length);
    advance(length);
  }

  private int startText() {
    int start = reserve(Integer.BYTES);
    advance(Integer.BYTES);
    return start;
  }

  private Frame endText(int start) {
    INTS.set(buffer, start, (int) position - start - Integer.BYTES);
    return this;
  }

  private void grow(long needed) {
    if (needed > MAX_CAPACITY) {
      throw new IllegalArgumentException(
          "This call is too large: its text or batch may take %d MiB"
              .formatted(MAX_CAPACITY >> 20));
    }
    // Not allocateDirect, whose memory would stay until a collection.
    ByteBuffer larger = Native.bufferNew((int) Math.min(MAX_CAPACITY, needed + needed / 2));
    use(larger.put(0, buffer, 0, buffer.capacity()));
  }

  private void use(ByteBuffer next) {
    ByteBuffer previous = buffer;
    long previousAddress = address;
    address = Native.bufferAddress(next);
    buffer = next.order(ByteOrder.LITTLE_ENDIAN).putLong(0, next.capacity());
    if (previous != null && previous != usual) {
      Native.bufferFree(previousAddress, previous.capacity());
    }
  }
}
