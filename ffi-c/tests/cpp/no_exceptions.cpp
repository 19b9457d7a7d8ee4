// Built with -fno-exceptions: no file, setting or customer's text may abort a server.
#include <floodweir.hpp>

#include "../check.h"

using namespace floodweir;

static_assert(!FLOODWEIR_HAS_EXCEPTIONS);

static const Request home{"GET", "/", "192.0.2.1"};
static const char *const yaml = "floodweir: {rules: {r: {limit: 1/h}}}";

template <class Call> static bool fails(floodweir_result code, const char *message, Call call) {
    auto result = attempt(call);
    return !result && !result.value && result.error->code() == code &&
           strstr(result.error->what(), message);
}

static void a_change_that_fails_leaves_things_running() {
    Rules rules = Rules::from_yaml(yaml);
    CHECK(rules.check(home));
    CHECK(!rules.reload_yaml("floodweir: {rules: {r: {limt: 2/h}}}") &&
          !rules.reload_file("absent"));
    CHECK(rules.reload_yaml(yaml) && !rules.check(home));
    Limiter limiter("1/h");
    CHECK(!limiter.set_limit("1/moon") && !limiter.save("absent/state") && !limiter.grant("a", 1));
    CHECK(limiter.limit() == "1/h");
}

static void attempt_gives_any_failure_as_a_value() {
    auto loaded = attempt([] { return Rules::from_yaml(yaml); });
    CHECK(loaded && !loaded.error);
    const Rules &rules = *loaded.value;
    const auto invalid = FLOODWEIR_INVALID_ARGUMENT;
    CHECK(fails(FLOODWEIR_INVALID_RULES, "absent", [] { return Rules::from_file("absent"); }));
    CHECK(fails(FLOODWEIR_INVALID_RULES, "rulez",
                [&] { rules.reload_yaml("floodweir: {rulez: 1}"); }));
    CHECK(fails(FLOODWEIR_UNKNOWN_NAME, "sms",
                [&] { return rules.acquire("sms", {"a"}).allowed(); }));
    CHECK(fails(FLOODWEIR_UNKNOWN_NAME, "sms", [&] { return rules.account("sms", {"a"}); }));
    CHECK(fails(invalid, "peer", [&] { return rules.explain({"GET", "/", "nowhere"}); }));
    CHECK(fails(invalid, "NUL", [&] { return rules.peek(std::string("r\0", 2), "a"); }));
    CHECK(fails(invalid, "soon", [] { return Anchor("soon"); }));
    CHECK(fails(invalid, "timeot", [] { return Fleet(redis_url(), {{"timeot", "1s"}}); }));
    CHECK(fails(FLOODWEIR_INVALID_LIMIT, "moon",
                [] { return Limiter("1/moon").acquire("a").allowed(); }));
    CHECK(attempt([] { CHECK(!attempt([] { return Anchor("soon"); })); }));
}

int main() {
    RUN(a_change_that_fails_leaves_things_running);
    RUN(attempt_gives_any_failure_as_a_value);
}
