package io.floodweir.spring.reactive;

import java.security.Principal;
import reactor.core.publisher.Mono;
import reactor.util.context.ContextView;

/** What the filters need to know of Spring Security, which may be absent. */
interface Logins {
  Logins NONE = Mono::empty;

  /** The signed-in caller in the subscriber's context, if any. */
  Mono<Principal> caller();

  /** The value under which Security keeps the caller in a context, or null. */
  default Object holder(ContextView context) {
    return null;
  }

  /** Whether a check of a form's password could have made this caller. The name may be null. */
  default boolean isLoginOf(Principal caller, String username) {
    return false;
  }
}
