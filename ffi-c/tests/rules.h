// What the C tests of quotas and permits share.
#ifndef RULES_H
#define RULES_H

#include <stdarg.h>

#include "check.h"

// 2027-01-02T00:00:00Z
#define START (UINT64_C(1798848000) * SECOND)
#define DAY (86400 * SECOND)

// The `redis:` setting for rules that share nothing with any others, or nothing.
static inline const char *redis_setting(bool is_shared) {
    static char text[512];
    static int count;
    snprintf(text, sizeof text,
             "redis: {url: '%s', application: a%d, timeout: 60s, startup-wait: 60s},", redis_url(),
             count++);
    return is_shared ? text : "";
}

// `format` makes the inside of the `floodweir:` block. `clock` may be NULL.
__attribute__((format(printf, 2, 3))) static inline floodweir_rules *load(floodweir_clock *clock,
                                                                          const char *format, ...) {
    char block[1024], yaml[1100];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(block, sizeof block, format, arguments);
    va_end(arguments);
    snprintf(yaml, sizeof yaml, "floodweir: {%s}", block);
    floodweir_rules_options options = {
        .size = sizeof options, .clock = clock, .flags = clock ? REDIS_USES_CLOCK : 0};
    floodweir_rules *rules;
    OK(floodweir_rules_from_yaml(yaml, strlen(yaml), &options, &rules));
    return rules;
}

static inline void keep_state(void *to, const floodweir_key_state *state) {
    *(floodweir_key_state *)to = *state;
}

// The key's state under its last limit.
static inline floodweir_key_state state_of(floodweir_rules *rules, const char *name,
                                           const char *key) {
    floodweir_key_state state;
    floodweir_account account = {.size = sizeof account, .key = floodweir_cstr(key)};
    OK(floodweir_rules_usage(rules, name, &account, keep_state, &state));
    return state;
}

static inline floodweir_reason reason_of(floodweir_ticket *ticket) {
    floodweir_verdict *verdict;
    OK(floodweir_ticket_wait(ticket, &verdict));
    floodweir_reason reason = verdict->reason;
    floodweir_verdict_free(verdict);
    return reason;
}

static inline floodweir_reason call_once(floodweir_rules *rules, const char *name,
                                         floodweir_call call) {
    floodweir_ticket *ticket;
    OK(floodweir_rules_begin_acquire(rules, name, &call, &ticket));
    floodweir_reason reason = reason_of(ticket);
    floodweir_ticket_free(ticket);
    return reason;
}

static inline floodweir_call call_of(const char *key, const uint64_t *cost) {
    return (floodweir_call){
        .size = sizeof(floodweir_call), .key = floodweir_cstr(key), .cost = cost};
}

static inline floodweir_shared *shared_limiter(const char *name, const char *limit) {
    floodweir_field timeout = {floodweir_cstr("timeout"), floodweir_cstr("60s")};
    floodweir_fleet *fleet;
    floodweir_shared *limiter;
    bool connected;
    OK(floodweir_fleet_new(redis_url(), &timeout, 1, &fleet));
    OK(floodweir_fleet_wait_connected(fleet, 60 * SECOND, &connected));
    OK(floodweir_shared_new(fleet, name, limit, NULL, &limiter));
    floodweir_fleet_free(fleet);
    return limiter;
}

#endif
