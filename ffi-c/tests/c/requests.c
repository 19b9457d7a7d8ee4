#include "../requests.h"

static floodweir_rules_options options = {.size = sizeof options, .flags = REDIS_USES_CLOCK};
static floodweir_rules *rules;
static floodweir_verdict *verdict;

static struct {
    floodweir_ticket *ticket;
    uint64_t ends_ns;
} in_flight[16];
static size_t in_flight_count;

static void end_until(uint64_t time_ns) {
    for (size_t i = in_flight_count; i--;) {
        if (in_flight[i].ends_ns <= time_ns) {
            floodweir_ticket_free(in_flight[i].ticket);
            in_flight[i] = in_flight[--in_flight_count];
        }
    }
}

static void load(const char *yaml) {
    end_until(UINT64_MAX);
    floodweir_rules_free(rules);
    OK(floodweir_rules_from_yaml(yaml, strlen(yaml), &options, &rules));
}

static const floodweir_verdict *send_row(uint64_t time_ns, const request_row *row) {
    floodweir_request request = {.size = sizeof request,
                                 .method = floodweir_cstr(row->method),
                                 .target = floodweir_cstr(row->path),
                                 .peer = floodweir_cstr(row->peer),
                                 .headers = row->headers,
                                 .header_count = row->header_count,
                                 .route = floodweir_cstr(row->route)};
    floodweir_identity identity = {.size = sizeof identity,
                                   .user = floodweir_cstr(row->user),
                                   .api_key = floodweir_cstr(row->api_key),
                                   .tenant = floodweir_cstr(row->tenant),
                                   .plan = floodweir_cstr(row->plan),
                                   .attrs = row->attrs,
                                   .attr_count = row->attr_count,
                                   .roles = row->roles,
                                   .role_count = row->role_count};
    floodweir_ticket *ticket;
    floodweir_verdict_free(verdict);
    OK(floodweir_clock_set(options.clock, time_ns));
    end_until(time_ns);
    floodweir_call call = {.size = sizeof call, .key = identity.user, .plan = identity.plan};
    if (*row->limiter)
        OK(floodweir_rules_begin_acquire(rules, row->limiter, &call, &ticket));
    else
        OK(floodweir_rules_begin(rules, &request, &identity, &ticket));
    OK(floodweir_ticket_wait(ticket, &verdict));
    if (!row->ends_ns)
        OK(floodweir_ticket_end(ticket, row->status, NULL));
    CHECK(in_flight_count < sizeof in_flight / sizeof *in_flight);
    in_flight[in_flight_count].ticket = ticket;
    in_flight[in_flight_count++].ends_ns = row->ends_ns;
    return verdict;
}

static void every_request_vector_passes_from_c(void) {
    options.clock = floodweir_clock_new(0);
    each_request((request_host){load, send_row});
    end_until(UINT64_MAX);
    floodweir_clock_free(options.clock);
    floodweir_rules_free(rules);
    floodweir_verdict_free(verdict);
}

static void structs_without_a_route_and_roles_still_work(void) {
    const char *yaml = "floodweir: {rules: {r: {limit: 1/h, unless: [role, route]}}}";
    OK(floodweir_rules_from_yaml(yaml, strlen(yaml), NULL, &rules));
    floodweir_str role = floodweir_cstr("ops");
    floodweir_request request = {.size = offsetof(floodweir_request, route), .route = role};
    floodweir_identity identity = {
        .size = offsetof(floodweir_identity, roles), .roles = &role, .role_count = 1};
    for (int i = 0; i < 2; i++) {
        OK(floodweir_rules_check(rules, &request, &identity, &verdict));
        CHECK_EQ(verdict->status, i ? 429 : 200);
        floodweir_verdict_free(verdict);
    }
    identity.size = sizeof identity;
    identity.roles = NULL;
    CHECK_EQ(floodweir_rules_check(rules, &request, &identity, &verdict), FLOODWEIR_NULL_ARGUMENT);
    floodweir_rules_free(rules);
}

int main(void) {
    RUN(every_request_vector_passes_from_c);
    RUN(structs_without_a_route_and_roles_still_work);
}
