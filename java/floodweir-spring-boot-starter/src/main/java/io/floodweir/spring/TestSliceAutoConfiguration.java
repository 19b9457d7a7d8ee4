package io.floodweir.spring;

import org.springframework.boot.autoconfigure.AutoConfiguration;

/**
 * Marks a test slice, which leaves the {@code state-file} alone. Cached slices run side by side,
 * and only one set of rules can have the file.
 */
@AutoConfiguration
public final class TestSliceAutoConfiguration {
  TestSliceAutoConfiguration() {}
}
