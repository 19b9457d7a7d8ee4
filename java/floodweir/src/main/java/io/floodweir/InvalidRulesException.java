package io.floodweir;

import java.io.Serializable;
import java.util.List;

/** Rules were refused. The message has a line for each mistake, with its place and its fix. */
public final class InvalidRulesException extends IllegalArgumentException {
  private static final long serialVersionUID = 1;

  /** The mistakes, in an array because that is serializable. */
  private final Problem[] problems;

  /**
   * One mistake.
   *
   * @param origin where it is, such as {@code application.yml:12:5}
   * @param name the setting, such as {@code floodweir.rules.api.limit}
   * @param message the cause and the fix
   */
  public record Problem(String origin, String name, String message) implements Serializable {}

  private InvalidRulesException(String message, List<Problem> problems) {
    super(message);
    this.problems = problems.toArray(Problem[]::new);
  }

  /** Throws if the result is a refusal, and else returns the rest of it. */
  static Reply check(byte[] result) {
    Reply reply = new Reply(result);
    if (!reply.flag()) {
      throw new InvalidRulesException(reply.text(), reply.listOf(Problem.class));
    }
    return reply;
  }

  /** Every mistake that was found. */
  public List<Problem> problems() {
    return List.of(problems);
  }
}
