// Reads tests/vectors/decisions.tsv, for the C and the C++ runner.
#ifndef DECISIONS_H
#define DECISIONS_H

#include "check.h"

typedef struct {
    bool starts_case;
    char limit[128], key[64];
    uint64_t time_ns, cost, remaining, retry_ns, reset_ns, delay_ns;
    floodweir_outcome outcome;
} decision_row;

static inline void each_decision(void (*run)(const decision_row *)) {
    FILE *file = fopen("tests/vectors/decisions.tsv", "r");
    static char line[512];
    char name[128], previous[128] = "", outcome[16], retry[32];
    int rows = 0;
    CHECK(file && fgets(line, sizeof line, file));
    for (check_context = line; fgets(line, sizeof line, file); rows++) {
        decision_row row;
        CHECK_EQ(sscanf(line,
                        "%127[^\t]\t%127[^\t]\t%" SCNu64 "\t%63[^\t]\t%" SCNu64 "%15s%" SCNu64
                        "%31s%" SCNu64 "%" SCNu64,
                        name, row.limit, &row.time_ns, row.key, &row.cost, outcome, &row.remaining,
                        retry, &row.reset_ns, &row.delay_ns),
                 10);
        row.starts_case = strcmp(name, previous) != 0;
        row.retry_ns = strtoull(retry, NULL, 10);
        row.outcome = !strcmp(outcome, "allowed")  ? FLOODWEIR_ALLOWED
                      : !strcmp(outcome, "denied") ? FLOODWEIR_DENIED
                                                   : FLOODWEIR_TOO_COSTLY;
        strcpy(previous, name);
        run(&row);
    }
    check_context = "";
    CHECK(rows > 100);
    fclose(file);
}

#endif
