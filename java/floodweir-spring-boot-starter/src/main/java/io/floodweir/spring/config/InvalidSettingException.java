package io.floodweir.spring.config;

/** A mistake that the starter finds before the engine sees the rules. */
final class InvalidSettingException extends IllegalArgumentException {
  private static final long serialVersionUID = 1;

  InvalidSettingException(String origin, String name, String message) {
    super(origin + ": " + name + ": " + message);
  }
}
