// One process's event loop: HTTP, tickets that can go on, signals, and a tick each second.
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "server.h"

static void log_event(void *context, const floodweir_event *event) {
    (void)context;
    fprintf(stderr, "%s\n", event->line);
}

static void on_tick(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    static clock_t before;
    worker *self = context;
    clock_t now = clock();
    double cpu = (double)(now - before) / CLOCKS_PER_SEC, in_flight = self->in_flight;
    before = now;
    floodweir_rules_report(self->rules, &cpu, NULL, &in_flight);
    floodweir_rules_drain_events(self->rules, log_event, NULL);
}

static void on_reload(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    worker *self = context;
    if (floodweir_rules_reload_file(self->rules, self->rules_path) == FLOODWEIR_OK)
        fprintf(stderr, "reloaded %s\n", self->rules_path);
    else
        fprintf(stderr, "kept the old rules: %s\n", floodweir_last_error());
}

static void on_stop(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    event_base_loopbreak(((worker *)context)->loop);
}

int run_worker(int listener, const char *rules_path) {
    worker self = {.rules_path = rules_path};
    int answers;
    if (floodweir_rules_from_file(rules_path, NULL, &self.rules) != FLOODWEIR_OK ||
        floodweir_queue_new(&self.queue) != FLOODWEIR_OK ||
        floodweir_queue_fd(self.queue, &answers) != FLOODWEIR_OK) {
        fprintf(stderr, "%s\n", floodweir_last_error());
        return 1;
    }

    self.loop = event_base_new();
    struct evhttp *http = self.loop ? evhttp_new(self.loop) : NULL;
    struct evhttp_bound_socket *bound = http ? evhttp_accept_socket_with_handle(http, listener) : 0;
    if (!bound) {
        perror("cannot start libevent");
        return 1;
    }
    evhttp_set_allowed_methods(http, UINT16_MAX & ~(EVHTTP_REQ_TRACE | EVHTTP_REQ_CONNECT));
    evhttp_set_max_headers_size(http, 64 << 10);
    evhttp_set_max_body_size(http, 64 << 10);
    evhttp_set_timeout(http, 60);
    evhttp_set_gencb(http, on_request, &self);

    struct event *events[] = {
        event_new(self.loop, -1, EV_PERSIST, on_tick, &self),
        event_new(self.loop, answers, EV_READ | EV_PERSIST, on_tickets_ready, &self),
        evsignal_new(self.loop, SIGHUP, on_reload, &self),
        evsignal_new(self.loop, SIGTERM, on_stop, &self),
        evsignal_new(self.loop, SIGINT, on_stop, &self),
    };
    const size_t count = sizeof events / sizeof *events;
    for (size_t i = 0; i < count; i++)
        event_add(events[i], i == 0 ? &(struct timeval){.tv_sec = 1} : NULL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    fprintf(stderr, "worker %d is ready\n", (int)getpid());
    event_base_dispatch(self.loop);

    // Requests that are waiting for Redis, a permit or their turn still get their answers.
    evhttp_del_accept_socket(http, bound);
    while (self.in_flight)
        event_base_loop(self.loop, EVLOOP_ONCE);
    event_base_loop(self.loop, EVLOOP_NONBLOCK);
    floodweir_rules_drain_events(self.rules, log_event, NULL);

    for (size_t i = 0; i < count; i++)
        event_free(events[i]);
    evhttp_free(http);
    event_base_free(self.loop);
    floodweir_queue_free(self.queue);
    floodweir_rules_free(self.rules);
    return 0;
}
