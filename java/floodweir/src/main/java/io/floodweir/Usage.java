package io.floodweir;

import java.time.Instant;

/**
 * Where one key stands against a limiter's limit.
 *
 * @param limit the limit's spelling
 * @param used the cost that counts against it, debt included, or the permits that are held
 * @param granted what has been added to the current window
 * @param remaining the largest cost that would pass now
 * @param resetsAt when the whole capacity is back; for a calendar or fixed window, its end
 * @param degraded whether Redis did not answer, so that the figures are only this node's
 */
public record Usage(
    String limit, long used, long granted, long remaining, Instant resetsAt, boolean degraded) {}
