// An HTTP server on libevent, limited by a Floodweir rules file. SIGHUP reloads the file.
#include <arpa/inet.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server.h"

#define MAX_WORKERS 256

static _Noreturn void usage(void) {
    fputs("usage: c-server [--rules FILE] [--port 0..65535] [--workers 1..256]\n", stderr);
    exit(2);
}

static int number(const char *text, long least, long most) {
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < least || value > most)
        usage();
    return (int)value;
}

static int listen_on_loopback(int port) {
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || evutil_make_listen_socket_reuseable(fd) || evutil_make_socket_nonblocking(fd) ||
        bind(fd, (struct sockaddr *)&address, size) || listen(fd, SOMAXCONN) ||
        getsockname(fd, (struct sockaddr *)&address, &size)) {
        perror("cannot listen");
        exit(1);
    }
    printf("listening on http://127.0.0.1:%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return fd;
}

static void signal_all(const pid_t *workers, int count, int number) {
    for (int i = 0; i < count; i++)
        if (workers[i] > 0)
            kill(workers[i], number);
}

// Passes signals on to the workers. When one of them ends, all do.
static int supervise(pid_t *workers, int count, const sigset_t *signals) {
    int failed = 0, stopping = 0, received, status;
    for (int left = count; left && !sigwait(signals, &received);) {
        for (int i = 0; i < count; i++) {
            if (workers[i] > 0 && waitpid(workers[i], &status, WNOHANG) > 0) {
                failed |= status != 0;
                workers[i] = 0;
                left--;
            }
        }
        if (!stopping)
            signal_all(workers, count, received == SIGHUP ? SIGHUP : SIGTERM);
        stopping |= received != SIGHUP;
    }
    return failed;
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"rules", required_argument, NULL, 'r'},
                                            {"port", required_argument, NULL, 'p'},
                                            {"workers", required_argument, NULL, 'w'},
                                            {0}};
    const char *rules_path = "rules.yml";
    int port = 8080, count = 1;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'r')
            rules_path = optarg;
        else if (option == 'p')
            port = number(optarg, 0, 65535);
        else if (option == 'w')
            count = number(optarg, 1, MAX_WORKERS);
        else
            usage();
    }
    if (optind < argc)
        usage();

    // Blocked until each process is ready for them.
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    // A worker that is only paused has not ended.
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP}, NULL);

    int listener = listen_on_loopback(port);
    if (count == 1)
        return run_worker(listener, rules_path);

    // Each worker loads the rules itself. If this process did, Redis would count it as a node.
    pid_t workers[MAX_WORKERS];
    for (int i = 0; i < count; i++) {
        workers[i] = fork();
        if (workers[i] == 0)
            return run_worker(listener, rules_path);
        if (workers[i] < 0) {
            perror("cannot fork");
            signal_all(workers, i, SIGTERM);
            return 1;
        }
    }
    close(listener);
    return supervise(workers, count, &signals);
}
