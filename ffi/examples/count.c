// Finds a room by quick match, and counts aloud in it. The host saves its name for the next one, and
// hands over when it hears "host ID". Everyone leaves on hearing "stop".
//
// count SERVER NAME

#include <lanternfish.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static LfPlayer *player;
static const char *my_name;

static Lf check(Lf result) {
    if (result < 0) {
        fprintf(stderr, "%s\n", lf_last_error());
        exit(1);
    }
    return result;
}

static LfPlayerStatus status(void) {
    LfPlayerStatus it;
    check(lf_player_status(player, &it));
    return it;
}

// A JSON object with one key. It lasts until the next call.
static const char *object(const char *key, const char *value) {
    static uint8_t text[1024];
    LfBuffer json = {.data = text, .capacity = sizeof text};
    LfProperty property = {.key = key, .text = value};
    check(lf_json_from_properties(&property, 1, &json));
    return (const char *)text;
}

static void on_event(const LfEvent *event, const char *data) {
    uint8_t text[1024];
    LfBuffer storage = {.data = text, .capacity = sizeof text};
    LfProperty saver;
    LfMemberHandle heir;
    switch (event->kind) {
    case LF_EVENT_KIND_JOINED:
        printf("joined %s %s\n", data, event->player);
        break;
    case LF_EVENT_KIND_MESSAGE:
        printf("heard %s %s\n", event->player, data);
        if (strcmp(data, "stop") == 0) check(lf_player_close(player));
        if (strncmp(data, "host ", 5) == 0 && status().is_host && lf_player_handle_of(player, data + 5, &heir) == LF_OK) {
            check(lf_player_transfer_host(player, heir));
        }
        break;
    case LF_EVENT_KIND_CHECKPOINT:
        if (lf_json_property(data, "saver", &saver, &storage) == LF_OK) printf("inherited %s\n", saver.text);
        break;
    case LF_EVENT_KIND_HOST_CHANGED:
        printf("host %s\n", event->player);
        if (event->member == status().me) check(lf_player_save_checkpoint(player, object("saver", my_name)));
        break;
    case LF_EVENT_KIND_PEER_LEFT:
        printf("left %s\n", event->player);
        break;
    case LF_EVENT_KIND_CLOSED:
        printf("closed %s\n", data);
        break;
    default:
        break;
    }
    fflush(stdout);
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: count SERVER NAME\n", stderr), 2;
    my_name = argv[2];
    LfRemote server = {.address = argv[1]};
    LfJoin join = {.game = "count", .name = my_name, .quick_match = true, .filter = object("mode", "aloud")};
    check(lf_player_connect(NULL, &join, &server, &player));

    LfBuffer buffer = {0};
    LfEvent event = {0};
    uint64_t next_at = 0;
    for (unsigned count = 0; event.kind != LF_EVENT_KIND_CLOSED;) {
        // A game would wait 0 ms, and draw a frame whenever it gets LF_NONE.
        Lf result = lf_player_poll_event(player, 20, &event, &buffer);
        if (result == LF_ERROR_BUFFER) {
            buffer.capacity = buffer.length + 1;
            buffer.data = realloc(buffer.data, buffer.capacity);
        } else if (check(result) == LF_OK) {
            on_event(&event, (const char *)buffer.data);
        }
        uint64_t now = status().time_us;
        if (now > next_at) {
            char text[16];
            size_t length = (size_t)snprintf(text, sizeof text, "%u", count);
            // It fails only before joining and while leaving.
            count += lf_player_send_to(player, LF_TO_EVERYONE, LF_RELIABILITY_RELIABLE, 0, (uint8_t *)text, length) == LF_OK;
            next_at = now + 100000;
        }
    }
    free(buffer.data);
    lf_player_free(player);
    return event.reason != LF_REASON_LOCAL;
}
