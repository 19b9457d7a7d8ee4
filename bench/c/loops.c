// What a C program does, for bench/rust/src/bin/c.rs to time. Each loop sums what a caller reads.
#include <floodweir.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void must(floodweir_result result) {
    if (result != FLOODWEIR_OK) {
        fprintf(stderr, "%s\n", floodweir_last_error());
        exit(1);
    }
}

enum { BATCH = 64 };

void *make_limiter(const char *limit, uint64_t max_keys) {
    floodweir_options options;
    floodweir_limiter *limiter;
    must(floodweir_options_init(&options, sizeof options));
    options.max_keys = max_keys;
    must(floodweir_limiter_new(limit, &options, &limiter));
    return limiter;
}

void *make_rules(const char *yaml, uint64_t max_keys) {
    (void)max_keys;
    floodweir_rules *rules;
    must(floodweir_rules_from_yaml(yaml, strlen(yaml), NULL, &rules));
    return rules;
}

uint64_t check_keys(const floodweir_limiter *limiter, const floodweir_str *keys, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        floodweir_decision d;
        must(floodweir_limiter_check(limiter, keys[i].data, keys[i].len, 1, &d));
        sum += d.remaining;
    }
    return sum;
}

uint64_t acquire_keys(const floodweir_limiter *limiter, const floodweir_str *keys, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        bool allowed;
        must(floodweir_limiter_try_acquire(limiter, keys[i].data, keys[i].len, 1, &allowed));
        sum += allowed;
    }
    return sum;
}

// These two take a multiple of BATCH keys.
uint64_t acquire_batches(const floodweir_limiter *limiter, const floodweir_str *keys,
                         size_t count) {
    uint64_t sum = 0;
    for (size_t start = 0; start < count; start += BATCH) {
        bool allowed[BATCH];
        must(floodweir_limiter_try_acquire_many(limiter, keys + start, NULL, BATCH, allowed));
        for (size_t i = 0; i < BATCH; i++)
            sum += allowed[i];
    }
    return sum;
}

uint64_t check_batches(const floodweir_limiter *limiter, const floodweir_str *keys, size_t count) {
    uint64_t sum = 0;
    for (size_t start = 0; start < count; start += BATCH) {
        floodweir_decision decisions[BATCH];
        must(floodweir_limiter_check_many(limiter, keys + start, NULL, BATCH, decisions));
        for (size_t i = 0; i < BATCH; i++)
            sum += decisions[i].outcome == FLOODWEIR_ALLOWED;
    }
    return sum;
}

static uint64_t read_and_free(floodweir_verdict *verdict) {
    uint64_t sum = 0;
    for (size_t i = 0; i < verdict->header_count; i++)
        sum += verdict->headers[i].value.len;
    floodweir_verdict_free(verdict);
    return sum;
}

static const floodweir_request request = {.size = sizeof request,
                                          .method = {"GET", 3},
                                          .target = {"/api/orders/7", 13},
                                          .peer = {"192.0.2.1", 9}};

uint64_t check_requests(const floodweir_rules *rules, const floodweir_str *users, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        floodweir_identity caller = {.size = sizeof caller, .user = users[i]};
        floodweir_verdict *verdict;
        must(floodweir_rules_check(rules, &request, &caller, &verdict));
        sum += read_and_free(verdict);
    }
    return sum;
}

uint64_t run_tickets(const floodweir_rules *rules, const floodweir_str *users, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        floodweir_identity caller = {.size = sizeof caller, .user = users[i]};
        floodweir_ticket *ticket;
        floodweir_verdict *verdict;
        must(floodweir_rules_begin(rules, &request, &caller, &ticket));
        must(floodweir_ticket_wait(ticket, &verdict));
        sum += read_and_free(verdict);
        must(floodweir_ticket_end(ticket, 200, NULL));
        floodweir_ticket_free(ticket);
    }
    return sum;
}
