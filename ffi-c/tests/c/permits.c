#include <pthread.h>
#include <unistd.h>

#include "../rules.h"

static floodweir_queue *queue;

static void *next_context(void) {
    int fd;
    void *context = NULL;
    OK(floodweir_queue_fd(queue, &fd));
    while (!context) {
        CHECK(readable(fd, 60000));
        OK(floodweir_queue_next(queue, &context));
    }
    return context;
}

static uint64_t held(floodweir_limiter *limiter) {
    floodweir_usage usage;
    OK(floodweir_limiter_usage(limiter, "a", 1, NULL, &usage, sizeof usage));
    return usage.used;
}

static void permits_are_released_once_and_need_a_receipt(void) {
    floodweir_limiter *limiter;
    floodweir_decision first, second;
    bool allowed;
    OK(floodweir_limiter_new("concurrent 3", NULL, &limiter));
    FAILS(floodweir_limiter_try_acquire(limiter, "a", 1, 1, &allowed), FLOODWEIR_INVALID_ARGUMENT,
          "floodweir_limiter_release");
    OK(floodweir_limiter_check(limiter, "a", 1, 2, &first));
    OK(floodweir_limiter_check(limiter, "a", 1, 1, &second));
    OK(floodweir_limiter_release(limiter, &first.receipt));
    OK(floodweir_limiter_release(limiter, &first.receipt));
    CHECK_EQ(held(limiter), 1);
    floodweir_limiter_free(limiter);

    OK(floodweir_limiter_new("3/d", NULL, &limiter));
    OK(floodweir_limiter_check(limiter, "a", 1, 2, &first));
    OK(floodweir_limiter_release(limiter, &first.receipt));
    CHECK_EQ(held(limiter), 2);
    OK(floodweir_limiter_refund(limiter, &first.receipt));
    CHECK_EQ(held(limiter), 0);
    floodweir_limiter_free(limiter);
}

static floodweir_state state_of_wait(floodweir_wait *wait) {
    floodweir_progress progress;
    OK(floodweir_wait_poll(wait, &progress));
    return progress.state;
}

static void finish_wait(floodweir_wait *wait) {
    while (state_of_wait(wait) == FLOODWEIR_PENDING) {
        OK(floodweir_wait_watch(wait, queue, wait));
        CHECK(next_context() == wait);
    }
}

static void waits_get_permits_in_order_and_a_freed_one_keeps_none(void) {
    floodweir_limiter *limiter;
    floodweir_decision d;
    floodweir_wait *waits[3], *hasty;
    OK(floodweir_limiter_new("concurrent 1", NULL, &limiter));
    OK(floodweir_limiter_check(limiter, "a", 1, 1, &d));
    for (int i = 0; i < 3; i++)
        OK(floodweir_limiter_begin_wait(limiter, "a", 1, 1, DAY, &waits[i]));
    OK(floodweir_limiter_begin_wait(limiter, "a", 1, 1, 20 * MS, &hasty));
    OK(floodweir_limiter_release(limiter, &d.receipt));
    finish_wait(hasty);
    OK(floodweir_wait_decision(hasty, &d));
    CHECK_EQ(d.outcome, FLOODWEIR_DENIED);
    floodweir_wait_free(hasty);

    CHECK_EQ(state_of_wait(waits[2]), FLOODWEIR_PENDING);
    OK(floodweir_wait_watch(waits[0], queue, waits[0]));
    CHECK_EQ(held(limiter), 1);
    floodweir_wait_free(waits[0]);
    floodweir_wait_free(waits[1]);
    finish_wait(waits[2]);
    OK(floodweir_wait_decision(waits[2], &d));
    floodweir_wait_free(waits[2]);
    CHECK(d.outcome == FLOODWEIR_ALLOWED && held(limiter) == 1);
    floodweir_limiter_free(limiter);
}

static void a_shared_call_that_nobody_reads_keeps_no_permit(void) {
    floodweir_field timeout = {floodweir_cstr("timeout"), floodweir_cstr("60s")};
    floodweir_fleet *fleet;
    floodweir_shared *limiter;
    floodweir_pending *pending;
    floodweir_answer answer;
    floodweir_usage usage;
    bool connected;
    OK(floodweir_fleet_new(redis_url(), &timeout, 1, &fleet));
    OK(floodweir_fleet_wait_connected(fleet, 60 * SECOND, &connected));
    OK(floodweir_shared_new(fleet, "exports", "concurrent 3", NULL, &limiter));
    OK(floodweir_shared_check(limiter, "a", 1, 1, &answer));
    floodweir_shared_charge charge = {limiter, "a", 1, 1, 0};
    OK(floodweir_fleet_check_all(fleet, &charge, 1, &pending));
    OK(floodweir_pending_watch(pending, queue, pending));
    CHECK(next_context() == pending);
    floodweir_pending_free(pending);
    signal_redis(SIGSTOP);
    OK(floodweir_fleet_check_all(fleet, &charge, 1, &pending));
    floodweir_pending_free(pending);
    signal_redis(SIGCONT);
    // The first answer comes after that of the freed call, and the second after its release.
    for (int i = 0; i < 2; i++)
        OK(floodweir_shared_usage(limiter, "a", 1, NULL, &usage, sizeof usage));
    CHECK_EQ(usage.used, 1);
    OK(floodweir_shared_release(limiter, &answer.receipt));
    OK(floodweir_shared_usage(limiter, "a", 1, NULL, &usage, sizeof usage));
    CHECK_EQ(usage.used, 0);
    floodweir_shared_free(limiter);
    floodweir_fleet_free(fleet);
}

static void *free_later(void *ticket) {
    usleep(50000);
    floodweir_ticket_free(ticket);
    return NULL;
}

static bool holds_permits(floodweir_ticket *ticket) {
    bool holds;
    OK(floodweir_ticket_holds_permits(ticket, &holds));
    return holds;
}

static void drive(floodweir_ticket *ticket) {
    for (floodweir_progress progress;;) {
        OK(floodweir_ticket_poll(ticket, &progress));
        if (progress.state != FLOODWEIR_PENDING)
            return;
        OK(floodweir_ticket_watch(ticket, queue, ticket));
        CHECK(next_context() == ticket);
    }
}

static void a_ticket_hears_of_a_release_on_another_thread(void) {
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        floodweir_rules *rules =
            load(NULL, "%s limiters: {job: {limit: concurrent 1, max-wait: 10m}}",
                 redis_setting(is_shared));
        floodweir_call call = call_of("a", NULL);
        floodweir_ticket *first, *gone, *second;
        pthread_t thread;
        OK(floodweir_rules_begin_acquire(rules, "job", &call, &first));
        CHECK(reason_of(first) == FLOODWEIR_REASON_ALLOWED && holds_permits(first));
        OK(floodweir_rules_begin_acquire(rules, "job", &call, &gone));
        OK(floodweir_ticket_watch(gone, queue, gone));
        OK(floodweir_rules_begin_acquire(rules, "job", &call, &second));
        CHECK(!holds_permits(second));
        floodweir_ticket_free(gone);

        uint64_t briefly = 20 * MS;
        call.max_wait_ns = &briefly;
        OK(floodweir_rules_begin_acquire(rules, "job", &call, &gone));
        drive(gone);
        CHECK_EQ(reason_of(gone), FLOODWEIR_REASON_LIMITED);
        floodweir_ticket_free(gone);

        CHECK(!pthread_create(&thread, NULL, free_later, first));
        drive(second);
        CHECK(!pthread_join(thread, NULL));
        CHECK(reason_of(second) == FLOODWEIR_REASON_ALLOWED && holds_permits(second));
        CHECK_EQ(state_of(rules, "job", "a").used, 1);
        OK(floodweir_ticket_release(second));
        CHECK(!holds_permits(second) && state_of(rules, "job", "a").used == 0);
        OK(floodweir_ticket_end(second, 200, NULL));
        floodweir_ticket_free(second);
        floodweir_rules_free(rules);
    }
}

static void a_call_without_a_ticket_refuses_concurrent_and_keeps_nothing(void) {
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        floodweir_rules *rules = load(NULL,
                                      "%s rules: {api: {key: user, limit: [9/d, concurrent 1]}}, "
                                      "limiters: {sms: {limit: 5/d}}",
                                      redis_setting(is_shared));
        floodweir_request request = {.size = sizeof request, .target = floodweir_cstr("/")};
        floodweir_identity ann = {.size = sizeof ann, .user = floodweir_cstr("ann")};
        floodweir_call call = call_of("a", NULL);
        floodweir_verdict *verdict;
        call.limit = floodweir_cstr("concurrent 1");
        FAILS(floodweir_rules_check(rules, &request, &ann, &verdict), FLOODWEIR_INVALID_ARGUMENT,
              "`concurrent` in `api`");
        FAILS(floodweir_rules_acquire(rules, "sms", &call, &verdict), FLOODWEIR_INVALID_ARGUMENT,
              "`concurrent` in `sms`");
        // Redis's answers, and then the releases, have come by the second look.
        (void)state_of(rules, "api", "ann");
        CHECK_EQ(state_of(rules, "api", "ann").used, 0);
        CHECK_EQ(call_once(rules, "sms", call), FLOODWEIR_REASON_ALLOWED);
        floodweir_rules_free(rules);
    }
}

int main(void) {
    OK(floodweir_queue_new(&queue));
    RUN(permits_are_released_once_and_need_a_receipt);
    RUN(waits_get_permits_in_order_and_a_freed_one_keeps_none);
    RUN(a_shared_call_that_nobody_reads_keeps_no_permit);
    RUN(a_ticket_hears_of_a_release_on_another_thread);
    RUN(a_call_without_a_ticket_refuses_concurrent_and_keeps_nothing);
    floodweir_queue_free(queue);
}
