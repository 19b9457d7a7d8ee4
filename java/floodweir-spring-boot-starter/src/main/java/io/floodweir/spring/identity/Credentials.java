package io.floodweir.spring.identity;

/** Tells passwords, which can be guessed, from sessions and tokens, which cannot. */
public final class Credentials {
  private Credentials() {}

  /** Whether an {@code Authorization} header, which may be null, stands for a password. */
  public static boolean isPassword(String authorization) {
    if (authorization == null) {
      return false;
    }
    String value = authorization.trim();
    return value.regionMatches(true, 0, "Basic", 0, 5)
        || value.regionMatches(true, 0, "Digest", 0, 6);
  }
}
