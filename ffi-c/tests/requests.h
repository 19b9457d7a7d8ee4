// Runs the request vectors of tests/vectors through a C or a C++ host.
#ifndef REQUESTS_H
#define REQUESTS_H

#include "check.h"

typedef struct {
    const char *method, *path, *peer, *user, *api_key, *tenant, *plan, *route;
    // Empty for a request.
    const char *limiter;
    floodweir_field headers[8], attrs[8];
    floodweir_str roles[8];
    size_t header_count, attr_count, role_count;
    uint16_t status;
    // Until then the request is in flight, and the host keeps its ticket.
    uint64_t ends_ns;
} request_row;

typedef struct {
    void (*load)(const char *yaml);
    // The verdict must live until the next call.
    const floodweir_verdict *(*send)(uint64_t time_ns, const request_row *row);
} request_host;

static inline void each_request(request_host host) {
    static char text[1 << 18];
    FILE *lines =
        popen("cd tests/vectors && jq -r -f ../../ffi-c/tests/requests.jq requests.json "
              "bypasses.json conditions.json plans.json settings.json quotas.json permits.json",
              "r");
    CHECK(lines && fread(text, 1, sizeof text, lines) < sizeof text && !pclose(lines));
    const floodweir_field none = {{NULL, 0}, {NULL, 0}};
    const request_row blank = {"",     "",     "",          "", "", "", "",  "", "",
                               {none}, {none}, {none.name}, 0,  0,  0,  200, 0};
    request_row row = blank;
    const floodweir_verdict *verdict = NULL;
    uint64_t time_ns = 0;
    int sent = 0;
    for (char *rest = text; *rest;) {
        char *value = strsep(&rest, "\n"), *verb = strsep(&value, "\t");
        if (!strcmp(verb, "case")) {
            check_context = value;
        } else if (!strcmp(verb, "rules")) {
            host.load(value);
        } else if (!strcmp(verb, "time")) {
            time_ns = strtoull(value, NULL, 10) * MS;
            row = blank;
        } else if (!strcmp(verb, "status")) {
            row.status = (uint16_t)atoi(value);
        } else if (!strcmp(verb, "duration")) {
            row.ends_ns = time_ns + strtoull(value, NULL, 10) * MS;
        } else if (!strcmp(verb, "header")) {
            row.headers[row.header_count].name = floodweir_cstr(strsep(&value, "\t"));
            row.headers[row.header_count++].value = floodweir_cstr(value);
        } else if (!strcmp(verb, "attr")) {
            row.attrs[row.attr_count].name = floodweir_cstr(strsep(&value, "\t"));
            row.attrs[row.attr_count++].value = floodweir_cstr(value);
        } else if (!strcmp(verb, "role")) {
            row.roles[row.role_count++] = floodweir_cstr(value);
        } else if (!strcmp(verb, "send")) {
            verdict = host.send(time_ns, &row);
            CHECK_EQ(verdict->status, atoi(value));
            sent++;
        } else if (!strcmp(verb, "waited")) {
            CHECK_EQ(verdict->waited_ns, strtoull(value, NULL, 10) * MS);
        } else if (!strcmp(verb, "rule")) {
            CHECK(!strcmp(verdict->rule.data, value));
        } else if (!strcmp(verb, "expect")) {
            const char *name = strsep(&value, "\t");
            CHECK(!strcmp(header_of(verdict, name), value));
        } else {
            const char **field = !strcmp(verb, "method")    ? &row.method
                                 : !strcmp(verb, "path")    ? &row.path
                                 : !strcmp(verb, "peer")    ? &row.peer
                                 : !strcmp(verb, "user")    ? &row.user
                                 : !strcmp(verb, "api-key") ? &row.api_key
                                 : !strcmp(verb, "tenant")  ? &row.tenant
                                 : !strcmp(verb, "plan")    ? &row.plan
                                 : !strcmp(verb, "route")   ? &row.route
                                 : !strcmp(verb, "limiter") ? &row.limiter
                                                            : NULL;
            CHECK(field);
            *field = value;
        }
    }
    check_context = "";
    CHECK(sent > 40);
}

#endif
