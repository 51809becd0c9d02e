// Joins a room by its code, greets it, and prints the first game data that comes.
//
// join SERVER GAME CODE

#include <lanternfish.h>

#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

static bool check(Lf status) {
    if (status < 0) throw std::runtime_error(lf_last_error());
    return status == LF_OK;
}

// Waits for an event, and grows the buffer if that needs it.
static std::string next_event(LfRooms *rooms, LfEvent &event) {
    for (std::vector<uint8_t> data(16);;) {
        LfBuffer buffer{data.data(), data.size(), 0};
        Lf status = lf_rooms_poll_event(rooms, 1000, &event, &buffer);
        if (status == LF_ERROR_BUFFER) {
            data.resize(buffer.length + 1);
        } else if (check(status)) {
            return {buffer.data, buffer.data + buffer.length};
        }
    }
}

static void play(const char *server, const char *game, const char *code) {
    LfRemote remote{};
    remote.address = server;
    LfRooms *handle;
    check(lf_rooms_connect(nullptr, &remote, &handle));
    std::unique_ptr<LfRooms, decltype(&lf_rooms_free)> rooms(handle, lf_rooms_free);

    LfJoin join{};
    join.game = game;
    join.code = code;
    join.name = "Bjarne";
    check(lf_rooms_join(rooms.get(), &join));

    for (LfEvent event;;) {
        std::string data = next_event(rooms.get(), event);
        switch (event.kind) {
        case LF_EVENT_KIND_JOINED:
            LfRoom room;
            check(lf_rooms_room(rooms.get(), &room, nullptr));
            std::cout << "in " << data << " with " << room.players << " players" << std::endl;
            check(lf_rooms_send_json(rooms.get(), R"("hello")", LF_DELIVERY_RELIABLE, 0));
            break;
        case LF_EVENT_KIND_JSON:
            std::cout << event.player << " says " << data << std::endl;
            return;
        case LF_EVENT_KIND_REFUSED:
        case LF_EVENT_KIND_CLOSED:
            throw std::runtime_error(data);
        default:
            break;
        }
    }
}

int main(int argc, char **argv) try {
    if (argc != 4) throw std::runtime_error("usage: join SERVER GAME CODE");
    play(argv[1], argv[2], argv[3]);
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
