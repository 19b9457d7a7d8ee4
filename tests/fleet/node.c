// The C node. fleet.rs describes its arguments and commands. With a number of workers as its third
// argument, it forks that many for each command, from a parent whose connections are open, and each
// of them answers.
#include <floodweir.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char KEY[] = "ключ🙂";
enum { CALLS = 400 };

static floodweir_fleet *fleet;
static floodweir_rules *rules;

static void must(floodweir_result result) {
    if (result != FLOODWEIR_OK) {
        fprintf(stderr, "%s\n", floodweir_last_error());
        exit(1);
    }
}

static void spend_alone(floodweir_shared *limiter) {
    int admitted = 0, degraded = 0;
    for (int call = 0; call < CALLS; call++) {
        floodweir_answer answer;
        must(floodweir_shared_check(limiter, KEY, strlen(KEY), 1, &answer));
        admitted += answer.outcome == FLOODWEIR_ALLOWED;
        degraded +=
            answer.source != FLOODWEIR_SOURCE_REDIS && answer.source != FLOODWEIR_SOURCE_KNOWN;
    }
    printf("%d %d\n", admitted, degraded);
}

static void spend_named(const char *name) {
    int admitted = 0, degraded = 0;
    for (int call = 0; call < CALLS; call++) {
        floodweir_call details = {.size = sizeof details, .key = floodweir_cstr(KEY)};
        floodweir_verdict *verdict;
        must(floodweir_rules_acquire(rules, name, &details, &verdict));
        admitted += verdict->status == 200;
        degraded += verdict->degraded;
        floodweir_verdict_free(verdict);
    }
    printf("%d %d\n", admitted, degraded);
}

static void answer(const char *command, floodweir_shared *limiter) {
    if (limiter) {
        spend_alone(limiter);
    } else if (strncmp(command, "named ", 6) == 0) {
        spend_named(command + 6);
    } else {
        floodweir_fleet_stats stats;
        must(floodweir_fleet_health(fleet, &stats, sizeof stats));
        printf("%d %d\n", (int)stats.nodes, (int)stats.breaker_open);
    }
    fflush(stdout);
}

int main(int argc, char **argv) {
    int workers = argc > 3 ? atoi(argv[3]) : 0;
    floodweir_field settings[] = {{floodweir_cstr("timeout"), floodweir_cstr("10s")},
                                  {floodweir_cstr("startup-wait"), floodweir_cstr("30s")}};
    must(floodweir_fleet_new(argv[1], settings, 2, &fleet));
    must(floodweir_rules_from_file(argv[2], NULL, &rules));

    char command[256];
    while (fgets(command, sizeof command, stdin)) {
        command[strcspn(command, "\n")] = '\0';
        floodweir_shared *limiter = NULL;
        if (strncmp(command, "alone ", 6) == 0) {
            must(floodweir_shared_new(fleet, command + 6, command + 6, NULL, &limiter));
        }
        if (workers == 0) {
            answer(command, limiter);
        }
        for (int worker = 0; worker < workers; worker++) {
            if (fork() == 0) {
                answer(command, limiter);
                floodweir_shared_free(limiter);
                floodweir_fleet_free(fleet);
                floodweir_rules_free(rules);
                _exit(0);
            }
        }
        for (int status; wait(&status) > 0;) {
            if (status != 0) {
                return 1;
            }
        }
        floodweir_shared_free(limiter);
    }
    floodweir_fleet_free(fleet);
    floodweir_rules_free(rules);
    return 0;
}
