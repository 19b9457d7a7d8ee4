// Takes a request through the rules. It may wait for Redis, for a permit and for its turn, and it
// keeps its ticket, with any permits, until the response is sent or the client has gone.
#include <event2/buffer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "server.h"

#define MAX_FIELDS 128

typedef struct {
    worker *worker;
    struct evhttp_request *http;
    struct evkeyvalq form;
    floodweir_ticket *ticket;
    struct event *timer;
    // 0 until there is a response.
    uint16_t status;
} exchange;

static void advance(exchange *x);

static void end(exchange *x, struct evhttp_connection *connection) {
    evhttp_connection_set_closecb(connection, NULL, NULL);
    // The status decides whether a rule with `count-status` keeps its charge.
    if (x->ticket)
        floodweir_ticket_end(x->ticket, x->status, NULL);
    floodweir_ticket_free(x->ticket);
    if (x->timer)
        event_free(x->timer);
    evhttp_clear_headers(&x->form);
    x->worker->in_flight--;
    free(x);
}

static void on_sent(struct evhttp_request *http, void *x) {
    end(x, evhttp_request_get_connection(http));
}

// libevent may notice that only when it writes the response.
static void on_client_gone(struct evhttp_connection *connection, void *context) {
    exchange *x = context;
    // libevent leaves a request that has no response yet to its handler.
    if (!evhttp_request_get_connection(x->http))
        evhttp_request_free(x->http);
    end(x, connection);
}

static void respond(exchange *x, int status) {
    x->status = (uint16_t)status;
    if (evhttp_request_get_command(x->http) == EVHTTP_REQ_HEAD)
        evbuffer_drain(evhttp_request_get_output_buffer(x->http), SIZE_MAX);
    evhttp_send_reply(x->http, status, status == 429 ? "Too Many Requests" : NULL, NULL);
}

static bool failed(exchange *x, floodweir_result result) {
    if (result != FLOODWEIR_OK) {
        fprintf(stderr, "%s\n", floodweir_last_error());
        respond(x, 500);
    }
    return result != FLOODWEIR_OK;
}

static void answer(exchange *x) {
    floodweir_verdict *verdict;
    if (failed(x, floodweir_ticket_wait(x->ticket, &verdict)))
        return;
    for (size_t i = 0; i < verdict->header_count; i++)
        evhttp_add_header(evhttp_request_get_output_headers(x->http), verdict->headers[i].name.data,
                          verdict->headers[i].value.data);
    evbuffer_add(evhttp_request_get_output_buffer(x->http), verdict->body.data, verdict->body.len);
    int status = verdict->allowed ? serve(x->worker, x->http, &x->form) : verdict->status;
    floodweir_verdict_free(verdict);
    respond(x, status);
}

static void on_turn(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    exchange *x = context;
    if (!failed(x, floodweir_ticket_resume(x->ticket)))
        advance(x);
}

static void advance(exchange *x) {
    floodweir_progress progress;
    if (failed(x, floodweir_ticket_poll(x->ticket, &progress)))
        return;
    if (progress.state == FLOODWEIR_PENDING) {
        failed(x, floodweir_ticket_watch(x->ticket, x->worker->queue, x));
    } else if (progress.state == FLOODWEIR_SLEEP) {
        uint64_t us = (progress.sleep_ns + 999) / 1000;
        struct timeval delay = {(time_t)(us / 1000000), (suseconds_t)(us % 1000000)};
        if (!x->timer)
            x->timer = evtimer_new(x->worker->loop, on_turn, x);
        if (!x->timer || evtimer_add(x->timer, &delay))
            respond(x, 500);
    } else {
        answer(x);
    }
}

void on_tickets_ready(evutil_socket_t fd, short what, void *self) {
    (void)fd, (void)what;
    void *x;
    while (floodweir_queue_next(((worker *)self)->queue, &x) == FLOODWEIR_OK && x)
        advance(x);
}

static const char *method_of(struct evhttp_request *http) {
    // In the order of libevent's EVHTTP_REQ_ bits.
    static const char *const names[] = {"GET",     "POST",  "HEAD",    "PUT",  "DELETE",
                                        "OPTIONS", "TRACE", "CONNECT", "PATCH"};
    for (unsigned i = 0; i < sizeof names / sizeof *names; i++)
        if (evhttp_request_get_command(http) == 1u << i)
            return names[i];
    return "";
}

// False if there are too many: dropping some would be a way around a rule.
static bool list_fields(struct evkeyvalq *from, floodweir_field *to, size_t *count) {
    struct evkeyval *entry;
    TAILQ_FOREACH(entry, from, next) {
        if (*count == MAX_FIELDS)
            return false;
        to[(*count)++] =
            (floodweir_field){floodweir_cstr(entry->key), floodweir_cstr(entry->value)};
    }
    return true;
}

// The rules and the service read this one parse, so they cannot disagree about a field.
static void parse_form(exchange *x) {
    struct evbuffer *body = evhttp_request_get_input_buffer(x->http);
    TAILQ_INIT(&x->form);
    if (evbuffer_get_length(body) && !evbuffer_add(body, "", 1))
        evhttp_parse_query_str((const char *)evbuffer_pullup(body, -1), &x->form);
}

void on_request(struct evhttp_request *http, void *self) {
    exchange *x = calloc(1, sizeof *x);
    if (!x) {
        evhttp_send_error(http, 500, NULL);
        return;
    }
    x->worker = self;
    x->http = http;
    x->worker->in_flight++;
    evhttp_request_set_on_complete_cb(http, on_sent, x);
    evhttp_connection_set_closecb(evhttp_request_get_connection(http), on_client_gone, x);
    parse_form(x);

    floodweir_field headers[MAX_FIELDS], form[MAX_FIELDS];
    floodweir_request request = {
        .size = sizeof request,
        .method = floodweir_cstr(method_of(http)),
        .target = floodweir_cstr(evhttp_request_get_uri(http)),
        .peer_sockaddr = evhttp_connection_get_addr(evhttp_request_get_connection(http)),
        .headers = headers,
        .form = form,
    };
    floodweir_identity identity = authenticate(http);
    if (!list_fields(evhttp_request_get_input_headers(http), headers, &request.header_count) ||
        !list_fields(&x->form, form, &request.form_count))
        respond(x, 400);
    else if (!failed(x, floodweir_rules_begin(x->worker->rules, &request, &identity, &x->ticket)))
        advance(x);
}
