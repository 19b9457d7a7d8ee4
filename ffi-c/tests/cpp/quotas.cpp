#include <filesystem>
#include <thread>

#include "throws.hpp"

using namespace floodweir;
using namespace std::chrono_literals;

static_assert(is_move_only<Permit> && is_move_only<SharedPermit> && is_handle<Wait>);

static constexpr Duration start = 1798848000s, day = 24h;

// The same for a local and a shared limiter of `concurrent 2`.
template <class AnyLimiter> static void guards_release_once(const AnyLimiter &limiter) {
    auto held = [&] { return limiter.usage("a").used; };
    {
        auto first = limiter.acquire("a"), second = limiter.acquire("a");
        auto refused = limiter.acquire("a");
        CHECK(first && second && !refused && refused.retry_after() && held() == 2);
        auto moved = std::move(first);
        CHECK(moved && held() == 2);
        second = std::move(moved);
        CHECK_EQ(held(), 1);
        auto decision = limiter.check("a");
        auto third = limiter.hold(decision);
        limiter.release(decision);
        CHECK_EQ(held(), 2);
        third.release();
        third.release();
        CHECK_EQ(held(), 1);
    }
    CHECK(throws(FLOODWEIR_OK, "mine", [&] {
        auto both = limiter.acquire("a", 2);
        CHECK(both);
        throw Error(FLOODWEIR_OK, "mine");
    }));
    CHECK_EQ(held(), 0);
}

template <class AnyLimiter> static void quotas_are_granted_and_paused(const AnyLimiter &limiter) {
    Anchor date("2020-03-05T06:00");
    CHECK(limiter.check_anchored("a", 4, date) && limiter.grant("a", 20, date));
    Usage usage = limiter.usage("a", date);
    CHECK(usage.used == 4 && usage.granted == 20 && usage.remaining == 26 && !usage.degraded);
    CHECK(usage.resets_at % day == 6h);
    limiter.pause("a", 1h);
    CHECK(limiter.check("a").retry_after() > 50min);
}

static void local_and_shared_limiters_behave_alike() {
    Fleet fleet(redis_url(), {{"timeout", "60s"}});
    CHECK(fleet.wait_connected(60s));
    guards_release_once(Limiter("concurrent 2"));
    guards_release_once(fleet.limiter("exports", "concurrent 2"));
    quotas_are_granted_and_paused(Limiter("10/year"));
    quotas_are_granted_and_paused(fleet.limiter("plan", "10/year"));
    CHECK(fleet.limiter("plan", "10/year").check("a").is_paused());
}

static void callers_wait_for_a_guard_that_another_thread_has() {
    Limiter limiter("concurrent 1");
    Permit permit = limiter.acquire("a");
    Wait wait = limiter.begin_wait("a", 1, 10min);
    std::thread other([moved = std::move(permit)] { std::this_thread::sleep_for(20ms); });
    for (Queue queue; wait.poll().state == Progress::State::pending;) {
        wait.watch(queue, &wait);
        CHECK(readable(queue.fd(), 60000) && queue.next() == &wait);
    }
    other.join();
    permit = limiter.hold(wait.decision());
    CHECK(permit && !limiter.hold(limiter.wait("a", 1, 1ms)));
    permit.release();
    CHECK(limiter.hold(limiter.wait("a", 1, 10min)));
}

static void a_limiter_is_saved_with_its_pause() {
    char folder[] = "/tmp/floodweir-XXXXXX";
    CHECK(mkdtemp(folder));
    std::string path = std::string(folder) + "/state";
    ManualClock manual(start);
    Limiter before("10/month", Options().clock(manual));
    CHECK(before.check("a", 3));
    before.pause("b", 1h);
    CHECK(before.save(path));
    Limiter after = Limiter::load("10/month", path, Options().clock(manual));
    CHECK(after.usage("a").used == 3 && after.paused_for("b") == 1h);
    for (int i = 0; i < 2000; i++)
        CHECK(!after.check("b"));
    CHECK(after.most_denied().at(0).last_seen == start);
    manual.set_wall(start + 30 * day);
    CHECK(after.usage("a").used == 0 && after.paused_for("b") == 1h);
    std::filesystem::remove_all(folder);
}

static void rules_have_accounts_and_tickets_hold_permits() {
    ManualClock manual(start);
    Rules rules = Rules::from_yaml(
        "floodweir: {state-file: /absent/state, limiters: {sms: {limit: 5/month}}, "
        "rules: {api: {key: user, limit: [9/month, concurrent 1], anchor: 'attr:date'}}}",
        &manual, nullptr, StateFile::ignore);
    Request home{"GET", "/", "192.0.2.1"};
    Identity ann{"ann"};
    ann.attrs = {{"date", "2026-05-12"}};
    Account account = rules.account("api", ann);
    CHECK(throws(FLOODWEIR_INVALID_ARGUMENT, "concurrent", [&] { return rules.check(home, ann); }));
    Ticket ticket = rules.begin(home, ann);
    CHECK(ticket.wait() && ticket.holds_permits() && !rules.begin(home, ann).wait());
    CHECK(rules.grant("api", account, 5) && rules.save());
    auto usage = rules.usage("api", account);
    CHECK(usage.at(0).used == 1 && usage[0].granted == 5 && usage.at(1).used == 1);
    CHECK(usage[0].resets_at == start + 10 * day);
    ticket.release();
    CHECK(rules.begin(home, ann).wait() && rules.pause("api", account.key, 1min));
    CHECK(rules.begin(home, ann).wait().reason() == Reason::paused);
    CHECK(rules.peek("api", "ann").at(0).paused_for == 1min);

    Call call{"ann"};
    call.anchor = account.anchor;
    CHECK(rules.acquire("sms", call).get().reset_after_ns == 10 * 86400 * SECOND);
    auto typo = attempt([&] { return rules.usage("smss", {"ann"}); });
    CHECK(!typo && !typo.value && typo.error->code() == FLOODWEIR_UNKNOWN_NAME);
}

int main() {
    RUN(local_and_shared_limiters_behave_alike);
    RUN(callers_wait_for_a_guard_that_another_thread_has);
    RUN(a_limiter_is_saved_with_its_pause);
    RUN(rules_have_accounts_and_tickets_hold_permits);
}
