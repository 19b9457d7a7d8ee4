#ifndef SERVER_H
#define SERVER_H

#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <floodweir.h>

// One process's share of the server.
typedef struct {
    const char *rules_path;
    floodweir_rules *rules;
    floodweir_queue *queue;
    struct event_base *loop;
    unsigned in_flight;
} worker;

// worker.c: serves the listening socket until SIGTERM or SIGINT, and returns an exit status.
int run_worker(int listener, const char *rules_path);

// limit.c: takes each request through the rules, without ever blocking the loop.
void on_request(struct evhttp_request *http, void *self);
void on_tickets_ready(evutil_socket_t fd, short what, void *self);

// app.c: the service that is being protected. `serve` fills the response and returns its status.
floodweir_identity authenticate(struct evhttp_request *http);
int serve(const worker *self, struct evhttp_request *http, const struct evkeyvalq *form);

#endif
