#include <math.h>
#include <pthread.h>

#include "../check.h"

#define NULL_ARGUMENT(call, name) FAILS(call, FLOODWEIR_NULL_ARGUMENT, "`" name "` is NULL")
#define INVALID(call, message) FAILS(call, FLOODWEIR_INVALID_ARGUMENT, message)

// Programs that are already compiled depend on these.
_Static_assert(FLOODWEIR_OK == 0 && FLOODWEIR_NULL_ARGUMENT == 1 &&
                   FLOODWEIR_INVALID_ARGUMENT == 2 && FLOODWEIR_INVALID_LIMIT == 3 &&
                   FLOODWEIR_INVALID_RULES == 4 && FLOODWEIR_UNKNOWN_NAME == 5 &&
                   FLOODWEIR_SYSTEM_ERROR == 6 && FLOODWEIR_FORKED == 7 &&
                   FLOODWEIR_INTERNAL_ERROR == 8 && FLOODWEIR_STATE_FILE_ERROR == 9 &&
                   FLOODWEIR_DAMAGED_STATE == 10,
               "result codes are frozen");
_Static_assert(sizeof(floodweir_decision) == 80, "callers allocate decisions");

static floodweir_limiter *limiter;
static floodweir_decision d;

static void a_bad_limit_says_what_to_change_and_writes_nothing(void) {
    floodweir_limiter *out = limiter;
    FAILS(floodweir_limiter_new("1/s burst 0", NULL, &out), FLOODWEIR_INVALID_LIMIT, "burst");
    FAILS(floodweir_limiter_new("5/moon", NULL, &out), FLOODWEIR_INVALID_LIMIT, "moon");
    FAILS(floodweir_limiter_set_limit(limiter, "fast"), FLOODWEIR_INVALID_LIMIT, "fast");
    INVALID(floodweir_limiter_new("5/\xff", NULL, &out), "`limit` is not UTF-8");
    CHECK(out == limiter);
}

static void null_pointers_are_errors_that_charge_nothing(void) {
    floodweir_limiter *out;
    floodweir_turn turn;
    floodweir_stats stats;
    floodweir_charge charges[] = {{limiter, "k", 1, 1, 0}, {NULL, "k", 1, 1, 0}};
    floodweir_decision both[2];
    size_t index;
    NULL_ARGUMENT(floodweir_options_init(NULL, sizeof(floodweir_options)), "options");
    NULL_ARGUMENT(floodweir_limiter_new(NULL, NULL, &out), "limit");
    NULL_ARGUMENT(floodweir_limiter_new("1/s", NULL, NULL), "limiter");
    NULL_ARGUMENT(floodweir_limiter_check(NULL, "k", 1, 1, &d), "limiter");
    NULL_ARGUMENT(floodweir_limiter_check(limiter, NULL, 1, 1, &d), "key");
    NULL_ARGUMENT(floodweir_limiter_check(limiter, "k", 1, 1, NULL), "decision");
    NULL_ARGUMENT(floodweir_limiter_wait(limiter, "k", 1, 1, 0, NULL), "decision");
    NULL_ARGUMENT(floodweir_limiter_reserve(limiter, "k", 1, 1, 0, NULL), "turn");
    NULL_ARGUMENT(floodweir_limiter_reserve(NULL, "k", 1, 1, 0, &turn), "limiter");
    NULL_ARGUMENT(floodweir_limiter_refund(limiter, NULL), "receipt");
    NULL_ARGUMENT(floodweir_limiter_settle(limiter, NULL, 1), "receipt");
    NULL_ARGUMENT(floodweir_limiter_cancel(NULL, &d.receipt), "limiter");
    NULL_ARGUMENT(floodweir_limiter_reset(limiter, NULL, 1), "key");
    NULL_ARGUMENT(floodweir_limiter_set_state(NULL, "k", 1, 0, 0), "limiter");
    NULL_ARGUMENT(floodweir_limiter_set_limit(limiter, NULL), "limit");
    NULL_ARGUMENT(floodweir_limiter_stats(limiter, NULL, sizeof stats), "stats");
    NULL_ARGUMENT(floodweir_limiter_most_denied(limiter, NULL, 1, &index), "keys");
    NULL_ARGUMENT(floodweir_check_all(charges, 2, both, &index), "charges[].limiter");
    NULL_ARGUMENT(floodweir_check_all(charges, 1, NULL, &index), "decisions");
    NULL_ARGUMENT(floodweir_check_all(charges, 1, both, NULL), "refused_by");
    NULL_ARGUMENT(floodweir_clock_set(NULL, 0), "clock");
    floodweir_limiter_free(NULL);
    floodweir_clock_free(NULL);
    floodweir_string_free(NULL);
    OK(floodweir_limiter_stats(limiter, &stats, sizeof stats));
    CHECK_EQ(stats.allowed + stats.denied, 0);
}

static void negative_numbers_neither_add_quota_nor_debt(void) {
    const uint64_t minus_one = (uint64_t)-1;
    OK(floodweir_limiter_check(limiter, "k", 1, minus_one, &d));
    CHECK(d.outcome == FLOODWEIR_TOO_COSTLY && d.remaining == 5);
    OK(floodweir_limiter_check(limiter, "k", 1, 2, &d));
    INVALID(floodweir_limiter_settle(limiter, &d.receipt, minus_one), "`actual_cost` is negative");
    INVALID(floodweir_limiter_set_state(limiter, "k", 1, minus_one, 0), "`remaining` is negative");
    INVALID(floodweir_limiter_check(limiter, "k", SIZE_MAX, 1, &d), "`key` has a negative");
    INVALID(floodweir_limiter_set_scale(limiter, -0.5), "scale");
    INVALID(floodweir_limiter_set_scale(limiter, NAN), "scale");
    OK(floodweir_limiter_settle(limiter, &d.receipt, 3));
    OK(floodweir_limiter_peek(limiter, "k", 1, 1, &d));
    CHECK_EQ(d.remaining, 2);
}

static void bad_options_are_refused(void) {
    floodweir_options options = {0};
    floodweir_limiter *out;
    INVALID(floodweir_limiter_new("1/s", &options, &out), "wrong size");
    INVALID(floodweir_options_init(&options, sizeof(void *)), "wrong size");
    OK(floodweir_options_init(&options, sizeof options));
    options.on_full = 7;
    INVALID(floodweir_limiter_new("1/s", &options, &out), "on_full");
    options.on_full = FLOODWEIR_ON_FULL_EVICT;
    options.max_keys = 0;
    INVALID(floodweir_limiter_new("1/s", &options, &out), "keys");
}

static void a_newer_header_works_until_it_sets_a_new_option(void) {
    struct {
        floodweir_options known;
        uint64_t added;
    } options = {.added = 99};
    struct {
        floodweir_stats known;
        uint64_t added;
    } stats = {.added = 99};
    floodweir_limiter *out;
    OK(floodweir_options_init((floodweir_options *)&options, sizeof options));
    CHECK(options.added == 0 && options.known.max_keys == 1000000);
    OK(floodweir_limiter_new("1/s", (floodweir_options *)&options, &out));
    OK(floodweir_limiter_stats(out, (floodweir_stats *)&stats, sizeof stats));
    CHECK_EQ(stats.added, 0);
    floodweir_limiter_free(out);
    options.added = 1;
    INVALID(floodweir_limiter_new("1/s", (floodweir_options *)&options, &out), "upgrade");
}

static void *fail_elsewhere(void *unused) {
    CHECK(!*floodweir_last_error());
    NULL_ARGUMENT(floodweir_clock_set(NULL, 0), "clock");
    return unused;
}

static void each_thread_has_its_own_last_error(void) {
    pthread_t thread;
    NULL_ARGUMENT(floodweir_limiter_reset(NULL, "", 0), "limiter");
    CHECK(!pthread_create(&thread, NULL, fail_elsewhere, NULL) && !pthread_join(thread, NULL));
    CHECK_HAS(floodweir_last_error(), "`limiter`");
}

static void every_result_has_a_message(void) {
    for (uint32_t code = 0; code <= FLOODWEIR_INTERNAL_ERROR; code++)
        CHECK(strcmp(floodweir_result_message(code), "unknown result"));
    CHECK_HAS(floodweir_result_message(12345), "unknown result");
    CHECK(!strcmp(floodweir_version(), FLOODWEIR_VERSION));
}

int main(void) {
    OK(floodweir_limiter_new("5/d", NULL, &limiter));
    RUN(a_bad_limit_says_what_to_change_and_writes_nothing);
    RUN(null_pointers_are_errors_that_charge_nothing);
    RUN(negative_numbers_neither_add_quota_nor_debt);
    RUN(bad_options_are_refused);
    RUN(a_newer_header_works_until_it_sets_a_new_option);
    RUN(each_thread_has_its_own_last_error);
    RUN(every_result_has_a_message);
    floodweir_limiter_free(limiter);
}
