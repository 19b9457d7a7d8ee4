package io.floodweir.spring.config;

import io.floodweir.InvalidRulesException;
import org.springframework.boot.diagnostics.FailureAnalysis;
import org.springframework.boot.diagnostics.FailureAnalyzer;

/** Reports mistakes in the rules by their place, with no stack trace. */
final class InvalidRulesFailureAnalyzer implements FailureAnalyzer {
  @Override
  public FailureAnalysis analyze(Throwable failure) {
    for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
      if (cause instanceof InvalidRulesException || cause instanceof InvalidSettingException) {
        return new FailureAnalysis(
            "The rate limits are not valid:\n\n" + cause.getMessage().indent(4).stripTrailing(),
            "Correct each of these settings.",
            cause);
      }
    }
    return null;
  }
}
