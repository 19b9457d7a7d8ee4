package io.floodweir.bench.soak;

/** A figure of the soak, and the range that it must be in. */
record Check(String name, long measured, long least, long most) {}
