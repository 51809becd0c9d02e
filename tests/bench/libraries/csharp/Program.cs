// The loop of languages.rs, in C#.

using System;
using System.Diagnostics;
using System.Threading;
using Lanternfish;

var reliability = args[1] == "1" ? Reliability.Reliable : Reliability.Unreliable;
var (count, message, received) = (int.Parse(args[2]), new byte[int.Parse(args[3])], 0);
using var from = Seat(null);
using var to = Seat(from.Code);
while (from.Players.Count < 2 || !from.Players[1].IsPeer) from.Poll(TimeSpan.FromMilliseconds(1));
to.MessageReceived += it => received += it.Data.Length;

for (var bursts = int.Parse(args[4]); bursts > 0; bursts--)
{
    var start = Now();
    from.Poll();
    for (var sent = 0; sent < count; sent++) from.Send(To.Everyone, message, reliability);
    from.Flush();
    var (sending, receiving) = (Now() - start, 0L);
    for (received = 0; ;)
    {
        Thread.Sleep(1);
        var polled = Now();
        to.Poll();
        receiving += Now() - polled;
        if (received == count * message.Length) break;
        if (Now() - start > 5e9) throw new TimeoutException("a message was lost");
        polled = Now();
        from.Poll();
        sending += Now() - polled;
    }
    Console.WriteLine($"{sending} {receiving}");
}

// On Linux it counts nanoseconds.
static long Now() => Stopwatch.GetTimestamp();

Player Seat(string code)
{
    var player = new Player(new Server(args[0]), new JoinOptions { Game = "bench", Name = "player", Code = code });
    player.Closed += (_, words) => throw new Exception(words);
    while (player.Path != ServerPath.Udp) player.Poll(TimeSpan.FromMilliseconds(1));
    return player;
}
