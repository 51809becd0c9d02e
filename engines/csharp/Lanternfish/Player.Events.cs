using System;
using System.Text;
using Lanternfish.Native;

namespace Lanternfish
{
    /// <summary>A message. Its data lasts only until the handler returns.</summary>
    public readonly ref struct Message
    {
        internal Message(Member from, ReadOnlySpan<byte> data, byte channel, bool isReliable)
        {
            (From, Channel, IsReliable) = (from, channel, isReliable);
            Data = data;
        }

        /// <summary>Its sender.</summary>
        public Member From { get; }
        /// <summary>What was sent.</summary>
        public ReadOnlySpan<byte> Data { get; }
        /// <summary>The channel that it was sent on.</summary>
        public byte Channel { get; }
        /// <summary>Whether it was sent reliably.</summary>
        public bool IsReliable { get; }
    }

    /// <summary>Takes a message.</summary>
    public delegate void MessageHandler(Message message);

    public sealed partial class Player
    {
        /// <summary>A message has come.</summary>
        public event MessageHandler? MessageReceived;
        /// <summary>A request has failed. Its task fails with the same exception.</summary>
        public event Action<LanternfishException>? RequestFailed;
        /// <summary>The player has its seat, and may send. It comes again after an interruption. Save the credentials each time.</summary>
        public event Action? Joined;
        /// <summary>The room's socket is lost, and is being restored. Messages and requests are kept meanwhile.</summary>
        public event Action? Interrupted;
        /// <summary>The server closed the socket to restart or to move the room.</summary>
        public event Action? ServerRestarting;
        /// <summary>The server will stop at this time.</summary>
        public event Action<DateTimeOffset>? ServerDraining;
        /// <summary>Messages now take this path.</summary>
        public event Action<ServerPath>? PathChanged;
        /// <summary>Messages to a peer now take this path.</summary>
        public event Action<Member, PeerPath>? PeerPathChanged;
        /// <summary>Another player with cross-play is in the room: already, or newly.</summary>
        public event Action<Member>? PeerJoined;
        /// <summary>A peer is not responding. It keeps its seat, and reliable messages wait for it.</summary>
        public event Action<Member>? PeerAway;
        /// <summary>A peer that was away is responding again.</summary>
        public event Action<Member>? PeerBack;
        /// <summary>A peer has taken its seat back from a new process, and needs the game's whole state.</summary>
        public event Action<Member>? PeerRestarted;
        /// <summary>A peer has left.</summary>
        public event Action<Member>? PeerLeft;
        /// <summary>Reliable messages from a peer may be missing. Ask it for the whole state.</summary>
        public event Action<Member>? Gap;
        /// <summary>This member, who may be oneself, is now the host.</summary>
        public event Action<Member>? HostChanged;
        /// <summary>Stop acting as the host: the role has moved, or cannot be confirmed for the moment.</summary>
        public event Action? HostSuspended;
        /// <summary>This player is still the host, and may act as it again.</summary>
        public event Action? HostResumed;
        /// <summary>This player is about to become the host, and inherits this state.</summary>
        public event Action<Checkpoint>? CheckpointReceived;
        /// <summary>Someone has taken a seat, with cross-play or without.</summary>
        public event Action<Member>? PlayerJoined;
        /// <summary>Someone has given up a seat, with cross-play or without.</summary>
        public event Action<Member>? PlayerLeft;
        /// <summary>Someone has started to watch.</summary>
        public event Action<Member>? SpectatorJoined;
        /// <summary>Someone has stopped watching.</summary>
        public event Action<Member>? SpectatorLeft;
        /// <summary>A member is ready, or no longer.</summary>
        public event Action<Member, bool>? ReadyChanged;
        /// <summary>The match has started.</summary>
        public event Action? Started;
        /// <summary>The match has ended, and everyone is in the lobby again.</summary>
        public event Action? Ended;
        /// <summary>These properties of the room have changed. A removed one is null.</summary>
        public event Action<Properties>? PropertiesChanged;
        /// <summary>These properties of a member have changed.</summary>
        public event Action<Member, Properties>? PlayerPropertiesChanged;
        /// <summary>The room's lock, privacy, late joins or listed keys have changed.</summary>
        public event Action? OptionsChanged;
        /// <summary>The room has this code now.</summary>
        public event Action<string>? CodeChanged;
        /// <summary>This member, or nobody, is now the room's authority.</summary>
        public event Action<Member?>? AuthorityChanged;
        /// <summary>The room's game data, which is how players without cross-play speak.</summary>
        public event Action<Member, string>? JsonReceived;
        /// <summary>A connect token works only once: call <see cref="SetConnectToken"/> with a new one.</summary>
        public event Action? ConnectTokenNeeded;
        /// <summary>It is over, for this reason and in these words. Nothing follows.</summary>
        public event Action<Reason, string>? Closed;

        static string Text(ReadOnlySpan<byte> data) => Encoding.UTF8.GetString(data);

        void Raise(in LfEvent it, ReadOnlySpan<byte> data)
        {
            var member = MemberOf(it);
            DropCopies(member);
            switch (it.kind)
            {
                case LfEventKind.Response: Complete(it.request, it.reason, data); break;
                case LfEventKind.Joined: Joined?.Invoke(); break;
                case LfEventKind.Interrupted: Interrupted?.Invoke(); break;
                case LfEventKind.ServerRestarting: ServerRestarting?.Invoke(); break;
                case LfEventKind.ServerDraining: ServerDraining?.Invoke(DateTimeOffset.FromUnixTimeMilliseconds((long)it.deadline_ms)); break;
                case LfEventKind.PathChanged: PathChanged?.Invoke(it.path); break;
                case LfEventKind.PeerPathChanged: PeerPathChanged?.Invoke(member!, it.peer_path); break;
                case LfEventKind.PeerJoined: PeerJoined?.Invoke(member!); break;
                case LfEventKind.PeerAway: PeerAway?.Invoke(member!); break;
                case LfEventKind.PeerBack: PeerBack?.Invoke(member!); break;
                case LfEventKind.PeerRestarted: PeerRestarted?.Invoke(member!); break;
                case LfEventKind.PeerLeft: PeerLeft?.Invoke(member!); break;
                case LfEventKind.Gap: Gap?.Invoke(member!); break;
                case LfEventKind.HostChanged: HostChanged?.Invoke(member!); break;
                case LfEventKind.HostSuspended: HostSuspended?.Invoke(); break;
                case LfEventKind.HostResumed: HostResumed?.Invoke(); break;
                case LfEventKind.Checkpoint: CheckpointReceived?.Invoke(new Checkpoint(Text(data))); break;
                case LfEventKind.PlayerJoined: PlayerJoined?.Invoke(member!); break;
                case LfEventKind.PlayerLeft: PlayerLeft?.Invoke(member!); break;
                case LfEventKind.SpectatorJoined: SpectatorJoined?.Invoke(member!); break;
                case LfEventKind.SpectatorLeft: SpectatorLeft?.Invoke(member!); break;
                case LfEventKind.ReadyChanged: ReadyChanged?.Invoke(member!, it.ready != 0); break;
                case LfEventKind.Started: Started?.Invoke(); break;
                case LfEventKind.Ended: Ended?.Invoke(); break;
                case LfEventKind.PropertiesChanged: PropertiesChanged?.Invoke(Lanternfish.Properties.FromJson(Text(data))); break;
                case LfEventKind.PlayerPropertiesChanged: PlayerPropertiesChanged?.Invoke(member!, Lanternfish.Properties.FromJson(Text(data))); break;
                case LfEventKind.OptionsChanged: OptionsChanged?.Invoke(); break;
                case LfEventKind.CodeChanged: CodeChanged?.Invoke(Text(data)); break;
                case LfEventKind.AuthorityChanged: AuthorityChanged?.Invoke(member); break;
                case LfEventKind.Json: JsonReceived?.Invoke(member!, Text(data)); break;
                case LfEventKind.TokenNeeded: ConnectTokenNeeded?.Invoke(); break;
                case LfEventKind.Closed: Closed?.Invoke(it.reason, Text(data)); break;
            }
        }
    }
}
