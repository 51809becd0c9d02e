// The loop of languages.rs, in C.

#include <lanternfish.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static uint8_t data[1 << 20];
static LfBuffer buffer = {.data = data, .capacity = sizeof data};

static Lf check(Lf result) {
    if (result < 0) fprintf(stderr, "%s\n", lf_last_error()), exit(1);
    return result;
}

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static LfEvent wait_for(LfPlayer *player, LfEventKind kind) {
    LfEvent event = {0};
    while (event.kind != kind) check(lf_player_poll_event(player, 1000, &event, &buffer));
    return event;
}

static LfPlayer *seat(const char *url, const char *code) {
    LfPlayer *player;
    LfJoin join = {.game = "bench", .name = "player", .code = code};
    check(lf_player_connect(NULL, &join, &(LfRemote){.address = url}, &player));
    while (wait_for(player, LF_EVENT_KIND_PATH_CHANGED).path != LF_PATH_UDP) {}
    return player;
}

static size_t drain(LfPlayer *player) {
    size_t bytes = 0;
    for (LfEvent event; check(lf_player_poll_event(player, 0, &event, &buffer)) == LF_OK;) {
        if (event.kind == LF_EVENT_KIND_MESSAGE) bytes += buffer.length;
    }
    return bytes;
}

int main(int argc, char **argv) {
    if (argc != 6) return 2;
    LfReliability reliability = atoi(argv[2]) ? LF_RELIABILITY_RELIABLE : LF_RELIABILITY_UNRELIABLE;
    size_t count = atoi(argv[3]), size = atoi(argv[4]);
    uint8_t *message = calloc(size, 1);
    LfPlayer *from = seat(argv[1], NULL);
    check(lf_player_room(from, &(LfRoom){0}, &buffer));
    LfPlayer *to = seat(argv[1], (const char *)data);
    wait_for(from, LF_EVENT_KIND_PEER_JOINED);
    for (int bursts = atoi(argv[5]); bursts > 0; bursts--) {
        long start = now();
        drain(from);
        for (size_t sent = 0; sent < count; sent++) {
            check(lf_player_send_to(from, LF_TO_EVERYONE, reliability, 0, message, size));
        }
        check(lf_player_flush(from));
        long sending = now() - start, receiving = 0;
        for (size_t received = 0;;) {
            usleep(1000);
            long polled = now();
            received += drain(to);
            receiving += now() - polled;
            if (received == count * size) break;
            if (now() - start > 5000000000) return fputs("a message was lost\n", stderr), 1;
            polled = now();
            drain(from);
            sending += now() - polled;
        }
        printf("%ld %ld\n", sending, receiving);
    }
    lf_player_free(to);
    lf_player_free(from);
}
