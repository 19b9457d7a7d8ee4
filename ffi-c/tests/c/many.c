#include "../check.h"

enum { MOST = 10000, LONG_KEY = 5000 };

static floodweir_str keys[MOST];
static uint64_t costs[MOST];
static floodweir_decision decisions[MOST + 1];
static bool allowed[MOST + 1];

static floodweir_limiter *frozen(const char *limit) {
    floodweir_options options;
    floodweir_limiter *limiter;
    OK(floodweir_options_init(&options, sizeof options));
    options.clock = floodweir_clock_new(100 * SECOND);
    OK(floodweir_limiter_new(limit, &options, &limiter));
    floodweir_clock_free(options.clock);
    return limiter;
}

static uint64_t remaining(const floodweir_limiter *limiter, const char *key) {
    floodweir_decision d;
    OK(floodweir_limiter_peek(limiter, key, strlen(key), 1, &d));
    return d.remaining;
}

// Keys are the starts of one text, so they repeat, and some are empty, long or not ASCII.
static void draw_calls(void) {
    static char text[LONG_KEY] = "ann\0\xd0\xb8\xff";
    unsigned seed = 1;
    for (size_t i = 0; i < MOST; i++) {
        size_t len = (size_t)rand_r(&seed) % (i % 3 ? 12 : LONG_KEY);
        keys[i] = (floodweir_str){len ? text : NULL, len};
        costs[i] = (uint64_t)rand_r(&seed) % 7;
    }
}

static void compare(const char *limit, size_t count, const uint64_t *given) {
    floodweir_limiter *single = frozen(limit), *whole = frozen(limit), *brief = frozen(limit);
    decisions[count].remaining = 77;
    OK(floodweir_limiter_check_many(whole, keys, given, count, decisions));
    OK(floodweir_limiter_try_acquire_many(brief, keys, given, count, allowed));
    CHECK_EQ(decisions[count].remaining, 77);
    for (size_t i = 0; i < count; i++) {
        floodweir_decision d;
        OK(floodweir_limiter_check(single, keys[i].data, keys[i].len, given ? given[i] : 1, &d));
        CHECK_EQ(allowed[i], d.outcome == FLOODWEIR_ALLOWED);
        CHECK_EQ(decisions[i].outcome, d.outcome);
        CHECK_EQ(decisions[i].remaining, d.remaining);
        CHECK_EQ(decisions[i].retry_after_ns, d.retry_after_ns);
        CHECK_EQ(decisions[i].reset_after_ns, d.reset_after_ns);
        CHECK_EQ(decisions[i].delay_ns, d.delay_ns);
    }
    floodweir_limiter_free(single);
    floodweir_limiter_free(whole);
    floodweir_limiter_free(brief);
}

static void a_batch_gives_what_single_calls_give(void) {
    const char *limits[] = {"5/h", "leaky-bucket 1/s queue 4", "sliding-log 5/m", "5/month"};
    const size_t counts[] = {0, 1, 63, 64, 65, MOST};
    draw_calls();
    for (size_t l = 0; l < sizeof limits / sizeof *limits; l++) {
        check_context = limits[l];
        for (size_t c = 0; c < sizeof counts / sizeof *counts; c++) {
            compare(limits[l], counts[c], NULL);
            compare(limits[l], counts[c], costs);
        }
    }
}

static void bad_input_charges_and_writes_nothing(void) {
    floodweir_limiter *limiter = frozen("5/h");
    const floodweir_str good[] = {{"a", 1}, {"b", 1}}, null_key[] = {{"a", 1}, {NULL, 1}};
    const uint64_t negative[] = {1, (uint64_t)-1};
    allowed[0] = false;
    FAILS(floodweir_limiter_try_acquire_many(limiter, null_key, NULL, 2, allowed),
          FLOODWEIR_NULL_ARGUMENT, "`keys[1]` is NULL");
    FAILS(floodweir_limiter_try_acquire_many(limiter, good, negative, 2, allowed),
          FLOODWEIR_INVALID_ARGUMENT, "`costs[1]` is negative");
    FAILS(floodweir_limiter_try_acquire_many(limiter, good, NULL, 2, NULL), FLOODWEIR_NULL_ARGUMENT,
          "`allowed` is NULL");
    FAILS(floodweir_limiter_check_many(limiter, good, NULL, 2, NULL), FLOODWEIR_NULL_ARGUMENT,
          "`decisions` is NULL");
    FAILS(floodweir_limiter_check_many(limiter, NULL, NULL, 2, decisions), FLOODWEIR_NULL_ARGUMENT,
          "`keys` is NULL");
    FAILS(floodweir_limiter_check_many(limiter, good, NULL, (size_t)-1, decisions),
          FLOODWEIR_INVALID_ARGUMENT, "length");
    FAILS(floodweir_limiter_check_many(NULL, good, NULL, 2, decisions), FLOODWEIR_NULL_ARGUMENT,
          "`limiter` is NULL");
    OK(floodweir_limiter_check_many(limiter, NULL, NULL, 0, NULL));
    CHECK(!allowed[0]);
    CHECK_EQ(remaining(limiter, "a"), 5);
    floodweir_limiter_free(limiter);
}

static void permits_need_receipts(void) {
    floodweir_limiter *limiter = frozen("concurrent 2");
    const floodweir_str same[] = {{"a", 1}, {"a", 1}, {"a", 1}};
    FAILS(floodweir_limiter_try_acquire_many(limiter, same, NULL, 3, allowed),
          FLOODWEIR_INVALID_ARGUMENT, "receipt");
    CHECK(!allowed[0] && !allowed[1] && !allowed[2]);
    CHECK_EQ(remaining(limiter, "a"), 2);
    OK(floodweir_limiter_check_many(limiter, same, NULL, 3, decisions));
    CHECK_EQ(decisions[2].outcome, FLOODWEIR_DENIED);
    OK(floodweir_limiter_release(limiter, &decisions[1].receipt));
    CHECK_EQ(remaining(limiter, "a"), 1);
    floodweir_limiter_free(limiter);
}

int main(void) {
    RUN(a_batch_gives_what_single_calls_give);
    RUN(bad_input_charges_and_writes_nothing);
    RUN(permits_need_receipts);
}
