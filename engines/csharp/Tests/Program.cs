// Plays the binding against the server whose address is given. It throws at the first failure.

using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Threading.Tasks;
using Lanternfish;

var server = new Server(args[0]);
var everyone = new List<Player>();

JoinOptions Matching(string name) => new()
{
    Game = "tests", Name = name, Identity = name, Version = "2", QuickMatch = true, MaxPlayers = 4,
    Filter = new() { ["map"] = "reef \"é\"", ["level"] = 3 },
    PlayerProperties = new() { ["team"] = "red" },
};

var ada = Enter(Matching("Ada 🐟"));
var query = new RoomQuery { Game = "tests", Version = "2", Filter = new() { ["level"] = Value.Range(2, double.PositiveInfinity) } };
var listed = RoomPage.FetchAsync(server, query).Result.Rooms.Single();
Equal((ada.Code, 1, 4, "reef \"é\""), (listed.Code, listed.Players, listed.MaxPlayers, listed.Properties["map"]!.Text));
query.Filter["level"] = Value.AnyOf(1, 2);
Equal(0, RoomPage.FetchAsync(server, query).Result.Rooms.Count);

var grace = Enter(Matching("Grace"));
Until(() => ada.Players.Count == 2 && ada.Players[1].IsPeer && grace.Host != null);
var peer = ada.Players[1];
Equal(("Ada 🐟", true, false, 3.0), (grace.Host!.Name, ada.IsHost, grace.IsHost, grace.Properties["level"]!.Number));
Equal(("red", peer), (peer.Properties["team"]!.Text, ada.FindMember(grace.Me!.Id)));

// Requests.
Equal(Reason.NotRoomAuthority, Outcome(grace.SetLocked(true)));
Equal(Reason.PropertyConflict, Outcome(ada.SetProperties(new() { ["level"] = 4 }, expected: new() { ["level"] = 2 })));
Equal(Reason.None, Outcome(grace.SetPlayerProperties(new() { ["team"] = null, ["alive"] = true })));
Until(() => !peer.Properties.ContainsKey("team") && peer.Properties["alive"]!.IsTrue);
Equal(Reason.None, Outcome(ada.SetListed("map")));
Equal("map", ada.ListedKeys.Single());
Equal(Reason.None, Outcome(ada.StartGameNow()));
Until(() => grace.HasStarted);

// Messages, large and small.
var large = new byte[300_000];
new Random(1).NextBytes(large);
var (count, hasLarge) = (0, false);
grace.MessageReceived += message =>
{
    count++;
    hasLarge |= message.Channel == 3 && message.IsReliable && message.From == grace.Host && message.Data.SequenceEqual(large);
};
ada.Send(peer, large, channel: 3);
Until(() => hasLarge);
var recipients = new[] { peer };
long Garbage()
{
    var before = GC.GetAllocatedBytesForCurrentThread();
    for (count = 0; count < 1000; ada.Poll(), grace.Poll(TimeSpan.FromMilliseconds(1)))
    {
        ada.Send(To.Everyone, large.AsSpan(0, 100));
        for (var index = 0; index < 20; index++) ada.Send(recipients, large.AsSpan(0, 10));
        ada.Flush();
        Equal(true, ada.IsHost && ada.Players.Count == 2 && ada.Properties.Count == 2 && peer.Loss < 1);
    }
    return GC.GetAllocatedBytesForCurrentThread() - before;
}
// The first round also fills caches.
Garbage();
Equal(0, Garbage());

// Mistakes.
Equal(ResultCode.ErrorTooLarge, Throws<LanternfishException>(() => ada.Send(peer, large, Reliability.Latest)).Code);
Throws<ArgumentException>(() => grace.Send(peer, large));
Throws<ArgumentException>(() => ada.Kick(peer, "a\0b"));
Equal(Reason.RoomNotFound, Enter(new() { Game = "tests", Name = "Eve", Code = "AAAAAA" }).CloseReason);

// A change of host, a resumption and a ban.
byte[]? inherited = null;
grace.CheckpointReceived += state => inherited = state.ToBytes();
_ = ada.SaveCheckpoint(large.AsSpan(0, 196_605));
Equal(Reason.None, Outcome(ada.TransferHost(peer)));
Until(() => grace.IsHost);
Equal(true, inherited!.SequenceEqual(large.Take(196_605)));
var resumed = Enter(new() { Credentials = ada.Credentials, Version = "2" });
Until(() => ada.CloseReason == Reason.Replaced);
var banned = grace.Players[0];
Equal(Reason.None, Outcome(grace.Ban(banned, "too good")));
Until(() => resumed.CloseReason == Reason.Banned && !banned.IsPresent);
Equal(("Ada 🐟", Reason.None), (banned.Name, Outcome(grace.Unban(banned))));

// A direct link.
var first = Enter(new() { Game = "tests", Name = "One", Direct = Direct.InPrivateRooms });
var linked = PeerPath.Relay;
first.PeerPathChanged += (_, path) => linked = path;
Enter(new() { Game = "tests", Name = "Two", Code = first.Code, Direct = Direct.InPrivateRooms });
Until(() => linked == PeerPath.Direct && first.Players[1].Path == linked);

// Disposing in an event, and afterwards.
grace.MessageReceived += _ => grace.Dispose();
grace.Send(To.Host, large.AsSpan(0, 1));
grace.Poll();
Throws<ObjectDisposedException>(grace.Flush);
Console.WriteLine($"passed with {Player.LibraryVersion}");

Player Enter(JoinOptions options)
{
    var (player, isDone) = (new Player(server, options), false);
    player.Joined += () => isDone = true;
    player.Closed += (_, _) => isDone = true;
    everyone.Add(player);
    Until(() => isDone);
    return player;
}

void Until(Func<bool> isTrue)
{
    for (var waited = Stopwatch.StartNew(); !isTrue(); everyone.ForEach(it => it.Poll(TimeSpan.FromMilliseconds(1))))
        if (waited.Elapsed.TotalSeconds > 40) throw new TimeoutException();
}

Reason Outcome(Task request)
{
    Until(() => request.IsCompleted);
    return ((LanternfishException?)request.Exception?.InnerException)?.Reason ?? Reason.None;
}

static void Equal<T>(T expected, T found)
{
    if (!EqualityComparer<T>.Default.Equals(expected, found)) throw new Exception($"expected {expected}, found {found}");
}

static T Throws<T>(Action call) where T : Exception
{
    try { call(); }
    catch (T error) { return error; }
    throw new Exception($"expected {typeof(T)}");
}
