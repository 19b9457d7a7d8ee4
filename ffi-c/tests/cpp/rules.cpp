#include <map>

#include "../requests.h"
#include "throws.hpp"

using namespace floodweir;
using namespace std::chrono_literals;

static_assert(is_handle<Rules> && is_handle<Ticket> && is_handle<Verdict> && is_handle<Queue>);
static_assert(is_handle<Fleet> && is_handle<SharedLimiter> && is_handle<Pending>);

static const ManualClock manual;
static const Request home{"GET", "/", "192.0.2.1"};

static Rules load(const std::string &block) {
    return Rules::from_yaml("floodweir: {" + block + "}", &manual);
}

static void every_request_vector_passes_from_cpp() {
    static std::optional<Rules> rules;
    static std::optional<Verdict> verdict;
    static std::multimap<uint64_t, Ticket> in_flight;
    auto start = [](const char *yaml) {
        floodweir_rules_options options{sizeof options, manual.get(), nullptr, REDIS_USES_CLOCK};
        floodweir_rules *made;
        in_flight.clear();
        OK(floodweir_rules_from_yaml(yaml, strlen(yaml), &options, &made));
        rules.emplace(made);
    };
    auto send = [](uint64_t time_ns, const request_row *row) {
        Request request{row->method, row->path, row->peer};
        for (size_t i = 0; i < row->header_count; i++)
            request.headers.emplace_back(row->headers[i].name.data, row->headers[i].value.data);
        Identity identity{row->user, row->api_key, row->tenant, row->plan};
        for (size_t i = 0; i < row->attr_count; i++)
            identity.attrs.emplace_back(row->attrs[i].name.data, row->attrs[i].value.data);
        for (size_t i = 0; i < row->role_count; i++)
            identity.roles.emplace_back(row->roles[i].data);
        request.route = row->route;
        manual.set(Duration(time_ns));
        in_flight.erase(in_flight.begin(), in_flight.upper_bound(time_ns));
        Call call{row->user};
        call.plan = row->plan;
        Ticket ticket = *row->limiter ? rules->begin_acquire(row->limiter, call)
                                      : rules->begin(request, identity);
        verdict = ticket.wait();
        if (row->ends_ns)
            in_flight.emplace(row->ends_ns, std::move(ticket));
        else
            ticket.end(row->status);
        return &verdict->get();
    };
    each_request({start, send});
    in_flight.clear();
}

static void a_refusal_is_answered_recorded_and_reset() {
    Rules rules = load("rules: {api: {key: ip, limit: 1/m}}");
    CHECK(rules.check(home) && !rules.reads_form(home));
    Verdict verdict = rules.check(home);
    CHECK(verdict.status() == 429 && verdict.reason() == Reason::limited && !verdict.degraded());
    CHECK(verdict.rule() == "api" && verdict.retry_after() == 60s && !verdict.body().empty());
    std::string text;
    verdict.headers([&](auto name, auto value) { ((text += name) += ": ") += value; });
    CHECK_HAS(text.c_str(), "Retry-After: 60");
    rules.drain_events([&](const Event &event) { text = event.refusal->identity; });
    CHECK(text == "ip=192.0.2.1" && rules.peek("api", text).at(0).reset_after == 60s);
    for (int i = 0; i < 2000; i++)
        CHECK(!rules.check(home));
    CHECK(rules.top_refused().at(0).identity == text);
    CHECK_HAS(rules.prometheus().c_str(), "rate_limit_blocked_total");
    CHECK_HAS(rules.explain(home).c_str(), "api");
    CHECK(rules.reset("api", text) && rules.check(home));
}

static void a_caller_is_identified_late() {
    Rules rules = load("rules: {r: {key: user, limit: 1/m}}");
    for (bool expected : {true, false}) {
        Ticket ticket = rules.begin_unidentified(home);
        CHECK(ticket.wait());
        ticket.identify(home, {"ann"});
        CHECK_EQ(ticket.wait().allowed(), expected);
    }
}

static void a_request_that_authentication_answers_is_anonymous() {
    Rules rules = load("rules: {r: {limit: 1/m}}");
    for (bool expected : {true, false}) {
        Ticket ticket = rules.begin_unidentified(home);
        CHECK(ticket.wait());
        ticket.unauthenticated(401);
        CHECK_EQ(ticket.wait().allowed(), expected);
    }
    CHECK(rules.check(home, {"ann"}) && rules.client_address(home) == "192.0.2.1");
}

static void a_visitors_exception_reaches_the_caller() {
    Rules rules = load("rules: {r: {limit: 1/m}}");
    CHECK(rules.check(home) && !rules.check(home));
    CHECK(throws(FLOODWEIR_OK, "mine", [&] {
        rules.drain_events([](const Event &) { throw Error(FLOODWEIR_OK, "mine"); });
    }));
}

static void named_limiters_wait_refund_and_survive_a_bad_reload() {
    Rules rules = load("limiters: {sms: {limit: 3/h}}");
    Ticket ticket = rules.begin_acquire("sms", {"ann", 3});
    CHECK(throws(FLOODWEIR_INVALID_RULES, "limitters",
                 [&] { rules.reload_yaml("floodweir: {limitters: {}}"); }));
    CHECK(ticket.wait() && !rules.acquire("sms", {"ann"}));
    Progress progress = rules.begin_acquire("sms", {"ann", 1, 1h}).poll();
    CHECK(progress.state == Progress::State::sleep && progress.sleep == 20min);
    ticket.refund();
    CHECK(rules.acquire("sms", {"ann", 3}));
    CHECK(throws(FLOODWEIR_UNKNOWN_NAME, "mail", [&] { return rules.acquire("mail", {"ann"}); }));
    CHECK(throws(FLOODWEIR_INVALID_RULES, "no-such", [] { return Rules::from_file("no-such"); }));
}

static void tokens_are_settled_under_reported_load() {
    Rules rules = load("rules: {r: {limit: 100/m, cost: 'attr:n', adaptive: {in-flight: 10}}}");
    rules.report({{}, {}, 1});
    Identity ann{"ann"};
    ann.attrs = {{"n", "5"}};
    rules.begin(home, ann).end(200, 40);
    rules.begin(home, ann).settle("n", 20);
    CHECK_EQ(rules.check(home, ann).get().remaining, 35);
}

static void shared_limiters_block_or_signal_a_queue() {
    Fleet fleet(redis_url(), {{"timeout", "60s"}});
    CHECK(fleet.wait_connected(60s));
    SharedLimiter all = fleet.limiter("all", "5/d", {OnFailure::closed});
    SharedLimiter each = fleet.limiter("each", "2/d");
    all.set_limit("10/d");
    Answer first = all.check("", 4), second = all.check("");
    CHECK(first && first.source() == Source::redis && second.remaining() == 5);
    all.settle(second, 2);
    all.refund(first);
    CHECK_EQ(all.peek("").remaining(), 8);

    Queue queue;
    Pending call = fleet.check_all({{all, ""}, {each, "ann", 2}});
    call.watch(queue, &call);
    CHECK(readable(queue.fd(), 60000) && queue.next() == &call && call.is_ready());
    auto answers = call.wait();
    CHECK(answers && answers.decisions.at(0).remaining() == 7);
    CHECK(throws(FLOODWEIR_INVALID_ARGUMENT, "already", [&] { return call.wait(); }));
    CHECK(fleet.peek_all({{all, ""}, {each, "ann"}}).wait().refused_by == 1u);
    CHECK(each.reset("ann") && each.check("ann"));
    CHECK(fleet.health().calls > 0 && !fleet.health().breaker_open);

    SharedLimiter paced = fleet.limiter("paced", "1/h", {OnFailure::local, 0, 0, false});
    CHECK(paced.check(""));
    Answer turn = paced.reserve("", 1, 90min), late = paced.reserve("", 1, 90min);
    CHECK(turn.delay() > 50min && !late && !late.is_degraded_refusal());
    paced.cancel(turn);
    CHECK(paced.reset("other") && paced.reserve("", 1, 90min));
    fleet.drain_events([](const Event &event) { CHECK(!event.refusal); });
}

int main() {
    RUN(every_request_vector_passes_from_cpp);
    RUN(a_refusal_is_answered_recorded_and_reset);
    RUN(a_caller_is_identified_late);
    RUN(a_request_that_authentication_answers_is_anonymous);
    RUN(a_visitors_exception_reaches_the_caller);
    RUN(named_limiters_wait_refund_and_survive_a_bad_reload);
    RUN(tokens_are_settled_under_reported_load);
    RUN(shared_limiters_block_or_signal_a_queue);
}
