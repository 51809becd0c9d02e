using System;
using System.Collections.Generic;
using Lanternfish.Native;

namespace Lanternfish
{
    /// <summary>Someone in the room. A <see cref="Player"/> has one object for each, so compare them with <c>==</c>.</summary>
    public sealed unsafe class Member
    {
        readonly Player player;
        readonly uint handle;
        string? name, user;
        Properties? properties;

        internal Member(Player player, uint handle, string? id)
        {
            (this.player, this.handle) = (player, handle);
            var info = Info;
            Id = id ?? Interop.Text(info.id);
            // Read now, since it cannot be once the member has left.
            name = ReadName();
        }

        /// <summary>Its id, which is the same for every player.</summary>
        public string Id { get; }
        /// <summary>Its name.</summary>
        public string Name => (name ??= ReadName()) ?? "";
        /// <summary>Its connect token's <c>sub</c>, or a value derived from its identity.</summary>
        public string? User => user ??= player.Read((it, text) => C.lf_player_member_user(it, handle, text));
        /// <summary>Its properties.</summary>
        public IReadOnlyDictionary<string, Value?> Properties => properties ??=
            Lanternfish.Properties.FromJson(player.Read((it, json) => C.lf_player_member_properties(it, handle, json)) ?? "{}");
        /// <summary>For the game's own use.</summary>
        public object? Tag { get; set; }

        /// <summary>With cross-play, a number from 2 to 254 that is the same for everyone. A later player may get it.</summary>
        public int Number => Info.number;
        /// <summary>Whether it is still in the room.</summary>
        public bool IsPresent => Info.handle != 0;
        /// <summary>Whether it is another player with cross-play, to whom messages can be sent.</summary>
        public bool IsPeer => Info.is_peer != 0;
        /// <summary>Whether it is ready to start.</summary>
        public bool IsReady => Info.is_ready != 0;
        /// <summary>Whether it is not responding.</summary>
        public bool IsAway => Info.is_away != 0;
        /// <summary>Whether it is the room's authority.</summary>
        public bool IsAuthority => Info.is_authority != 0;
        /// <summary>What carries the messages to it.</summary>
        public PeerPath Path => Info.path;
        /// <summary>The round trip to it, or zero if that is not known.</summary>
        public TimeSpan RoundTrip => TimeSpan.FromTicks((long)Info.round_trip / 100);
        /// <summary>The share of recent packets to it that were lost, from 0 to 1.</summary>
        public float Loss => Info.loss;
        /// <summary>Bytes of reliable messages that it has yet to acknowledge.</summary>
        public int Unacknowledged => (int)Info.unacknowledged;
        /// <summary>How far a reliable message of more than 16 KiB to it has come, in bytes.</summary>
        public (int Done, int Total) Sending => Bytes(Info.sending);
        /// <summary>The same for a message from it.</summary>
        public (int Done, int Total) Receiving => Bytes(Info.receiving);

        /// <inheritdoc cref="Name"/>
        public override string ToString() => Name;

        internal bool IsForgotten => Find(out _) == ResultCode.ErrorArgument;

        internal uint HandleIn(Player owner) =>
            owner == player ? handle : throw new ArgumentException("The member belongs to another Player.");

        internal void DropCopies() => properties = null;

        static (int, int) Bytes(LfProgress it) => ((int)it.done, (int)it.total);

        LfMember Info
        {
            get
            {
                var result = Find(out var info);
                if (result != ResultCode.ErrorArgument) Interop.Check(result);
                return info;
            }
        }

        ResultCode Find(out LfMember info)
        {
            using var borrowed = player.Borrow();
            info = default;
            fixed (LfMember* place = &info) return C.lf_player_find_member(borrowed.Pointer, handle, place, null);
        }

        string? ReadName() => player.Read((it, text) =>
        {
            LfMember info;
            return C.lf_player_find_member(it, handle, &info, text);
        });
    }
}
