using System;
using System.Collections.Generic;
using System.Linq;
using Lanternfish.Native;
using static Lanternfish.Interop;

namespace Lanternfish
{
    public sealed unsafe partial class Player
    {
        readonly Dictionary<uint, Member> members = new Dictionary<uint, Member>();
        // Each is kept until an event outdates it, so that reading it every frame makes no garbage.
        Member[]? players, spectators;
        Properties? properties;
        string? code;

        internal delegate ResultCode Reader(LfPlayer* player, LfBuffer* buffer);
        delegate ResultCode Lister(LfPlayer* player, nuint index, LfMember* member, LfBuffer* name);

        /// <summary>This player, while it is in the room.</summary>
        public Member? Me => MemberOf(Status.me);
        /// <summary>The host, unless the role is vacant.</summary>
        public Member? Host => MemberOf(Status.host);
        /// <summary>Whether the game may act as the host now. No two players are ever told so at once.</summary>
        public bool IsHost => Status.is_host != 0;
        /// <summary>Whether the room's socket is open and ready.</summary>
        public bool IsConnected => Status.is_connected != 0;
        /// <summary>Why the player has stopped, once it has.</summary>
        public Reason CloseReason => Status.close_reason;
        /// <summary>What carries this player's messages to the server.</summary>
        public ServerPath Path => Status.path;
        /// <summary>The room's clock, as the time since 1970. It is the same for every member, and never runs backwards.</summary>
        public TimeSpan Time => TimeSpan.FromTicks((long)Status.time_us * 10);
        /// <summary>The secret that takes this seat back in a new process. Save it at each <see cref="Joined"/>.</summary>
        public string? Credentials => Read(C.lf_player_credentials);

        /// <summary>The code that others join with.</summary>
        public string? Code => code ??= Read((it, buffer) =>
        {
            LfRoom room;
            return C.lf_player_room(it, &room, buffer);
        });
        /// <summary>The seated players, this one included.</summary>
        public IReadOnlyList<Member> Players => players ??= List(C.lf_player_member);
        /// <summary>Those who are watching.</summary>
        public IReadOnlyList<Member> Spectators => spectators ??= List(C.lf_player_spectator);
        /// <summary>The room's properties.</summary>
        public IReadOnlyDictionary<string, Value?> Properties =>
            properties ??= Lanternfish.Properties.FromJson(Read(C.lf_player_properties) ?? "{}");
        /// <summary>How many seats the room has.</summary>
        public int MaxPlayers => Room.max_players;
        /// <summary>Whether the room is listed and matched.</summary>
        public bool IsPublic => Room.is_public != 0;
        /// <summary>Whether newcomers are refused.</summary>
        public bool IsLocked => Room.locked != 0;
        /// <summary>Whether the room is still matched after the start.</summary>
        public bool LateJoins => Room.late_joins != 0;
        /// <summary>Whether a match is running.</summary>
        public bool HasStarted => Room.started != 0;
        /// <summary>When it started, on the clock of <see cref="Time"/>.</summary>
        public TimeSpan StartedAt => TimeSpan.FromTicks((long)Room.started_at_us * 10);

        /// <summary>The keys of the properties that lists show.</summary>
        public IEnumerable<string> ListedKeys => Enumerable.Range(0, int.MaxValue)
            .Select(index => Read((it, key) => C.lf_player_listed_key(it, (nuint)index, key))!)
            .TakeWhile(key => key != null);

        /// <summary>The member with an id from a message or a checkpoint. It need not be in the room.</summary>
        public Member FindMember(string id)
        {
            using var player = Borrow();
            using var strings = new Strings();
            uint found;
            Check(C.lf_player_handle_of(player.Pointer, strings.Add(id), &found));
            return members.GetValueOrDefault(found) ?? Meet(found, id);
        }

        internal string? Read(Reader read) => ReadText(buffer =>
        {
            using var player = Borrow();
            return read(player.Pointer, buffer);
        });

        LfPlayerStatus Status
        {
            get
            {
                using var player = Borrow();
                LfPlayerStatus status;
                Check(C.lf_player_status(player.Pointer, &status));
                return status;
            }
        }

        LfRoom Room
        {
            get
            {
                using var player = Borrow();
                LfRoom room = default;
                Check(C.lf_player_room(player.Pointer, &room, null));
                return room;
            }
        }

        Member[] List(Lister list)
        {
            using var player = Borrow();
            var found = new List<Member>();
            for (LfMember it; Check(list(player.Pointer, (nuint)found.Count, &it, null));) found.Add(MemberOf(it.handle)!);
            return found.ToArray();
        }

        Member? MemberOf(uint handle) => handle == 0 ? null : members.GetValueOrDefault(handle) ?? Meet(handle, null);

        Member? MemberOf(in LfEvent it)
        {
            if (it.member == 0) return null;
            if (members.TryGetValue(it.member, out var known)) return known;
            fixed (byte* id = it.player) return Meet(it.member, Interop.Text(id));
        }

        Member Meet(uint handle, string? id)
        {
            // The library forgets those who left long ago.
            if (handle % 1024 == 0)
                foreach (var it in members.Where(it => it.Value.IsForgotten).ToArray()) members.Remove(it.Key);
            return members[handle] = new Member(this, handle, id);
        }

        /// <summary>Drops what any event but a message may have outdated.</summary>
        void DropCopies(Member? about)
        {
            (players, spectators, properties, code) = (null, null, null, null);
            about?.DropCopies();
        }
    }
}
