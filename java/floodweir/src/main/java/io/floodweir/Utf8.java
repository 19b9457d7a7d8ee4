package io.floodweir;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.CharBuffer;
import java.nio.charset.CharsetEncoder;
import java.nio.charset.CodingErrorAction;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** Appends to a {@link Frame} what {@code getBytes(UTF_8)} would give, without its garbage. */
final class Utf8 {
  private static final int BLOCK = 4 * Long.BYTES;
  private static final int CHUNK = 256;
  private static final long HIGH_BITS = 0x8080808080808080L;
  private static final VarHandle WORDS =
      MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);

  /** Between calls it holds only ASCII, so a block may reach past the end of a text. */
  private final byte[] ascii = new byte[CHUNK];

  private final CharBuffer chars = CharBuffer.allocate(CHUNK);
  private final ByteBuffer bytes = ByteBuffer.allocate(3 * CHUNK);
  private final CharsetEncoder encoder =
      StandardCharsets.UTF_8.newEncoder().onMalformedInput(CodingErrorAction.REPLACE);

  void append(String text, Frame frame) {
    if (text.length() > CHUNK || !isLatin1(text) || !appendAscii(text, frame)) {
      encode(text, frame);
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

  /** Copies whole blocks, and keeps the copy if no byte had its high bit set. */
  @SuppressWarnings("deprecation") // The one getBytes that does not allocate, exact for Latin-1.
  private boolean appendAscii(String text, Frame frame) {
    int length = text.length();
    int at = frame.reserve(length + BLOCK);
    text.getBytes(0, length, ascii, 0);
    long seen = copyBlock(0, frame.buffer(), at);
    for (int done = BLOCK; done < length; done += BLOCK) {
      seen |= copyBlock(done, frame.buffer(), at + done);
    }
    if ((seen & HIGH_BITS) != 0) {
      Arrays.fill(ascii, 0, length, (byte) 0);
      return false;
    }
    frame.advance(length);
    return true;
  }

  private long copyBlock(int from, ByteBuffer out, int to) {
    long a = (long) WORDS.get(ascii, from);
    long b = (long) WORDS.get(ascii, from + 8);
    long c = (long) WORDS.get(ascii, from + 16);
    long d = (long) WORDS.get(ascii, from + 24);
    Frame.LONGS.set(out, to, a);
    Frame.LONGS.set(out, to + 8, b);
    Frame.LONGS.set(out, to + 16, c);
    Frame.LONGS.set(out, to + 24, d);
    return a | b | c | d;
  }

  private void encode(String text, Frame frame) {
    int length = text.length();
    encoder.reset();
    for (int done = 0; done < length; done += chars.position()) {
      int end = Math.min(length, done + CHUNK);
      text.getChars(done, end, chars.array(), 0);
      // Half of a surrogate pair at the end of a chunk is left for the next one.
      encoder.encode(chars.limit(end - done).position(0), bytes.clear(), end == length);
      frame.append(bytes.array(), bytes.position());
    }
  }
}
