#include "../decisions.h"

static floodweir_options options;
static floodweir_limiter *limiter;

static void run(const decision_row *row) {
    if (row->starts_case) {
        floodweir_limiter_free(limiter);
        floodweir_clock_free(options.clock);
        options.clock = floodweir_clock_new(row->time_ns);
        OK(floodweir_limiter_new(row->limit, &options, &limiter));
    }
    OK(floodweir_clock_set(options.clock, row->time_ns));
    floodweir_decision d;
    OK(floodweir_limiter_check(limiter, row->key, strlen(row->key), row->cost, &d));
    CHECK_EQ(d.outcome, row->outcome);
    CHECK_EQ(d.remaining, row->remaining);
    CHECK_EQ(d.retry_after_ns, row->retry_ns);
    CHECK_EQ(d.reset_after_ns, row->reset_ns);
    CHECK_EQ(d.delay_ns, row->delay_ns);
}

static void every_decision_vector_passes_from_c(void) {
    OK(floodweir_options_init(&options, sizeof options));
    each_decision(run);
    floodweir_clock_free(options.clock);
    floodweir_limiter_free(limiter);
}

int main(void) { RUN(every_decision_vector_passes_from_c); }
