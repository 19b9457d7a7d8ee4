#include "../decisions.h"
#include "throws.hpp"

using namespace floodweir;
using namespace std::chrono_literals;

static_assert(is_handle<Limiter> && is_handle<ManualClock>);

static Limiter frozen(const std::string &limit) {
    ManualClock clock(100s);
    return Limiter(limit, Options().clock(clock));
}

static void every_decision_vector_passes_from_cpp() {
    static ManualClock clock;
    static std::optional<Limiter> limiter;
    each_decision([](const decision_row *row) {
        if (row->starts_case) {
            clock = ManualClock(Duration(row->time_ns));
            limiter.emplace(row->limit, Options().clock(clock));
        }
        clock.set(Duration(row->time_ns));
        Decision d = limiter->check(row->key, row->cost);
        CHECK_EQ(d.outcome(), row->outcome);
        CHECK_EQ(d.allowed(), row->outcome == FLOODWEIR_ALLOWED);
        CHECK_EQ(d.remaining(), row->remaining);
        CHECK_EQ(d.retry_after().has_value(), row->outcome == FLOODWEIR_DENIED);
        CHECK_EQ(d.retry_after().value_or(0s).count(), row->retry_ns);
        CHECK_EQ(d.reset_after().count(), row->reset_ns);
        CHECK_EQ(d.delay().count(), row->delay_ns);
    });
}

static void mistakes_throw_with_their_cause() {
    using namespace std::string_literals;
    CHECK(throws(FLOODWEIR_INVALID_LIMIT, "burst", [] { return Limiter("1/s burst 0"); }));
    CHECK(throws(FLOODWEIR_INVALID_ARGUMENT, "NUL", [] { return Limiter("5/s\0 burst 1"s); }));
    CHECK(throws(FLOODWEIR_INVALID_ARGUMENT, "keys", [] {
        return Limiter("1/s", Options().max_bytes(1 << 20).on_full(OnFull::refuse).max_keys(0));
    }));
    Limiter first = frozen("1/s"), second = std::move(first);
    CHECK(second.check(std::string_view()));
    CHECK(throws(FLOODWEIR_NULL_ARGUMENT, "limiter", [&] { return first.check("k"); }));
}

static void charges_are_refunded_settled_and_reset() {
    Limiter limiter = frozen("1/s burst 10");
    Decision kept = limiter.check("k", 2), returned = limiter.check("k", 3);
    limiter.refund(returned);
    limiter.refund(returned);
    CHECK_EQ(limiter.peek("k").remaining(), 8);
    limiter.settle(kept, 12);
    CHECK(limiter.check("k").retry_after() == 3s);
    limiter.reset("k");
    CHECK_EQ(limiter.peek("k").remaining(), 10);
    limiter.set_state("k", 4, 6s);
    CHECK_EQ(limiter.peek("k").remaining(), 4);
}

static void several_limits_are_all_or_nothing() {
    Limiter all = frozen("10/h"), each = frozen("3/h");
    CHECK(peek_all({{all, ""}, {each, "ann", 2}}));
    auto passed = check_all({{all, ""}, {each, "ann", 2}});
    CHECK(passed && passed.decisions[1].remaining() == 1);
    std::vector<Charge> charges{{all, ""}, {each, "ann", 2}};
    CHECK(check_all(charges).refused_by == 1u && peek_all(charges).refused_by == 1u);
    CHECK_EQ(all.peek("").remaining(), 9);
    each.refund(passed.decisions[1]);
    CHECK(check_all(charges));
}

static void a_passed_deadline_does_not_wait() {
    Limiter limiter = frozen("1/h");
    CHECK(limiter.wait("k", 1, 1s));
    CHECK(!limiter.wait("k", 1, -1s));
    Turn turn = limiter.reserve("k", 1, 2h);
    CHECK(turn.kind == Turn::Kind::granted && turn.decision.delay() == 1h);
    limiter.cancel(turn.decision);
    CHECK(limiter.peek("k").retry_after() == 1h);
}

static void a_limiter_changes_and_reports() {
    Limiter limiter = frozen("1/h");
    limiter.set_limit("sliding-log 2/h");
    limiter.set_scale(0.5);
    CHECK(limiter.limit() == "sliding-log 2/h" && limiter.capacity() == 2);
    CHECK(limiter.scale() == 0.5);
    const std::string key("a\0b", 3);
    for (int i = 0; i < 5000; i++)
        CHECK_EQ(limiter.try_acquire(key), i == 0);
    CHECK_EQ(limiter.stats().denied, 4999);
    CHECK(limiter.most_denied().at(0).key == key);
}

static void a_batch_gives_what_single_calls_give() {
    for (std::size_t count : {0u, 1u, 65u, 10'000u}) {
        Limiter single = frozen("5/h"), whole = frozen("5/h"), brief = frozen("5/h");
        std::vector<std::string> keys;
        Costs costs;
        for (std::size_t i = 0; i < count; i++) {
            keys.emplace_back(i * i % 701, '\xd0');
            costs.push_back(i % 7);
        }
        auto decisions = whole.check_many(keys, costs);
        auto allowed = brief.try_acquire_many(keys, costs);
        CHECK(decisions.size() == count && allowed.size() == count);
        for (std::size_t i = 0; i < count; i++) {
            Decision d = single.check(keys[i], costs[i]);
            CHECK(decisions[i].outcome() == d.outcome() && allowed[i] == d.allowed());
            CHECK_EQ(decisions[i].remaining(), d.remaining());
        }
    }
}

static void a_batch_takes_any_container_and_refuses_mistakes() {
    Limiter limiter = frozen("2/h"), permits = frozen("concurrent 1");
    CHECK(throws(FLOODWEIR_INVALID_ARGUMENT, "as many costs",
                 [&] { return limiter.check_many({"a"}, {}); }));
    CHECK(throws(FLOODWEIR_INVALID_ARGUMENT, "receipt",
                 [&] { return permits.try_acquire_many({"a"}); }));
    const char *names[] = {"a", "a", "a"};
    auto decisions = limiter.check_many(names);
    limiter.refund(decisions[1]);
    CHECK(limiter.try_acquire_many({"a", "a"}) == std::vector<bool>{true, false});
}

int main() {
    RUN(a_batch_gives_what_single_calls_give);
    RUN(a_batch_takes_any_container_and_refuses_mistakes);
    RUN(every_decision_vector_passes_from_cpp);
    RUN(mistakes_throw_with_their_cause);
    RUN(charges_are_refunded_settled_and_reset);
    RUN(several_limits_are_all_or_nothing);
    RUN(a_passed_deadline_does_not_wait);
    RUN(a_limiter_changes_and_reports);
}
