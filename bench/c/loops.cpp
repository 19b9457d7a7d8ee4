// As loops.c, through floodweir.hpp.
#include <floodweir.hpp>

extern "C" void *make_cpp_limiter(const char *limit, uint64_t max_keys) {
    return new floodweir::Limiter(limit, floodweir::Options().max_keys(max_keys));
}

extern "C" uint64_t check_cpp_keys(const floodweir::Limiter *limiter, const floodweir_str *keys,
                                   size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += limiter->check({keys[i].data, keys[i].len}).remaining();
    return sum;
}

extern "C" uint64_t acquire_cpp_batches(const floodweir::Limiter *limiter,
                                        const floodweir_str *keys, size_t count) {
    uint64_t sum = 0;
    std::array<std::string_view, 64> batch;
    for (const floodweir_str *end = keys + count; keys != end;) {
        for (std::string_view &key : batch)
            key = {keys->data, keys->len}, keys++;
        for (bool allowed : limiter->try_acquire_many(batch))
            sum += allowed;
    }
    return sum;
}
