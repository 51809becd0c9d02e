// Finds a room by quick match, and counts aloud in it. The host saves its name for the next one, and
// hands over when it hears "host ID". Everyone leaves on hearing "stop".
//
// Count SERVER NAME

using System;
using System.Text;
using Lanternfish;

var join = new JoinOptions { Game = "count", Name = args[1], QuickMatch = true, Filter = new() { ["mode"] = "aloud" } };
using var player = new Player(new Server(args[0]), join);
Reason? end = null;

player.Joined += () => Console.WriteLine($"joined {player.Code} {player.Me?.Id}");
player.MessageReceived += message =>
{
    var text = Encoding.UTF8.GetString(message.Data);
    Console.WriteLine($"heard {message.From.Id} {text}");
    if (text == "stop") player.Close();
    if (text.StartsWith("host ") && player.IsHost) player.TransferHost(player.FindMember(text[5..]));
};
player.CheckpointReceived += state => Console.WriteLine($"inherited {state.ToProperties()["saver"]}");
player.HostChanged += host =>
{
    Console.WriteLine($"host {host.Id}");
    if (host == player.Me) player.SaveCheckpoint(new Properties { ["saver"] = host.Name });
};
player.PeerLeft += peer => Console.WriteLine($"left {peer.Id}");
player.Closed += (reason, words) =>
{
    Console.WriteLine($"closed {words}");
    end = reason;
};

var (count, nextAt) = (0, TimeSpan.Zero);
while (end == null)
{
    // A game would call Poll() once in each frame.
    player.Poll(TimeSpan.FromMilliseconds(20));
    if (player.Time <= nextAt) continue;
    if (player.TrySend(To.Everyone, Encoding.UTF8.GetBytes($"{count}"))) count++;
    nextAt = player.Time + TimeSpan.FromMilliseconds(100);
}
return end == Reason.Local ? 0 : 1;
