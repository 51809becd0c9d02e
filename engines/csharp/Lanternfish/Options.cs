using System;
using Lanternfish.Native;
using static Lanternfish.Interop;

namespace Lanternfish
{
    /// <summary>A server, and who is calling it.</summary>
    public sealed unsafe class Server
    {
        /// <param name="address">A URL such as <c>wss://play.example.com</c>, or <c>host:port</c>.</param>
        public Server(string address) => Address = address;

        /// <summary>Where it is.</summary>
        public string Address { get; set; }
        /// <summary>The SHA-256 of the one certificate to accept, in hex.</summary>
        public string? Pin { get; set; }
        /// <summary>Authorities to trust in place of the system's, as PEM text.</summary>
        public string? CaPem { get; set; }
        /// <summary>The app, if not <c>default</c>. Only clients of one app find each other's rooms.</summary>
        public string? AppId { get; set; }
        /// <summary>A token from the game's backend.</summary>
        public string? ConnectToken { get; set; }
        /// <summary>How long the server may be silent before its socket counts as lost. Zero means 6 s.</summary>
        public TimeSpan SilenceTimeout { get; set; }
        /// <summary>How long a player keeps dialling after a socket is lost. Zero means 300 s.</summary>
        public TimeSpan ResumeTimeout { get; set; }

        internal LfRemote Remote(Strings strings) =>
            new LfRemote { address = strings.Add(Address), pin = strings.Add(Pin), ca_pem = strings.Add(CaPem) };

        internal LfApp App(Strings strings) => new LfApp
        {
            app_id = strings.Add(AppId),
            connect_token = strings.Add(ConnectToken),
            silence_timeout_ms = Millis(SilenceTimeout),
            resume_timeout_ms = Millis(ResumeTimeout),
        };
    }

    /// <summary>Which room a player enters, and how. With no code and no quick match, it creates one.</summary>
    public sealed unsafe class JoinOptions
    {
        /// <summary>The game's name.</summary>
        public string? Game { get; set; }
        /// <summary>The player's name.</summary>
        public string? Name { get; set; }
        /// <summary>The game's version. Only equal versions meet.</summary>
        public string? Version { get; set; }
        /// <summary>A random secret that the game makes once and keeps. It gives the player the same user in every room.</summary>
        public string? Identity { get; set; }
        /// <summary>The code of the room to join.</summary>
        public string? Code { get; set; }
        /// <summary>Whether to create the room with that code if there is none.</summary>
        public bool OrCreate { get; set; }
        /// <summary>The room's password.</summary>
        public string? Password { get; set; }
        /// <summary>Whether to join the fullest public room that is open, or else create one.</summary>
        public bool QuickMatch { get; set; }
        /// <summary>For a quick match: what the room's listed properties must be.</summary>
        public Properties? Filter { get; set; }
        /// <summary>A secret that friends share, to be seated together.</summary>
        public string? Party { get; set; }
        /// <summary>How many friends they are.</summary>
        public byte PartySize { get; set; }
        /// <summary>This player's first properties.</summary>
        public Properties? PlayerProperties { get; set; }
        /// <summary>Saved <see cref="Player.Credentials"/>, to take that seat back. Only the version is needed beside them.</summary>
        public string? Credentials { get; set; }
        /// <summary>Whether to keep to WebSockets, and never try UDP or DTLS.</summary>
        public bool NoUdp { get; set; }
        /// <summary>When to open WebRTC links to peers. A link shows this player's IP address to the other end.</summary>
        public Direct Direct { get; set; }
        /// <summary>For a new room: its seats. Zero means the server's default.</summary>
        public byte MaxPlayers { get; set; }
        /// <summary>For a new room: whether it is listed and matched.</summary>
        public bool IsPublic { get; set; }
        /// <summary>For a new room: whether it is still matched after the start.</summary>
        public bool LateJoins { get; set; }
        /// <summary>For a new room: its properties, all of which are listed.</summary>
        public Properties? Properties { get; set; }
        /// <summary>For a new room: how long a host whose game is blocked keeps the role. Zero means 30 s.</summary>
        public TimeSpan HostTimeout { get; set; }

        internal LfJoin ToNative(Strings strings) => new LfJoin
        {
            game = strings.Add(Game),
            name = strings.Add(Name),
            version = strings.Add(Version),
            identity = strings.Add(Identity),
            code = strings.Add(Code),
            password = strings.Add(Password),
            filter = strings.Add(Filter),
            party = strings.Add(Party),
            player_properties = strings.Add(PlayerProperties),
            credentials = strings.Add(Credentials),
            properties = strings.Add(Properties),
            or_create = Flag(OrCreate),
            quick_match = Flag(QuickMatch),
            no_udp = Flag(NoUdp),
            is_public = Flag(IsPublic),
            late_joins = Flag(LateJoins),
            party_size = PartySize,
            max_players = MaxPlayers,
            direct = (uint)Direct,
            host_timeout_ms = Millis(HostTimeout),
        };
    }

    /// <summary>Which public rooms to list.</summary>
    public sealed unsafe class RoomQuery
    {
        /// <summary>The game's name.</summary>
        public string? Game { get; set; }
        /// <summary>The game's version. Only its rooms are listed.</summary>
        public string? Version { get; set; }
        /// <summary>What the rooms' listed properties must be.</summary>
        public Properties? Filter { get; set; }
        /// <summary>The previous page's <see cref="RoomPage.Next"/>.</summary>
        public string? After { get; set; }
        /// <summary>The most rooms on a page, up to 100. Zero means 50.</summary>
        public uint Limit { get; set; }
        /// <summary>Whether to include rooms that are full, locked or closed by their start.</summary>
        public bool All { get; set; }

        internal LfQuery ToNative(Strings strings) => new LfQuery
        {
            game = strings.Add(Game),
            version = strings.Add(Version),
            filter = strings.Add(Filter),
            after = strings.Add(After),
            limit = Limit,
            all = Flag(All),
        };
    }
}
