package io.floodweir.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;

/** Matches unless {@code floodweir.enabled} is {@code false}. */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.TYPE, ElementType.METHOD})
// With no havingValue, a misspelt value keeps the limits on, and is then refused with the rules.
@ConditionalOnProperty(name = "floodweir.enabled", matchIfMissing = true)
public @interface ConditionalOnFloodweir {}
