// The service that is being protected. A real one would look accounts up in its database.
#include <event2/buffer.h>
#include <string.h>

#include "server.h"

static const struct {
    const char *key, *plan;
} api_keys[] = {{"free-key", "free"}, {"pro-key", "pro"}};

static bool equals(const char *text, const char *expected) {
    return text && !strcmp(text, expected);
}

floodweir_identity authenticate(struct evhttp_request *http) {
    const char *offered = evhttp_find_header(evhttp_request_get_input_headers(http), "X-Api-Key");
    floodweir_identity identity = {.size = sizeof identity};
    // Only a key that exists is passed on: a made-up one must not buy a fresh bucket.
    for (size_t i = 0; i < sizeof api_keys / sizeof *api_keys; i++) {
        if (equals(offered, api_keys[i].key)) {
            identity.api_key = floodweir_cstr(api_keys[i].key);
            identity.plan = floodweir_cstr(api_keys[i].plan);
        }
    }
    return identity;
}

static int say(struct evhttp_request *http, int status, const char *text) {
    evhttp_add_header(evhttp_request_get_output_headers(http), "Content-Type", "text/plain");
    evbuffer_add(evhttp_request_get_output_buffer(http), text, strlen(text));
    return status;
}

static int metrics(const worker *self, struct evhttp_request *http) {
    char *text;
    if (floodweir_rules_prometheus(self->rules, &text) != FLOODWEIR_OK)
        return say(http, 500, "no metrics\n");
    say(http, 200, text);
    floodweir_string_free(text);
    return 200;
}

// A response that a slow client takes long to read.
static int send_export(struct evhttp_request *http) {
    static char megabyte[1 << 20];
    for (int i = 0; i < 64; i++)
        evbuffer_add_reference(evhttp_request_get_output_buffer(http), megabyte, sizeof megabyte,
                               NULL, NULL);
    return 200;
}

int serve(const worker *self, struct evhttp_request *http, const struct evkeyvalq *form) {
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(http));
    if (equals(path, "/metrics"))
        return metrics(self, http);
    if (equals(path, "/export"))
        return send_export(http);
    if (equals(path, "/login") && evhttp_request_get_command(http) == EVHTTP_REQ_POST) {
        bool known = equals(evhttp_find_header(form, "username"), "demo") &&
                     equals(evhttp_find_header(form, "password"), "demo");
        return known ? say(http, 200, "welcome\n") : say(http, 401, "wrong name or password\n");
    }
    return say(http, 200, "hello\n");
}
