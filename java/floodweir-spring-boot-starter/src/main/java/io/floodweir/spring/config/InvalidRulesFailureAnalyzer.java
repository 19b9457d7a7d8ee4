package io.floodweir.spring.config;

import io.floodweir.InvalidRulesException;
import org.springframework.boot.diagnostics.FailureAnalysis;
import org.springframework.boot.diagnostics.FailureAnalyzer;

/** Reports mistakes in the rules by their place, with no stack trace. */
final class InvalidRulesFailureAnalyzer implements FailureAnalyzer {
  @Override
  public FailureAnalysis analyze(Throwable failure) {
    for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
      if (cause instanceof InvalidRulesException refusal
          && isAboutTheFile(refusal.problems().get(0))) {
        return new FailureAnalysis(
            "The state file of the rate limits cannot be used:\n\n"
                + cause.getMessage().indent(4).stripTrailing(),
            "Stop the other process that has it, or set floodweir.state-file to a file of this service's own, in a folder that it can write. In tests, give each application context its own file.",
            cause);
      }
      if (cause instanceof InvalidRulesException || cause instanceof InvalidSettingException) {
        return new FailureAnalysis(
            "The rate limits are not valid:\n\n" + cause.getMessage().indent(4).stripTrailing(),
            "Correct each of these settings.",
            cause);
      }
    }
    return null;
  }

  /** A mistake in the setting itself has the place where it was written. */
  private static boolean isAboutTheFile(InvalidRulesException.Problem problem) {
    return problem.name().equals("floodweir.state-file") && problem.origin().isEmpty();
  }
}
