// A native method that does nothing, which shows the least that a call from Java can cost.
#include <stdint.h>

int64_t Java_io_floodweir_bench_engine_EmptyCall_call(void *jvm, void *type, int64_t value) {
    (void)jvm;
    (void)type;
    return value;
}
