// A Neon relay on a POSIX socket and clock of the program's own. It drops large packets, and at Enter
// it stops and prints its counters.

#define _POSIX_C_SOURCE 200809L
#include <arpa/inet.h>
#include <inttypes.h>
#include <lanternfish.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static uint64_t nanos(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint64_t now(void) { return nanos(CLOCK_MONOTONIC); }

static void check(Lf status) {
    if (status >= 0) return;
    fprintf(stderr, "%s\n", lf_last_error());
    exit(1);
}

static void act(void *udp, const LfAction *action) {
    if (action->kind != LF_ACTION_KIND_DATAGRAM) return;
    struct sockaddr_in to = {.sin_family = AF_INET, .sin_port = htons(action->peer.port)};
    memcpy(&to.sin_addr, action->peer.ip + 12, 4);
    sendto(*(int *)udp, action->data, action->length, 0, (struct sockaddr *)&to, sizeof to);
}

static bool is_small(void *udp, const LfPacket *packet) {
    (void)udp;
    return packet->packet_type < 0x10 || packet->length <= 1200;
}

static void print_counter(void *file, const char *name, uint64_t value) {
    if (value > 0) fprintf(file, "%s %" PRIu64 "\n", name, value);
}

static void receive(LfServer *server, int udp) {
    static uint8_t data[65536];
    struct sockaddr_in from;
    socklen_t size = sizeof from;
    ssize_t length = recvfrom(udp, data, sizeof data, 0, (struct sockaddr *)&from, &size);
    if (length < 0) return;
    LfPeer peer = {.ip = {[10] = 0xff, [11] = 0xff}, .port = ntohs(from.sin_port)};
    memcpy(peer.ip + 12, &from.sin_addr, 4);
    check(lf_server_handle_datagram(server, now(), &peer, data, (size_t)length));
}

static int millis_to_wait(LfServer *server) {
    uint64_t deadline, start = now();
    if (lf_server_poll_timeout(server, &deadline) != LF_OK) return -1;
    return deadline <= start ? 0 : (int)((deadline - start) / 1000000 + 1);
}

int main(void) {
    int udp = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    if (bind(udp, (struct sockaddr *)&address, size) || getsockname(udp, (struct sockaddr *)&address, &size)) {
        perror("bind");
        return 1;
    }
    printf("relaying on 127.0.0.1:%d\n", ntohs(address.sin_port));
    fflush(stdout);

    LfServerConfig config = {
        .unix_time_ms = nanos(CLOCK_REALTIME) / 1000000, .on_action = act, .on_packet = is_small, .user = &udp};
    LfServer *server;
    check(lf_server_new(&config, NULL, now(), &server));
    while (lf_server_poll_finished(server) == LF_NONE) {
        struct pollfd inputs[] = {{.fd = udp, .events = POLLIN}, {.fd = STDIN_FILENO, .events = POLLIN}};
        poll(inputs, 2, millis_to_wait(server));
        if (inputs[0].revents) receive(server, udp);
        if (inputs[1].revents) check(lf_server_shut_down(server, now(), false));
        check(lf_server_handle_timeout(server, now()));
    }
    check(lf_server_counters(server, print_counter, stdout));
    lf_server_free(server);
    return close(udp);
}
