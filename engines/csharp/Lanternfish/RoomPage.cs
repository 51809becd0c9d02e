using System.Collections.Generic;
using System.Threading.Tasks;
using Lanternfish.Native;
using static Lanternfish.Interop;

namespace Lanternfish
{
    /// <summary>A room in a list.</summary>
    public sealed class ListedRoom
    {
        readonly LfListedRoom room;

        internal ListedRoom(LfListedRoom room, string code, Properties properties) =>
            (this.room, Code, Properties) = (room, code, properties);

        /// <summary>What to join it by.</summary>
        public string Code { get; }
        /// <summary>Its listed properties.</summary>
        public IReadOnlyDictionary<string, Value?> Properties { get; }
        /// <summary>The seats that are taken or reserved.</summary>
        public int Players => room.players;
        /// <summary>How many seats it has.</summary>
        public int MaxPlayers => room.max_players;
        /// <summary>Whether a match is running.</summary>
        public bool HasStarted => room.started != 0;
        /// <summary>Whether newcomers are refused.</summary>
        public bool IsLocked => room.locked != 0;
        /// <summary>Whether a join needs a password.</summary>
        public bool HasPassword => room.has_password != 0;
    }

    /// <summary>One page of a game's public rooms.</summary>
    public sealed unsafe class RoomPage
    {
        RoomPage(IReadOnlyList<ListedRoom> rooms, string? next) => (Rooms, Next) = (rooms, next);

        /// <summary>The rooms.</summary>
        public IReadOnlyList<ListedRoom> Rooms { get; }
        /// <summary>For <see cref="RoomQuery.After"/>, if there is another page.</summary>
        public string? Next { get; }

        /// <summary>Fetches a page, on a thread of the pool. It needs no seat.</summary>
        public static Task<RoomPage> FetchAsync(Server server, RoomQuery query) => Task.Run(() => Fetch(server, query));

        static RoomPage Fetch(Server server, RoomQuery query)
        {
            using var strings = new Strings();
            var (remote, request) = (server.Remote(strings), query.ToNative(strings));
            var config = new LfRoomsConfig { app = server.App(strings), lists = 1 };
            config.app.resume_timeout_ms = 10_000;
            LfRooms* client;
            Check(C.lf_rooms_connect(&config, &remote, &client));
            try
            {
                Check(C.lf_rooms_list(client, &request));
                return Receive(client);
            }
            finally
            {
                C.lf_rooms_free(client);
            }
        }

        static RoomPage Receive(LfRooms* client)
        {
            var it = stackalloc LfEvent[1];
            while (true)
            {
                var data = ReadText(buffer => C.lf_rooms_poll_event(client, 1000, it, buffer));
                if (data == null) continue;
                if (it->kind == LfEventKind.RoomList) return new RoomPage(ReadRooms(client), data == "" ? null : data);
                if (it->reason != Reason.None) throw new LanternfishException(ResultCode.Ok, it->reason, data);
            }
        }

        static List<ListedRoom> ReadRooms(LfRooms* client)
        {
            var room = stackalloc LfListedRoom[1];
            var rooms = new List<ListedRoom>();
            while (ReadText(text => C.lf_rooms_listed_room(client, (nuint)rooms.Count, room, text, null)) is { } code)
            {
                var json = ReadText(text => C.lf_rooms_listed_room(client, (nuint)rooms.Count, room, null, text));
                rooms.Add(new ListedRoom(*room, code, Properties.FromJson(json!)));
            }
            return rooms;
        }
    }
}
