// Hosts session 1 on Lanternfish's sockets and sends each packet back, until a client leaves.
//
// host RELAY

#include <lanternfish.h>
#include <stdio.h>
#include <string.h>

static const char *gate(void *user, const char *name, int32_t game) {
    (void)user, (void)game;
    return strcmp(name, "admin") == 0 ? "That name is reserved" : NULL;
}

static Lf serve(LfNeon *host) {
    static uint8_t data[65536];
    LfBuffer buffer = {.data = data, .capacity = sizeof data};
    LfEvent event;
    Lf status;
    // A game would wait 0 ms, and draw a frame whenever it gets LF_NONE.
    while ((status = lf_neon_poll_event(host, 16, &event, &buffer)) >= 0) {
        if (status == LF_NONE) continue;
        switch (event.kind) {
        case LF_EVENT_KIND_CONNECTED:
            puts("hosting");
            break;
        case LF_EVENT_KIND_PEER_JOINED:
            printf("joined %d\n", event.peer);
            break;
        case LF_EVENT_KIND_MESSAGE:
            if (lf_neon_send(host, event.peer, event.packet_type, data, buffer.length) < 0) {
                fprintf(stderr, "not sent: %s\n", lf_last_error());
            }
            break;
        case LF_EVENT_KIND_PEER_LEFT:
            return LF_OK;
        case LF_EVENT_KIND_CLOSED:
            fprintf(stderr, "%s\n", (const char *)data);
            break;
        default:
            break;
        }
        fflush(stdout);
    }
    return status;
}

int main(int argc, char **argv) {
    LfPacketType types[] = {{.id = 0x10, .name = "echo", .description = "anything"}};
    LfNeonConfig config = {
        .is_host = true, .session = 1, .tick_rate = 30, .gate = gate,
        .registry = types, .registry_count = 1,
    };
    LfRemote relay = {.address = argc > 1 ? argv[1] : "localhost"};
    LfNeon *host;
    Lf status = lf_neon_connect(&config, &relay, &host);
    if (status == LF_OK) status = serve(host);
    if (status != LF_OK) fprintf(stderr, "%s\n", lf_last_error());
    lf_neon_free(host);
    return status != LF_OK;
}
