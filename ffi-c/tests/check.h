// The little that the C and C++ tests need of a framework. A failed check ends the program.
#ifndef CHECK_H
#define CHECK_H

#include <floodweir.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MS UINT64_C(1000000)
#define SECOND (1000 * MS)

// A flag of floodweir_rules_options that only tests know: Redis decides on the manual clock too.
#define REDIS_USES_CLOCK ((size_t)1 << 30)

// What a table-driven test is working on, for the message of a failure.
static const char *check_context = "";

static inline void check_at(bool passed, const char *file, int line, const char *what) {
    if (passed)
        return;
    fprintf(stderr, "%s:%d: failed: %s\n%s\nlast error: %s\n", file, line, what, check_context,
            floodweir_last_error());
    exit(1);
}

static inline void check_equal_at(uint64_t actual, uint64_t expected, const char *file, int line,
                                  const char *what) {
    if (actual != expected)
        fprintf(stderr, "got %" PRIu64 ", expected %" PRIu64 "\n", actual, expected);
    check_at(actual == expected, file, line, what);
}

static inline void check_has_at(const char *text, const char *part, const char *file, int line) {
    if (!strstr(text, part))
        fprintf(stderr, "not in: %s\n", text);
    check_at(strstr(text, part) != NULL, file, line, part);
}

#define CHECK(...) check_at((__VA_ARGS__) ? true : false, __FILE__, __LINE__, #__VA_ARGS__)
#define CHECK_EQ(actual, expected)                                                                 \
    check_equal_at((uint64_t)(actual), (uint64_t)(expected), __FILE__, __LINE__, #actual)
#define CHECK_HAS(text, part) check_has_at(text, part, __FILE__, __LINE__)
#define OK(call) CHECK_EQ(call, FLOODWEIR_OK)
#define FAILS(call, code, message)                                                                 \
    (CHECK_EQ(call, code), CHECK_HAS(floodweir_last_error(), message))
#define RUN(test) (test(), printf("ok %s\n", #test), fflush(stdout))

static inline const char *header_of(const floodweir_verdict *verdict, const char *name) {
    for (size_t i = 0; i < verdict->header_count; i++)
        if (!strcmp(verdict->headers[i].name.data, name))
            return verdict->headers[i].value.data;
    return "absent";
}

static inline bool readable(int fd, int timeout_ms) {
    struct pollfd wanted = {fd, POLLIN, 0};
    return poll(&wanted, 1, timeout_ms) == 1;
}

// The server that with-redis.sh started for this test.
static inline const char *redis_url(void) {
    CHECK(getenv("REDIS_URL"));
    return getenv("REDIS_URL");
}

static inline void signal_redis(int number) {
    const char *pid = getenv("REDIS_PID");
    CHECK(pid && atoi(pid) > 1 && !kill(atoi(pid), number));
}

#endif
