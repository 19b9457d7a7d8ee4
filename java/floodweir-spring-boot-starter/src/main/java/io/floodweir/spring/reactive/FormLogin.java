package io.floodweir.spring.reactive;

import java.util.HashSet;
import java.util.Set;
import reactor.core.publisher.Mono;
import reactor.util.context.ContextView;

/**
 * Tells a caller whom a form signed in from one who was signed in before its password was read.
 *
 * <p>It compares {@linkplain Logins#holder holders} and not callers, since a holder that parses a
 * token makes a new caller each time.
 */
final class FormLogin {
  private final Logins logins;
  private final Set<Object> holders = new HashSet<>();
  private Set<Object> earlierHolders = Set.of();
  private boolean readInsideSecurity;
  private String username;

  /** The first context with the newest holder, if that came after the password was read. */
  private ContextView newest;

  FormLogin(Logins logins) {
    this.logins = logins;
  }

  synchronized void onWrite(ContextView context) {
    Object holder = logins.holder(context);
    if (holder != null && holders.add(holder) && readInsideSecurity) {
      newest = context;
    }
  }

  /** The last read counts, since filters ahead of the login, such as CSRF's, read the form too. */
  synchronized void onPasswordRead(ContextView context, String username) {
    onWrite(context);
    earlierHolders = Set.copyOf(holders);
    readInsideSecurity = logins.holder(context) != null;
    this.username = username;
    newest = null;
  }

  synchronized boolean predatesPassword(ContextView context) {
    Object holder = logins.holder(context);
    return holder != null && earlierHolders.contains(holder);
  }

  /**
   * The context of the success handler, if it ran. A user look-up may also write a caller, to run
   * as a system account, so the caller must look like the result of a password check.
   */
  synchronized Mono<ContextView> successContext() {
    String name = username;
    return Mono.justOrEmpty(newest)
        .filterWhen(
            context ->
                logins
                    .caller()
                    .map(caller -> logins.isLoginOf(caller, name))
                    .contextWrite(context));
  }
}
