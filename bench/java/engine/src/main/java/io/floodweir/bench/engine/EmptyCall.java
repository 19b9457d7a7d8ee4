package io.floodweir.bench.engine;

/** A JNI call that does nothing. `make bench-java` builds it from bench/c/empty_jni.c. */
final class EmptyCall {
  static {
    System.load(System.getenv("FLOODWEIR_EMPTY_JNI"));
  }

  private EmptyCall() {}

  static native long call(long value);
}
