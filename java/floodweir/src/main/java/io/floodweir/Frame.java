package io.floodweir;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.CharBuffer;
import java.nio.charset.CharsetEncoder;
import java.nio.charset.CodingErrorAction;
import java.nio.charset.StandardCharsets;

/**
 * Native memory that one call owns: its arguments go in, and its numbers come back.
 *
 * <p>Every call from native code into the JVM costs more than a whole decision, so strings are
 * written here, and JNI carries an address. The layout is little-endian and unaligned: the capacity
 * as a long, then longs, and texts as an int length and UTF-8.
 */
final class Frame implements AutoCloseable {
  private static final int START = Long.BYTES;
  private static final int USUAL_CAPACITY = 4096;
  private static final int MAX_CAPACITY = 64 << 20;
  private static final long HIGH_BITS = 0x8080808080808080L;
  private static final VarHandle WORDS =
      MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);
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
  private final byte[] staging = new byte[1024];
  private final CharBuffer chars = CharBuffer.allocate(128);
  private final CharsetEncoder utf8 =
      StandardCharsets.UTF_8.newEncoder().onMalformedInput(CodingErrorAction.REPLACE);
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
    return buffer.getLong(START + index * Long.BYTES);
  }

  Frame put(long value) {
    int at = reserve(Long.BYTES);
    buffer.putLong(at, value);
    position = at + Long.BYTES;
    return this;
  }

  Frame put(boolean value) {
    return put(value ? 1 : 0);
  }

  Frame put(byte[] bytes) {
    int at = reserve((long) Integer.BYTES + bytes.length);
    buffer.putInt(at, bytes.length).put(at + Integer.BYTES, bytes);
    position = at + Integer.BYTES + bytes.length;
    return this;
  }

  Frame put(String text) {
    int start = (int) position;
    position = start + Integer.BYTES;
    append(text);
    buffer.putInt(start, (int) position - start - Integer.BYTES);
    return this;
  }

  /** Writes one text, without the garbage of joining its parts first. */
  Frame put(String first, String separator, String last) {
    int start = (int) position;
    put(first).append(separator);
    append(last);
    buffer.putInt(start, (int) position - start - Integer.BYTES);
    return this;
  }

  Frame putOrEmpty(String text) {
    return put(text == null ? "" : text);
  }

  /** Makes room for this many more bytes, and returns where they start. */
  int reserve(long bytes) {
    if (position + bytes > buffer.capacity()) {
      grow(position + bytes);
    }
    return (int) position;
  }

  private void append(String text) {
    if (!isLatin1(text) || !appendAscii(text)) {
      encode(text);
    }
  }

  /** For a string that is stored as bytes, the JIT removes this loop. */
  private static boolean isLatin1(String text) {
    for (int i = 0; i < text.length(); i++) {
      if (text.charAt(i) > 0xFF) {
        return false;
      }
    }
    return true;
  }

  /** Copies a word at a time, and keeps the copy if no byte had its high bit set. */
  @SuppressWarnings("deprecation") // The one getBytes that does not allocate, exact for Latin-1.
  private boolean appendAscii(String text) {
    int length = text.length();
    if (length > staging.length - Long.BYTES) {
      return false;
    }
    int at = reserve(length + Long.BYTES);
    text.getBytes(0, length, staging, 0);
    long seen = 0;
    int done = 0;
    for (; done < length - 7; done += Long.BYTES) {
      long word = (long) WORDS.get(staging, done);
      buffer.putLong(at + done, word);
      seen |= word;
    }
    long tail = (long) WORDS.get(staging, done) & ~(-1L << Byte.SIZE * (length - done));
    buffer.putLong(at + done, tail);
    if (((seen | tail) & HIGH_BITS) != 0) {
      return false;
    }
    position = at + length;
    return true;
  }

  private void encode(String text) {
    int length = text.length();
    int at = reserve(3L * length);
    buffer.position(at);
    utf8.reset();
    chars.clear();
    for (int done = 0; done < length; ) {
      int count = Math.min(chars.remaining(), length - done);
      text.getChars(done, done + count, chars.array(), chars.position());
      done += count;
      chars.limit(chars.position() + count).position(0);
      utf8.encode(chars, buffer, done == length);
      chars.compact();
    }
    position = buffer.position();
  }

  private void grow(long needed) {
    if (needed > MAX_CAPACITY) {
      throw new IllegalArgumentException(
          "The text of this call is too large: it may take %d MiB".formatted(MAX_CAPACITY >> 20));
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
