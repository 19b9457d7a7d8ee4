#include "../requests.h"

static floodweir_rules_options options = {.size = sizeof options};
static floodweir_rules *rules;
static floodweir_verdict *verdict;

static void load(const char *yaml) {
    floodweir_rules_free(rules);
    OK(floodweir_rules_from_yaml(yaml, strlen(yaml), &options, &rules));
}

static const floodweir_verdict *send_row(uint64_t time_ns, const request_row *row) {
    floodweir_request request = {.size = sizeof request,
                                 .method = floodweir_cstr(row->method),
                                 .target = floodweir_cstr(row->path),
                                 .peer = floodweir_cstr(row->peer),
                                 .headers = row->headers,
                                 .header_count = row->header_count};
    floodweir_identity identity = {.size = sizeof identity,
                                   .user = floodweir_cstr(row->user),
                                   .api_key = floodweir_cstr(row->api_key),
                                   .tenant = floodweir_cstr(row->tenant),
                                   .plan = floodweir_cstr(row->plan),
                                   .attrs = row->attrs,
                                   .attr_count = row->attr_count};
    floodweir_ticket *ticket;
    floodweir_verdict_free(verdict);
    OK(floodweir_clock_set(options.clock, time_ns));
    floodweir_call call = {.size = sizeof call, .key = identity.user, .plan = identity.plan};
    if (*row->limiter)
        OK(floodweir_rules_begin_acquire(rules, row->limiter, &call, &ticket));
    else
        OK(floodweir_rules_begin(rules, &request, &identity, &ticket));
    OK(floodweir_ticket_wait(ticket, &verdict));
    OK(floodweir_ticket_end(ticket, row->status, NULL));
    floodweir_ticket_free(ticket);
    return verdict;
}

static void every_request_vector_passes_from_c(void) {
    options.clock = floodweir_clock_new(0);
    each_request((request_host){load, send_row});
    floodweir_clock_free(options.clock);
    floodweir_rules_free(rules);
    floodweir_verdict_free(verdict);
}

int main(void) { RUN(every_request_vector_passes_from_c); }
