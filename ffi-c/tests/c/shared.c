#include <sys/wait.h>
#include <unistd.h>

#include "../check.h"

#define S floodweir_cstr

static floodweir_fleet *fleet;
static floodweir_queue *queue;
static int fd;

static floodweir_fleet *connect_with(const char *timeout) {
    floodweir_field setting = {S("timeout"), S(timeout)};
    floodweir_fleet *made;
    bool connected;
    OK(floodweir_fleet_new(redis_url(), &setting, 1, &made));
    OK(floodweir_fleet_wait_connected(made, 60 * SECOND, &connected));
    CHECK(connected);
    return made;
}

static floodweir_shared *make(floodweir_fleet *on, const char *name, const char *limit) {
    floodweir_shared *limiter;
    OK(floodweir_shared_new(on, name, limit, NULL, &limiter));
    return limiter;
}

static floodweir_answer check(floodweir_shared *limiter, uint64_t cost) {
    floodweir_answer answer;
    OK(floodweir_shared_check(limiter, "k", 1, cost, &answer));
    return answer;
}

static void *next(void) {
    void *context;
    OK(floodweir_queue_next(queue, &context));
    return context;
}

static void two_nodes_share_charges_refunds_and_resets(void) {
    floodweir_fleet *other = connect_with("60s");
    floodweir_shared *here = make(fleet, "two", "10/d"), *there = make(other, "two", "10/d");
    floodweir_fleet_free(other);
    floodweir_answer first = check(here, 4), second = check(there, 3), seen;
    CHECK(second.source == FLOODWEIR_SOURCE_REDIS && second.remaining == 3);
    bool applied;
    OK(floodweir_shared_refund(here, &first.receipt, &applied));
    CHECK(applied);
    OK(floodweir_shared_refund(here, &first.receipt, NULL));
    OK(floodweir_shared_settle(there, &second.receipt, 5, &applied));
    OK(floodweir_shared_peek(here, "k", 1, 1, &seen));
    CHECK(applied && seen.remaining == 5);
    OK(floodweir_shared_reset(there, "k", 1, &applied));
    OK(floodweir_shared_set_limit(here, "20/d"));
    CHECK(applied && check(here, 20).outcome == FLOODWEIR_ALLOWED);
    floodweir_shared_free(here);
    floodweir_shared_free(there);
}

static void a_turn_is_reserved_within_the_wait_and_cancelled(void) {
    floodweir_shared *limiter = make(fleet, "turns", "leaky-bucket 1/h queue 9");
    floodweir_answer turns[3];
    for (int i = 0; i < 3; i++)
        OK(floodweir_shared_reserve(limiter, "k", 1, 1, 5400 * SECOND, &turns[i]));
    CHECK(turns[1].outcome == FLOODWEIR_ALLOWED && turns[1].delay_ns > 3000 * SECOND);
    CHECK(turns[2].outcome == FLOODWEIR_DENIED && !floodweir_answer_is_degraded_refusal(&turns[2]));
    bool applied;
    OK(floodweir_shared_cancel(limiter, &turns[1].receipt, &applied));
    OK(floodweir_shared_reserve(limiter, "k", 1, 1, 5400 * SECOND, &turns[2]));
    CHECK(applied && turns[2].outcome == FLOODWEIR_ALLOWED);
    floodweir_shared_free(limiter);
}

static uint64_t leased_by(floodweir_shared_options options, int most_calls) {
    floodweir_fleet *node = connect_with("60s");
    floodweir_shared *limiter;
    floodweir_fleet_stats stats = {0};
    OK(floodweir_shared_new(node, "hot", "100000000/d", &options, &limiter));
    for (int i = 0; i < most_calls && !stats.leased; i++) {
        CHECK_EQ(check(limiter, 1).outcome, FLOODWEIR_ALLOWED);
        OK(floodweir_fleet_health(node, &stats, sizeof stats));
    }
    // A program of release 0.1.0 has a shorter struct.
    OK(floodweir_fleet_health(node, &stats, offsetof(floodweir_fleet_stats, leased)));
    floodweir_shared_free(limiter);
    floodweir_fleet_free(node);
    return stats.leased;
}

static void a_limiter_leases_unless_it_is_told_not_to(void) {
    floodweir_shared_options options = {.size = sizeof options, .lease = FLOODWEIR_LEASE_OFF};
    CHECK_EQ(leased_by(options, 2000), 0);
    options.size = offsetof(floodweir_shared_options, lease);
    CHECK(leased_by(options, 1000000) > 0);
}

static void the_descriptor_is_readable_only_while_answers_wait(void) {
    floodweir_shared *all = make(fleet, "all", "9/d"), *each = make(fleet, "each", "2/d");
    floodweir_shared_charge charges[] = {{all, NULL, 0, 1, 0}, {each, "k", 1, 1, 0}};
    floodweir_pending *calls[4];
    bool ready;
    signal_redis(SIGSTOP);
    for (int i = 0; i < 4; i++) {
        OK(floodweir_fleet_check_all(fleet, charges, 2, &calls[i]));
        OK(floodweir_pending_watch(calls[i], queue, calls[i]));
    }
    OK(floodweir_pending_is_ready(calls[0], &ready));
    CHECK(!ready && !readable(fd, 20) && !next());
    floodweir_pending_free(calls[0]);
    signal_redis(SIGCONT);

    int answered = 0, refused = 0;
    while (answered < 3) {
        CHECK(readable(fd, 60000));
        for (floodweir_pending *call; (call = next()); answered++) {
            floodweir_answer answers[2];
            size_t refused_by;
            OK(floodweir_pending_is_ready(call, &ready));
            FAILS(floodweir_pending_wait(call, answers, 1, &refused_by), FLOODWEIR_INVALID_ARGUMENT,
                  "`count`");
            OK(floodweir_pending_wait(call, answers, 2, &refused_by));
            CHECK(ready && answers[1].remaining == 0);
            refused += refused_by == 1;
            floodweir_pending_free(call);
        }
    }
    CHECK(refused == 2 && !readable(fd, 0));
    floodweir_shared_free(all);
    floodweir_shared_free(each);
}

static void a_ticket_is_pending_until_redis_answers(void) {
    char yaml[512];
    snprintf(yaml, sizeof yaml,
             "floodweir: {redis: {url: '%s', timeout: 60s, startup-wait: 60s},"
             " rules: {r: {limit: 1/d}}}",
             redis_url());
    floodweir_rules *rules;
    floodweir_request request = {.size = sizeof request, .method = S("GET"), .target = S("/")};
    floodweir_ticket *ticket;
    floodweir_progress progress;
    floodweir_verdict *first, *second;
    OK(floodweir_rules_from_yaml(yaml, strlen(yaml), NULL, &rules));
    signal_redis(SIGSTOP);
    OK(floodweir_rules_begin(rules, &request, NULL, &ticket));
    OK(floodweir_ticket_poll(ticket, &progress));
    CHECK_EQ(progress.state, FLOODWEIR_PENDING);
    OK(floodweir_ticket_watch(ticket, queue, &request));
    OK(floodweir_ticket_poll(ticket, &progress));
    signal_redis(SIGCONT);
    CHECK(readable(fd, 60000) && next() == &request && !next());
    OK(floodweir_ticket_poll(ticket, &progress));
    CHECK_EQ(progress.state, FLOODWEIR_DONE);
    OK(floodweir_ticket_wait(ticket, &first));
    OK(floodweir_rules_check(rules, &request, NULL, &second));
    CHECK(first->allowed && !first->degraded && second->status == 429);

    OK(floodweir_ticket_watch(ticket, queue, &request));
    CHECK(readable(fd, 0));
    floodweir_rules_free(rules);
    floodweir_ticket_free(ticket);
    CHECK(!next() && !readable(fd, 0));
    floodweir_verdict_free(first);
    floodweir_verdict_free(second);
}

static void forked_workers_admit_one_limit_between_them(void) {
    floodweir_shared *limiter = make(fleet, "forked", "50/d");
    int admitted = check(limiter, 1).outcome == FLOODWEIR_ALLOWED, status;
    // ASan's allocator is not safe across a fork, so let the I/O thread finish with it.
    usleep(200000);
    for (int worker = 0; worker < 3; worker++) {
        if (fork())
            continue;
        alarm(120);
        bool connected;
        FAILS(floodweir_queue_fd(queue, &fd), FLOODWEIR_FORKED, "fork");
        floodweir_queue_free(queue);
        OK(floodweir_fleet_wait_connected(fleet, 60 * SECOND, &connected));
        int mine = 0;
        for (int i = 0; i < 30; i++)
            mine += check(limiter, 1).outcome == FLOODWEIR_ALLOWED;
        floodweir_shared_free(limiter);
        floodweir_fleet_free(fleet);
        _exit(100 + mine);
    }
    for (int worker = 0; worker < 3; worker++) {
        CHECK(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) >= 100);
        admitted += WEXITSTATUS(status) - 100;
    }
    CHECK_EQ(admitted, 50);
    floodweir_shared_free(limiter);
}

static void note_kind(void *seen, const floodweir_event *event) {
    CHECK(*event->line && !event->refusal);
    ((bool *)seen)[event->kind] = true;
}

static void a_frozen_redis_is_decided_by_on_failure_and_logged(void) {
    floodweir_fleet *hasty = connect_with("200ms");
    const floodweir_source sources[] = {FLOODWEIR_SOURCE_LOCAL, FLOODWEIR_SOURCE_FAILED_OPEN,
                                        FLOODWEIR_SOURCE_FAILED_CLOSED};
    const int expected[] = {5, 20, 0};
    signal_redis(SIGSTOP);
    for (size_t mode = 0; mode < 3; mode++) {
        floodweir_shared_options options = {sizeof options, mode, .local_share = 0.5};
        floodweir_shared *limiter;
        OK(floodweir_shared_new(hasty, "frozen", "10/d", &options, &limiter));
        int admitted = 0;
        for (int i = 0; i < 20; i++) {
            floodweir_answer answer = check(limiter, 1);
            CHECK_EQ(answer.source, sources[mode]);
            admitted += answer.outcome == FLOODWEIR_ALLOWED;
            if (answer.outcome != FLOODWEIR_ALLOWED)
                OK(floodweir_shared_refund(limiter, &answer.receipt, NULL));
            CHECK_EQ(floodweir_answer_is_degraded_refusal(&answer), mode == 0 && i >= 5);
        }
        CHECK_EQ(admitted, expected[mode]);
        floodweir_shared_free(limiter);
    }
    floodweir_fleet_stats stats;
    OK(floodweir_fleet_health(hasty, &stats, sizeof stats));
    CHECK(stats.breaker_open && stats.degraded == 60);
    signal_redis(SIGCONT);
    bool seen[5] = {false};
    for (int i = 0; i < 6000 && !seen[FLOODWEIR_EVENT_REDIS_UP]; i++, usleep(10000))
        OK(floodweir_fleet_drain_events(hasty, note_kind, seen));
    CHECK(seen[FLOODWEIR_EVENT_REDIS_DOWN] && seen[FLOODWEIR_EVENT_REDIS_UP]);
    floodweir_fleet_free(hasty);
}

static void bad_settings_are_named(void) {
    floodweir_field setting = {S("timeuot"), S("1s")};
    floodweir_shared_options options = {sizeof options, .local_share = 2};
    floodweir_shared *limiter;
    FAILS(floodweir_fleet_new(redis_url(), &setting, 1, &fleet), FLOODWEIR_INVALID_ARGUMENT,
          "timeuot");
    FAILS(floodweir_shared_new(fleet, "n", "1/s", &options, &limiter), FLOODWEIR_INVALID_ARGUMENT,
          "share");
    options = (floodweir_shared_options){sizeof options, .lease = 3};
    FAILS(floodweir_shared_new(fleet, "n", "1/s", &options, &limiter), FLOODWEIR_INVALID_ARGUMENT,
          "lease");
}

int main(void) {
    fleet = connect_with("60s");
    OK(floodweir_queue_new(&queue));
    OK(floodweir_queue_fd(queue, &fd));
    RUN(two_nodes_share_charges_refunds_and_resets);
    RUN(a_turn_is_reserved_within_the_wait_and_cancelled);
    RUN(a_limiter_leases_unless_it_is_told_not_to);
    RUN(the_descriptor_is_readable_only_while_answers_wait);
    RUN(a_ticket_is_pending_until_redis_answers);
    RUN(forked_workers_admit_one_limit_between_them);
    RUN(a_frozen_redis_is_decided_by_on_failure_and_logged);
    RUN(bad_settings_are_named);
    floodweir_queue_free(queue);
    floodweir_fleet_free(fleet);
}
