package io.floodweir.spring;

import java.util.stream.Stream;
import org.springframework.boot.diagnostics.AbstractFailureAnalyzer;
import org.springframework.boot.diagnostics.FailureAnalysis;

/** Reports a native library that cannot load by the loader's own message, which has the fix. */
final class NativeLibraryFailureAnalyzer extends AbstractFailureAnalyzer<UnsatisfiedLinkError> {
  @Override
  protected FailureAnalysis analyze(Throwable failure, UnsatisfiedLinkError cause) {
    boolean isOurs =
        Stream.of(cause.getStackTrace())
            .anyMatch(frame -> frame.getClassName().equals("io.floodweir.Native"));
    return isOurs
        ? new FailureAnalysis(
            "The rate limiter's native library did not load:\n\n    " + cause.getMessage(),
            "Do as that says, or start with no rate limits by setting floodweir.enabled=false.",
            cause)
        : null;
  }
}
