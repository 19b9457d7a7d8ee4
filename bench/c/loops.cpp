// As loops.c, through floodweir.hpp.
#include <floodweir.hpp>

extern "C" void *make_cpp_limiter(const char *limit) {
    return new floodweir::Limiter(limit, floodweir::Options().max_keys(2'000'000));
}

extern "C" uint64_t check_cpp_keys(const floodweir::Limiter *limiter, const floodweir_str *keys,
                                   size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += limiter->check({keys[i].data, keys[i].len}).remaining();
    return sum;
}
