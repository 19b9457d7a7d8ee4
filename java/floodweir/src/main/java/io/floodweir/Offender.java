package io.floodweir;

/**
 * One of the identities that {@link Rules} refuse most.
 *
 * @param rule the rule that refused it
 * @param identity such as {@code ip=192.0.2.1}, with secrets masked
 * @param count an estimate of its refusals
 */
public record Offender(String rule, String identity, long count) {}
