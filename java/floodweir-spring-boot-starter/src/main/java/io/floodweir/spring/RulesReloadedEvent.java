package io.floodweir.spring;

import io.floodweir.Rules;

/** Published once new rules are in force. */
public record RulesReloadedEvent(Rules rules) {}
