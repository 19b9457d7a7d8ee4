/** The limiter behind Spring Cloud Gateway's {@code RequestRateLimiter} filter. */
package io.floodweir.spring.gateway;
