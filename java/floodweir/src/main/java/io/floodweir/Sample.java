package io.floodweir;

import java.util.Map;

/**
 * One series of {@link Rules#metrics()}.
 *
 * @param name its name in Prometheus, such as {@code rate_limit_blocked_total}
 * @param help what it measures
 * @param counter whether it only grows; if not, it is a gauge
 * @param labels what tells it from the other series of this name
 * @param value its value now
 */
public record Sample(
    String name, String help, boolean counter, Map<String, String> labels, double value) {}
