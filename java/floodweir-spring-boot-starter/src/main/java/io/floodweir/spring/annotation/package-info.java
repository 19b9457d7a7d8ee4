/** Limits on methods: {@link io.floodweir.spring.annotation.RateLimited} and what applies it. */
package io.floodweir.spring.annotation;
