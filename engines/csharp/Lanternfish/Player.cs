using System;
using System.Linq;
using System.Runtime.InteropServices;
using Lanternfish.Native;
using static Lanternfish.Interop;

namespace Lanternfish
{
    /// <summary>Whom a message is for. A <see cref="Member"/> converts to it.</summary>
    public readonly struct To
    {
        readonly uint handle;
        readonly Member? member;

        To(uint handle, Member? member) => (this.handle, this.member) = (handle, member);

        /// <summary>Every other player who has cross-play.</summary>
        public static To Everyone => new To(C.LF_TO_EVERYONE, null);
        /// <summary>Whoever is the host now, even if that is this player.</summary>
        public static To Host => new To(C.LF_TO_HOST, null);
        /// <summary>One player, even this one.</summary>
        public static implicit operator To(Member member) => new To(0, member);

        internal uint HandleIn(Player player) => member?.HandleIn(player) ?? handle;
    }

    /// <summary>
    /// A player in a room that browsers and native builds share. Call <see cref="Poll()"/> every frame: events
    /// are raised and tasks complete inside it. Use it from one thread at a time.
    /// </summary>
    public sealed unsafe partial class Player : IDisposable
    {
        readonly PlayerHandle handle;
        byte[] received = new byte[16 * 1024 + 1];
        bool isPolling, hasEnded;

        internal delegate ResultCode Caller(LfPlayer* player, Strings strings);

        /// <summary>Starts to enter a room; <see cref="Joined"/> or <see cref="Closed"/> follows. It blocks only to look up a name.</summary>
        public Player(Server server, JoinOptions options)
        {
            using var strings = new Strings();
            var (app, join, remote) = (server.App(strings), options.ToNative(strings), server.Remote(strings));
            LfPlayer* player;
            Check(C.lf_player_connect(&app, &join, &remote, &player));
            handle = new PlayerHandle(player);
        }

        /// <summary>The native library's version.</summary>
        public static Version LibraryVersion =>
            new Version((int)C.lf_version() / 1_000_000, (int)C.lf_version() / 1000 % 1000, (int)C.lf_version() % 1000);

        /// <summary>Does the I/O, and raises the events that have come.</summary>
        public void Poll() => PollFor(0);

        /// <summary>The same, after waiting up to this long for the first event.</summary>
        public void Poll(TimeSpan timeout) => PollFor(Millis(timeout));

        void PollFor(uint wait)
        {
            if (isPolling) throw new InvalidOperationException("Poll was called from one of its own events.");
            if (hasEnded) return;
            isPolling = true;
            try
            {
                using var player = Borrow();
                while (!RaiseAll(player.Pointer, wait)) wait = 0;
            }
            finally
            {
                isPolling = false;
            }
        }

        /// <summary>Ends the current or the next wait of <see cref="Poll(TimeSpan)"/>. Any thread may call it.</summary>
        public void Wake() => Call((it, strings) => C.lf_player_wake(it));

        /// <summary>Sends a message. No channel, from 0 to 15, holds up another.</summary>
        public void Send(To to, ReadOnlySpan<byte> data, Reliability reliability = Reliability.Reliable, byte channel = 0) =>
            Check(SendTo(to, data, reliability, channel));

        /// <summary>The same, but returns false if the player or the recipient is not in the room, or too much is waiting.</summary>
        public bool TrySend(To to, ReadOnlySpan<byte> data, Reliability reliability = Reliability.Reliable, byte channel = 0)
        {
            var result = SendTo(to, data, reliability, channel);
            return result != ResultCode.ErrorState && result != ResultCode.ErrorBacklog && Check(result);
        }

        /// <summary>Sends to each of these members. The message leaves this player once.</summary>
        public void Send(ReadOnlySpan<Member> to, ReadOnlySpan<byte> data, Reliability reliability = Reliability.Reliable, byte channel = 0)
        {
            var handles = to.Length <= 256 ? stackalloc uint[to.Length] : new uint[to.Length];
            // Some builds of Mono can neither index nor pin a read-only span.
            var recipients = MemoryMarshal.CreateSpan(ref MemoryMarshal.GetReference(to), to.Length);
            for (var index = 0; index < to.Length; index++) handles[index] = recipients[index].HandleIn(this);
            using var player = Borrow();
            fixed (uint* first = handles)
            fixed (byte* bytes = &MemoryMarshal.GetReference(data))
                Check(C.lf_player_send_to_members(player.Pointer, first, (nuint)to.Length, (uint)reliability, channel, bytes, (nuint)data.Length));
        }

        /// <summary>Relays a JSON value to the rest of the room, spectators and players without cross-play included.</summary>
        public void SendJson(string json, Delivery delivery = Delivery.Reliable, uint key = 0) =>
            Call((it, strings) => C.lf_player_send_json(it, strings.Add(json), (uint)delivery, key));

        /// <summary>Sends the frame's messages now. Without it they leave at the next poll, or within a millisecond.</summary>
        public void Flush()
        {
            using var player = Borrow();
            Check(C.lf_player_flush(player.Pointer));
        }

        /// <summary>Starts to leave, without blocking. Poll until <see cref="Closed"/>.</summary>
        public void Close() => Call((it, strings) => C.lf_player_close(it));

        /// <summary>Leaves the room, and blocks while reliable messages are being delivered. Unanswered requests are cancelled.</summary>
        public void Dispose()
        {
            hasEnded = true;
            handle.Dispose();
            foreach (var request in requests.Values.ToArray()) request.TrySetCanceled();
        }

        internal Borrowed Borrow() => new Borrowed(handle);

        internal bool Call(Caller call)
        {
            using var player = Borrow();
            using var strings = new Strings();
            return Check(call(player.Pointer, strings));
        }

        ResultCode SendTo(To to, ReadOnlySpan<byte> data, Reliability reliability, byte channel)
        {
            using var player = Borrow();
            fixed (byte* bytes = &MemoryMarshal.GetReference(data))
                return C.lf_player_send_to(player.Pointer, to.HandleIn(this), (uint)reliability, channel, bytes, (nuint)data.Length);
        }

        /// <summary>Returns false if the buffer had to grow. Messages stay in this one loop, for speed.</summary>
        bool RaiseAll(LfPlayer* player, uint wait)
        {
            fixed (byte* data = received)
            {
                var buffer = new LfBuffer { data = data, capacity = (nuint)received.Length };
                for (LfEvent next; !hasEnded; wait = 0)
                {
                    var result = C.lf_player_poll_event(player, wait, &next, &buffer);
                    if (result == ResultCode.ErrorBuffer)
                    {
                        received = new byte[Math.Max((int)buffer.length + 1, 2 * received.Length)];
                        return false;
                    }
                    if (!Check(result)) break;
                    hasEnded = next.kind == LfEventKind.Closed;
                    var bytes = new ReadOnlySpan<byte>(data, (int)buffer.length);
                    if (next.kind != LfEventKind.Message) Raise(next, bytes);
                    else MessageReceived?.Invoke(new Message(MemberOf(next)!, bytes, next.channel, next.reliable != 0));
                }
            }
            return true;
        }
    }
}
