package io.floodweir;

import java.time.Instant;

/**
 * One of the identities that {@link Rules} refuse most.
 *
 * @param rule the rule that refused it
 * @param identity such as {@code ip=192.0.2.1}, with secrets masked
 * @param count an estimate of its refusals in the last 5 to 10 minutes
 * @param lastRefused when it was last refused
 */
public record Offender(String rule, String identity, long count, Instant lastRefused) {}
