#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../rules.h"

#define BLOCK                                                                                      \
    "state-file: state, state-interval: 100ms, limiters: {sms: {limit: 1000000000/366d burst "     \
    "1000000000}, plan: {limit: 9/month}}"

static floodweir_clock *manual;

static void damage(const char *path) {
    FILE *file = fopen(path, "r+");
    CHECK(file && !fseek(file, 40, SEEK_SET) && fputs("damage", file) >= 0 && !fclose(file));
}

static ino_t inode(void) {
    struct stat status;
    return stat("state", &status) ? 0 : status.st_ino;
}

// Tells the parent of each call once it is saved, and is nearly always in the middle of a save.
static _Noreturn void charge_and_save(int report) {
    floodweir_rules *rules = load(manual, BLOCK);
    for (;;) {
        CHECK_EQ(call_once(rules, "sms", call_of("ann", NULL)), FLOODWEIR_REASON_ALLOWED);
        OK(floodweir_rules_save(rules));
        CHECK(write(report, "", 1) == 1);
    }
}

// Leaves the saving to the interval. Of two saves, the second began after the grant.
static _Noreturn void grant_and_idle(int report) {
    floodweir_rules *rules = load(manual, BLOCK);
    floodweir_account ann = {.size = sizeof ann, .key = floodweir_cstr("ann")};
    OK(floodweir_rules_grant(rules, "plan", &ann, 50, NULL));
    for (int saves = 0; saves < 2; saves++)
        for (ino_t before = inode(); inode() == before;)
            usleep(1000);
    CHECK(write(report, "", 1) == 1);
    for (;;)
        pause();
}

// Kills a child once it has made so many reports, and returns how many it made in all.
static uint64_t kill_after(void (*child)(int), uint64_t reports) {
    int ends[2], status;
    CHECK(!pipe(ends));
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (!pid)
        child(ends[1]);
    close(ends[1]);
    uint64_t count = 0;
    for (char byte; read(ends[0], &byte, 1) == 1;) {
        if (++count != reports)
            continue;
        const char *yaml = "floodweir: {" BLOCK "}";
        floodweir_rules *second;
        floodweir_result result = floodweir_rules_from_yaml(yaml, strlen(yaml), NULL, &second);
        CHECK(!kill(pid, SIGKILL));
        FAILS(result, FLOODWEIR_INVALID_RULES, "state-file");
    }
    CHECK(waitpid(pid, &status, 0) == pid && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    close(ends[0]);
    return count;
}

static void count_errors(void *count, const floodweir_event *event) {
    *(int *)count += event->kind == FLOODWEIR_EVENT_STATE_FILE_ERROR;
}

static int errors_of(floodweir_rules *rules) {
    int count = 0;
    OK(floodweir_rules_drain_events(rules, count_errors, &count));
    return count;
}

static void kill_9_loses_nothing_that_was_saved(void) {
    uint64_t used = 0;
    for (uint64_t round = 1; round <= 8; round++) {
        uint64_t saved = used + kill_after(charge_and_save, round);
        floodweir_rules *rules = load(manual, BLOCK);
        used = state_of(rules, "sms", "ann").used;
        CHECK((used == saved || used == saved + 1) && !errors_of(rules));
        floodweir_rules_free(rules);
    }
    kill_after(grant_and_idle, 1);
    floodweir_rules *rules = load(manual, BLOCK);
    CHECK_EQ(state_of(rules, "plan", "ann").granted, 50);
    floodweir_rules_free(rules);
}

static void the_file_can_be_ignored_while_others_have_it(void) {
    floodweir_rules *owner = load(manual, BLOCK), *other;
    const char *yaml = "floodweir: {" BLOCK "}";
    floodweir_rules_options options = {.size = sizeof options, .flags = 2};
    FAILS(floodweir_rules_from_yaml(yaml, strlen(yaml), &options, &other),
          FLOODWEIR_INVALID_ARGUMENT, "flag");
    options.flags = FLOODWEIR_RULES_IGNORE_STATE_FILE;
    OK(floodweir_rules_from_yaml(yaml, strlen(yaml), &options, &other));
    CHECK_EQ(state_of(other, "plan", "ann").granted, 0);
    floodweir_rules_free(other);
    floodweir_rules_free(owner);
}

static void a_damaged_file_and_a_failed_save_are_reported(void) {
    damage("state");
    floodweir_rules *rules = load(manual, BLOCK);
    CHECK(errors_of(rules) == 1 && !unlink("state.damaged-1"));
    while (mkdir("state.new", 0700))
        usleep(1000);
    FAILS(floodweir_rules_save(rules), FLOODWEIR_STATE_FILE_ERROR, "state");
    CHECK(!rmdir("state.new"));
    floodweir_rules_free(rules);
    CHECK(!unlink("state") && !unlink("state.lock"));
}

static void a_bare_limiter_is_saved_and_loaded(void) {
    floodweir_limiter *limiter;
    floodweir_decision d;
    for (uint64_t left = 7; left >= 4; left -= 3) {
        OK(floodweir_limiter_load("10/366d", NULL, "limiter", &limiter));
        OK(floodweir_limiter_check(limiter, "a", 1, 3, &d));
        CHECK_EQ(d.remaining, left);
        FAILS(floodweir_limiter_save(limiter, "absent/limiter"), FLOODWEIR_STATE_FILE_ERROR,
              "absent");
        OK(floodweir_limiter_save(limiter, "limiter"));
        floodweir_limiter_free(limiter);
    }
    damage("limiter");
    FAILS(floodweir_limiter_load("10/366d", NULL, "limiter", &limiter), FLOODWEIR_DAMAGED_STATE,
          "limiter");
    CHECK(!unlink("limiter") && !unlink("limiter.lock"));
}

int main(void) {
    char folder[] = "/tmp/floodweir-XXXXXX";
    CHECK(mkdtemp(folder) && !chdir(folder));
    manual = floodweir_clock_new(START);
    RUN(kill_9_loses_nothing_that_was_saved);
    RUN(the_file_can_be_ignored_while_others_have_it);
    RUN(a_damaged_file_and_a_failed_save_are_reported);
    RUN(a_bare_limiter_is_saved_and_loaded);
    floodweir_clock_free(manual);
    CHECK(!rmdir(folder));
}
