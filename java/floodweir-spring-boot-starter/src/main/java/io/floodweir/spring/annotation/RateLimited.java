package io.floodweir.spring.annotation;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.springframework.aot.hint.annotation.Reflective;
import org.springframework.core.annotation.AliasFor;

/**
 * Charges each call of a bean's method to one of {@code floodweir.limiters}. On a class, it covers
 * every public method that has no annotation of its own.
 *
 * <p>A refused call does not run. It goes to the {@link #fallback}, or else fails with {@link
 * RateLimitedException}. A method that returns {@code CompletionStage}, {@code Mono} or {@code
 * Flux} never blocks its caller, and carries the exception in its result.
 *
 * <p>Under a {@code concurrent} limit, a call holds its permits until the method returns, or until
 * its {@code CompletionStage}, {@code Mono} or {@code Flux} ends or is cancelled.
 *
 * <p>Expressions are SpEL. They see the arguments as {@code #name} or {@code #p0}, the client's
 * address as {@code #ip}, and beans as <code>&#64;name</code>.
 */
@Documented
@Inherited
@Reflective(RateLimitedHints.class)
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.TYPE})
public @interface RateLimited {
  /** The same as {@link #name}. */
  @AliasFor("name")
  String value() default "";

  /** The limiter's name under {@code floodweir.limiters}. */
  @AliasFor("value")
  String name() default "";

  /** An expression for the key. Calls with no key, or a null or empty one, share one count. */
  String key() default "";

  /** An expression for the cost. The default is the limiter's {@code cost}, else 1. */
  String cost() default "";

  /** An expression for the name of one of the limiter's {@code plans}. */
  String plan() default "";

  /**
   * An expression for the caller's billing date, for calendar limits: a {@code LocalDate}, a {@code
   * ZonedDateTime}, an {@link io.floodweir.Anchor}, or text that spells one. Null is none.
   */
  String anchor() default "";

  /**
   * How long a call may be delayed, such as {@code 500ms}. The default is the limiter's {@code
   * max-wait}, else no wait.
   */
  String maxWait() default "";

  /**
   * The name of a method of the same class that answers refused calls. It takes the same arguments
   * or none, optionally followed by the {@link RateLimitedException}, and returns the same type.
   */
  String fallback() default "";
}
