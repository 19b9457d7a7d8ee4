/**
 * Rate limiting inside the server's process.
 *
 * <ul>
 *   <li>{@link io.floodweir.Limiter} holds one {@link io.floodweir.Limit} for each of many keys.
 *   <li>{@link io.floodweir.Rules} takes HTTP requests to verdicts, by a rules file.
 *   <li>{@link io.floodweir.Fleet} makes limiters that all nodes share through Redis.
 * </ul>
 *
 * <p>A {@code String} key is the same key as its UTF-8 bytes. A negative cost or a bad setting is
 * an {@link java.lang.IllegalArgumentException}, and use after {@code close()} is an {@link
 * java.lang.IllegalStateException}. Futures that had to wait complete on a small pool of daemon
 * threads, so stages that block belong on an executor of your own.
 */
package io.floodweir;
