using System;
using System.Collections.Generic;
using System.Threading.Tasks;
using Lanternfish.Native;
using static Lanternfish.Interop;

namespace Lanternfish
{
    public sealed unsafe partial class Player
    {
        readonly Dictionary<uint, TaskCompletionSource<bool>> requests = new Dictionary<uint, TaskCompletionSource<bool>>();

        /// <summary>Says whether this player is ready to start.</summary>
        public Task SetReady(bool ready = true) =>
            Request((it, strings) => C.lf_player_set_ready(it, Flag(ready)));

        /// <summary>Writes this player's properties, if the expected ones have those values.</summary>
        public Task SetPlayerProperties(Properties changes, Properties? expected = null) =>
            Request((it, strings) => C.lf_player_set_player_properties(it, strings.Add(changes), strings.Add(expected)));

        /// <summary>Claims the room's vacant authority, or releases it. The host stays the host.</summary>
        public Task RequestAuthority(bool becomeAuthority) =>
            Request((it, strings) => C.lf_player_request_authority(it, Flag(becomeAuthority)));

        /// <summary>As the host, writes the room's properties, if the expected ones have those values.</summary>
        public Task SetProperties(Properties changes, Properties? expected = null) =>
            Request((it, strings) => C.lf_player_set_properties(it, strings.Add(changes), strings.Add(expected)));

        /// <summary>As the host, saves the JSON value that the next host inherits, of up to 256 KiB.</summary>
        public Task SaveCheckpoint(string json) =>
            Request((it, strings) => C.lf_player_save_checkpoint(it, strings.Add(json)));

        /// <summary>The same, from properties.</summary>
        public Task SaveCheckpoint(Properties state) => SaveCheckpoint(state.ToJson());

        /// <summary>The same, from up to 196,605 bytes. Other languages see a string in base64.</summary>
        public Task SaveCheckpoint(ReadOnlySpan<byte> state) => SaveCheckpoint($"\"{Convert.ToBase64String(state)}\"");

        /// <summary>As the host, starts the match if everyone is ready.</summary>
        public Task StartGame() =>
            Request((it, strings) => C.lf_player_start_game(it));

        /// <summary>As the host, starts the match without waiting for the unready.</summary>
        public Task StartGameNow() =>
            Request((it, strings) => C.lf_player_start_game_now(it));

        /// <summary>As the host, returns everyone to the lobby, after the reliable messages sent so far.</summary>
        public Task EndGame() =>
            Request((it, strings) => C.lf_player_end_game(it));

        /// <summary>As the host, refuses newcomers or lets them in again.</summary>
        public Task SetLocked(bool locked) =>
            Request((it, strings) => C.lf_player_set_locked(it, Flag(locked)));

        /// <summary>As the host, says whether the room is listed and matched.</summary>
        public Task SetPublic(bool isPublic) =>
            Request((it, strings) => C.lf_player_set_public(it, Flag(isPublic)));

        /// <summary>As the host, says whether the room is still matched after the start.</summary>
        public Task SetLateJoins(bool lateJoins) =>
            Request((it, strings) => C.lf_player_set_late_joins(it, Flag(lateJoins)));

        /// <summary>As the host, names all the properties that lists show and filters see.</summary>
        public Task SetListed(params string[] keys) => Request((it, strings) =>
        {
            fixed (IntPtr* first = Array.ConvertAll(keys, key => (IntPtr)strings.Add(key)))
                return C.lf_player_set_listed(it, (byte**)first, (nuint)keys.Length);
        });

        /// <summary>As the host, sets the room's password or removes it.</summary>
        public Task SetPassword(string? password) =>
            Request((it, strings) => C.lf_player_set_password(it, strings.Add(password)));

        /// <summary>As the host, replaces the room's code.</summary>
        public Task RegenerateCode() =>
            Request((it, strings) => C.lf_player_regenerate_code(it));

        /// <summary>As the host, removes a player, after the reliable messages sent to it so far.</summary>
        public Task Kick(Member member, string? reason = null) =>
            Request((it, strings) => C.lf_player_kick(it, member.HandleIn(this), strings.Add(reason)));

        /// <summary>The same, and keeps its user out of the room.</summary>
        public Task Ban(Member member, string? reason = null) =>
            Request((it, strings) => C.lf_player_ban(it, member.HandleIn(this), strings.Add(reason)));

        /// <summary>The same, and keeps out everyone at its address too.</summary>
        public Task BanAddress(Member member, string? reason = null) =>
            Request((it, strings) => C.lf_player_ban_address(it, member.HandleIn(this), strings.Add(reason)));

        /// <summary>As the host, lifts a ban.</summary>
        public Task Unban(Member member) =>
            Request((it, strings) => C.lf_player_unban(it, member.HandleIn(this)));

        /// <summary>As the host, hands the role to a peer that is responding.</summary>
        public Task TransferHost(Member member) =>
            Request((it, strings) => C.lf_player_transfer_host(it, member.HandleIn(this)));

        /// <summary>Answers <see cref="ConnectTokenNeeded"/>.</summary>
        public void SetConnectToken(string token) =>
            Call((it, strings) => C.lf_player_set_connect_token(it, strings.Add(token)));

        /// <summary>Says that the game is about to be suspended, so that a host's role moves at once, or that it runs again.</summary>
        public void SetActivity(GameActivity activity) =>
            Call((it, strings) => C.lf_player_set_activity(it, (uint)activity));

        Task Request(Caller call)
        {
            Call(call);
            // A checkpoint that replaces a waiting one has the same number.
            var number = Status.last_request;
            requests.TryAdd(number, new TaskCompletionSource<bool>());
            return requests[number].Task;
        }

        void Complete(uint number, Reason reason, ReadOnlySpan<byte> words)
        {
            if (!requests.Remove(number, out var request)) return;
            if (reason == Reason.None)
            {
                request.SetResult(true);
                return;
            }
            var failure = new LanternfishException(ResultCode.Ok, reason, Text(words));
            request.SetException(failure);
            RequestFailed?.Invoke(failure);
        }
    }
}
