#include "../rules.h"

static floodweir_clock *manual;
static floodweir_decision d;
static floodweir_usage usage;

static floodweir_limiter *limiter_of(const char *limit) {
    floodweir_options options;
    floodweir_limiter *limiter;
    OK(floodweir_options_init(&options, sizeof options));
    floodweir_clock_free(manual);
    manual = floodweir_clock_new(START);
    options.clock = manual;
    OK(floodweir_limiter_new(limit, &options, &limiter));
    return limiter;
}

static void a_customer_has_its_own_month_and_a_grant_that_lapses(void) {
    floodweir_limiter *limiter = limiter_of("10/month");
    floodweir_anchor date, forged = {UINT64_MAX};
    FAILS(floodweir_anchor_parse("2027-02-30", &date), FLOODWEIR_INVALID_ARGUMENT, "2027-02-30");
    FAILS(floodweir_limiter_check_anchored(limiter, "a", 1, 1, &forged, &d),
          FLOODWEIR_INVALID_ARGUMENT, "anchor");
    OK(floodweir_anchor_parse("2026-05-12T09:00[Asia/Seoul]", &date));
    OK(floodweir_limiter_check_anchored(limiter, "a", 1, 10, &date, &d));
    CHECK_EQ(d.reset_after_ns, 10 * DAY);
    OK(floodweir_limiter_check_anchored(limiter, "b", 1, 10, NULL, &d));
    CHECK_EQ(d.reset_after_ns, 30 * DAY);
    OK(floodweir_limiter_grant(limiter, "a", 1, 25, &date));
    OK(floodweir_limiter_usage(limiter, "a", 1, &date, &usage, sizeof usage));
    CHECK(usage.used == 10 && usage.granted == 25 && usage.remaining == 25 && !usage.degraded);
    CHECK_EQ(usage.resets_at_ns, START + 10 * DAY);
    OK(floodweir_clock_set_wall(manual, START + 10 * DAY));
    OK(floodweir_limiter_usage(limiter, "a", 1, &date, &usage, sizeof usage));
    CHECK(usage.used == 0 && usage.granted == 0 && usage.remaining == 10);
    OK(floodweir_limiter_set_limit(limiter, "10/s"));
    FAILS(floodweir_limiter_grant(limiter, "a", 1, 1, NULL), FLOODWEIR_INVALID_ARGUMENT, "10/s");
    floodweir_limiter_free(limiter);
}

static void keep_last_seen(void *to, const floodweir_denied_key *key) {
    CHECK(key->key.len == 1 && *key->key.data == 'a' && key->count > 0);
    *(uint64_t *)to = key->last_seen_ns;
}

static void a_pause_refuses_and_holds_a_call_that_was_waiting(void) {
    floodweir_limiter *limiter = limiter_of("1/s");
    floodweir_wait *wait;
    floodweir_progress progress;
    uint64_t left, last_seen = 0;
    OK(floodweir_limiter_check(limiter, "a", 1, 1, &d));
    OK(floodweir_limiter_begin_wait(limiter, "a", 1, 1, 3600 * SECOND, &wait));
    OK(floodweir_wait_poll(wait, &progress));
    CHECK(progress.state == FLOODWEIR_SLEEP && progress.sleep_ns == SECOND);
    FAILS(floodweir_wait_decision(wait, &d), FLOODWEIR_INVALID_ARGUMENT, "not done");
    FAILS(floodweir_limiter_pause(limiter, "a", 1, (uint64_t)-1), FLOODWEIR_INVALID_ARGUMENT,
          "negative");
    OK(floodweir_limiter_pause(limiter, "a", 1, 30 * SECOND));
    OK(floodweir_clock_advance(manual, SECOND));
    OK(floodweir_limiter_paused_for(limiter, "a", 1, &left));
    CHECK_EQ(left, 29 * SECOND);
    for (int i = 0; i < 2000; i++)
        OK(floodweir_limiter_check(limiter, "a", 1, 1, &d));
    CHECK_EQ(d.retry_after_ns, left);
    OK(floodweir_limiter_visit_most_denied(limiter, keep_last_seen, &last_seen));
    CHECK_EQ(last_seen, START + SECOND);
    // The wait keeps what it needs of the limiter.
    floodweir_limiter_free(limiter);
    OK(floodweir_wait_resume(wait));
    OK(floodweir_wait_poll(wait, &progress));
    CHECK(progress.state == FLOODWEIR_SLEEP && progress.sleep_ns == left);
    OK(floodweir_clock_advance(manual, left));
    OK(floodweir_wait_resume(wait));
    OK(floodweir_wait_decision(wait, &d));
    CHECK(d.outcome == FLOODWEIR_ALLOWED && d.delay_ns == 0);
    FAILS(floodweir_wait_decision(wait, &d), FLOODWEIR_INVALID_ARGUMENT, "freed");
    floodweir_wait_free(wait);
}

static void a_shared_limiter_has_the_same_calls(void) {
    floodweir_shared *one = shared_limiter("plan", "10/year"),
                     *other = shared_limiter("plan", "10/year");
    floodweir_anchor date;
    floodweir_answer answer;
    bool applied;
    OK(floodweir_anchor_parse("2020-03-05T06:07", &date));
    OK(floodweir_shared_check_anchored(one, "a", 1, 4, &date, &answer));
    CHECK(answer.remaining == 6 && !floodweir_answer_is_paused(&answer));
    OK(floodweir_shared_grant(one, "a", 1, 20, &date, &applied));
    OK(floodweir_shared_usage(other, "a", 1, &date, &usage, sizeof usage));
    CHECK(applied && usage.used == 4 && usage.granted == 20 && usage.remaining == 26);
    CHECK_EQ(usage.resets_at_ns % DAY, (6 * 3600 + 7 * 60) * SECOND);
    OK(floodweir_shared_pause(one, "a", 1, DAY, &applied));
    OK(floodweir_shared_check(other, "a", 1, 1, &answer));
    OK(floodweir_shared_refund(other, &answer.receipt, NULL));
    CHECK(applied && answer.outcome == FLOODWEIR_DENIED && floodweir_answer_is_paused(&answer));
    floodweir_shared_free(one);
    floodweir_shared_free(other);
}

static void count_warning(void *count, const floodweir_event *event) {
    const floodweir_quota_warning *warning = event->quota_warning;
    CHECK_EQ(warning != NULL, event->kind == FLOODWEIR_EVENT_QUOTA_WARNING);
    if (!warning)
        return;
    CHECK(!strcmp(warning->rule, "api") && !strcmp(warning->identity, "tenant=acme"));
    CHECK(!strcmp(warning->plan, "pro") && !strcmp(warning->limit, "4/month") && !event->refusal);
    CHECK(warning->percent == 50 && warning->remaining == 2 && warning->time_ns == START);
    CHECK_EQ(warning->resets_at_ns, START + 10 * DAY);
    ++*(int *)count;
}

static void keep_last_refused(void *to, const floodweir_offender *offender) {
    *(uint64_t *)to = offender->last_refused_ns;
}

static void an_account_is_warned_granted_and_paused(bool is_shared) {
    OK(floodweir_clock_set(manual, START));
    floodweir_rules *rules =
        load(manual,
             "%s rules: {api: {key: tenant, limit: 1/month, plans: {pro: 4/month}, "
             "anchor: 'attr:date', warn-at: 50%%}}",
             redis_setting(is_shared));
    floodweir_field date = {floodweir_cstr("date"), floodweir_cstr("2026-05-12")};
    floodweir_request request = {.size = sizeof request, .target = floodweir_cstr("/")};
    floodweir_identity acme = {.size = sizeof acme,
                               .tenant = floodweir_cstr("acme"),
                               .plan = floodweir_cstr("pro"),
                               .attrs = &date,
                               .attr_count = 1};
    floodweir_verdict *verdict;
    for (int i = 0; i < 3; i++) {
        OK(floodweir_rules_check(rules, &request, &acme, &verdict));
        floodweir_verdict_free(verdict);
    }
    floodweir_account *account;
    floodweir_key_state state;
    bool applied;
    FAILS(floodweir_rules_account(rules, "api", NULL, &account), FLOODWEIR_INVALID_ARGUMENT,
          "no key");
    FAILS(floodweir_rules_account(rules, "apj", &acme, &account), FLOODWEIR_UNKNOWN_NAME, "apj");
    OK(floodweir_rules_account(rules, "api", &acme, &account));
    CHECK(!strcmp(account->key.data, "tenant=acme") && !strcmp(account->plan.data, "pro"));
    OK(floodweir_rules_grant(rules, "api", account, 7, &applied));
    OK(floodweir_rules_usage(rules, "api", account, keep_state, &state));
    CHECK(applied && state.used == 3 && state.granted == 7 && state.remaining == 8);
    CHECK(state.resets_at_ns == START + 10 * DAY && state.shared == is_shared && !state.degraded);
    int warnings = 0;
    OK(floodweir_rules_drain_events(rules, count_warning, &warnings));
    CHECK_EQ(warnings, 1);

    OK(floodweir_rules_pause(rules, "api", account->key.data, 30 * SECOND, &applied));
    CHECK(applied && state_of(rules, "api", "acme").paused_for_ns == 30 * SECOND);
    OK(floodweir_rules_check(rules, &request, &acme, &verdict));
    CHECK(verdict->status == 429 && verdict->reason == FLOODWEIR_REASON_PAUSED);
    floodweir_verdict_free(verdict);

    for (int i = 0; i < 2; i++) {
        OK(floodweir_rules_check(rules, &request, NULL, &verdict));
        floodweir_verdict_free(verdict);
    }
    uint64_t last_refused = 0;
    OK(floodweir_rules_top_refused(rules, keep_last_refused, &last_refused));
    CHECK_EQ(last_refused, START);
    floodweir_rules_free(rules);
    floodweir_account_free(account);
}

static void accounts_work_locally_and_on_redis(void) {
    an_account_is_warned_granted_and_paused(false);
    an_account_is_warned_granted_and_paused(true);
}

static void a_call_has_a_billing_date_unless_its_struct_is_older(void) {
    floodweir_rules *rules = load(manual, "limiters: {sms: {limit: 5/month}}");
    floodweir_call call = call_of("new", NULL);
    call.anchor = floodweir_cstr("2026-05-12");
    CHECK_EQ(call_once(rules, "sms", call), FLOODWEIR_REASON_ALLOWED);
    CHECK_EQ(state_of(rules, "sms", "new").resets_at_ns, START + 10 * DAY);
    call.key = floodweir_cstr("old");
    call.size = offsetof(floodweir_call, anchor);
    CHECK_EQ(call_once(rules, "sms", call), FLOODWEIR_REASON_ALLOWED);
    CHECK_EQ(state_of(rules, "sms", "old").resets_at_ns, START + 30 * DAY);
    floodweir_rules_free(rules);
}

int main(void) {
    manual = floodweir_clock_new(START);
    RUN(a_customer_has_its_own_month_and_a_grant_that_lapses);
    RUN(a_pause_refuses_and_holds_a_call_that_was_waiting);
    RUN(a_shared_limiter_has_the_same_calls);
    RUN(accounts_work_locally_and_on_redis);
    RUN(a_call_has_a_billing_date_unless_its_struct_is_older);
    floodweir_clock_free(manual);
}
