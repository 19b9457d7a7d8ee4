#include <floodweir.h>

int main(void) {
    const uint64_t unix_ns = 1798848000000000000, cost = 150;
    const char *key = "user:42";
    const size_t key_len = 7;
    int allowed = 0;

    floodweir_options options;
    floodweir_options_init(&options, sizeof options);
    options.clock = floodweir_clock_new(unix_ns);
    floodweir_limiter *limiter;
    if (floodweir_limiter_new("100/s burst 200", &options, &limiter) != FLOODWEIR_OK) {
        return 1;
    }

    floodweir_decision d;
    for (int i = 0; i < 2; i++) {
        floodweir_limiter_check(limiter, key, key_len, cost, &d);
        if (d.outcome == FLOODWEIR_ALLOWED) {
            allowed++;
        }
    }
    floodweir_limiter_free(limiter);
    floodweir_clock_free(options.clock);
    return !(allowed == 1 && d.outcome == FLOODWEIR_DENIED && d.retry_after_ns == 1000000000);
}
