//! The methods that `Player` has on every driver. A macro puts them on the type's own reference page.

/// Expands inside `impl Player`, whose field `handle` is a `PlayerHandle`.
#[doc(hidden)]
#[macro_export]
macro_rules! player_methods {
    () => {
        /// Sends a message that arrives once, and in order with this player's others on channel 0,
        /// however paths change and whoever reconnects.
        pub fn send_reliable(&mut self, to: To, message: &[u8]) -> Result<(), SendError> {
            self.send(to, SendOptions::RELIABLE, message)
        }

        /// Sends a message that may be lost or overtaken.
        pub fn send_unreliable(&mut self, to: To, message: &[u8]) -> Result<(), SendError> {
            self.send(to, SendOptions::UNRELIABLE, message)
        }

        /// Sends a message of any kind, on any channel. What is sent in one burst shares datagrams,
        /// which leave at the next poll or [`Player::flush`], or else within a millisecond.
        pub fn send(
            &mut self,
            to: To,
            options: SendOptions,
            message: &[u8],
        ) -> Result<(), SendError> {
            self.request_at(|client, now| client.send(now, to, options, message))
        }

        /// As [`Player::send`], to each of these players. The message leaves this one once.
        pub fn send_to_players(
            &mut self,
            players: &[Uuid],
            options: SendOptions,
            message: &[u8],
        ) -> Result<(), SendError> {
            self.request_at(|client, now| client.send_to_players(now, players, options, message))
        }

        /// Sends the messages that are waiting for the rest of their burst.
        pub fn flush(&mut self) {
            self.request_at(|client, now| client.flush(now));
        }

        /// Sends a JSON value as the room's game data, which also reaches spectators and players
        /// without cross-play. It is lost if either end's socket is.
        pub fn send_data(&mut self, json: &str, delivery: Delivery) -> Result<(), ClientError> {
            self.request(|client| client.send_data(json, delivery))
        }

        /// The room as of the latest call: its code, players, properties and lobby.
        pub fn room(&self) -> Option<&RoomView> {
            self.handle.room()
        }

        /// This player's id, while it is in the room.
        pub fn me(&self) -> Option<Uuid> {
            self.room().map(|room| room.me)
        }

        /// The host, unless the role is vacant. It is this player only while [`Player::is_host`].
        pub fn host(&self) -> Option<Uuid> {
            self.handle.read(|client, now| {
                let is_current = |&host: &Uuid| Some(host) != client.me() || client.is_host_at(now);
                client.host().filter(is_current).filter(|&host| self.knows(host))
            })
        }

        /// Whether the game may act as the host now. No two players are ever told so at once.
        pub fn is_host(&self) -> bool {
            self.handle.read(|client, now| client.is_host_at(now))
        }

        /// The other players who have cross-play, with the state of the connection to each.
        pub fn peers(&self) -> std::vec::IntoIter<Peer> {
            let mut peers = self.handle.read(|client, _| Vec::from_iter(client.peers()));
            peers.retain(|peer| self.knows(peer.id));
            peers.into_iter()
        }

        /// The path to the relay. [`Peer::path`] says whether a peer's messages take it.
        pub fn path(&self) -> Option<Path> {
            self.room().and(self.handle.read(|client, _| client.path()))
        }

        /// The thread may have seen someone join since `room` was last brought up to date.
        fn knows(&self, player: Uuid) -> bool {
            self.room().is_some_and(|room| room.player(player).is_some())
        }

        /// The room's clock, as the time since 1970. It is the same for every member, and never runs
        /// backwards.
        pub fn time(&self) -> Option<Duration> {
            self.handle.read(|client, now| client.time(now))
        }

        /// What [`ClientConfig::resume`] needs in a new process. Save it at each [`Event::Joined`].
        pub fn credentials(&self) -> Option<Credentials> {
            self.handle.read(|client, _| client.credentials())
        }

        /// Whether the room's socket is open and ready.
        pub fn is_connected(&self) -> bool {
            self.handle.read(|client, _| client.is_connected())
        }

        /// Whether the player has stopped for good. Its last events may still be waiting.
        pub fn is_closed(&self) -> bool {
            self.handle.read(|client, _| client.is_closed())
        }

        /// Why the player has stopped, once it has.
        pub fn close_reason(&self) -> Option<CloseReason> {
            self.handle.read(|client, _| client.close_reason().cloned())
        }

        /// The code of the server's latest close frame.
        pub fn close_code(&self) -> Option<u16> {
            self.handle.read(|client, _| client.close_code())
        }

        $crate::player_methods! {
            /// Says whether this player is ready to start.
            set_ready(ready: bool);
            /// Writes this player's properties, from a JSON object as text or as `json!`. A `null`
            /// removes its key.
            set_player_properties(changes: impl Display);
            /// As [`Player::set_player_properties`], but only if the keys of `expected` have those
            /// values.
            set_player_properties_if(changes: impl Display, expected: impl Display);
            /// Claims the room's vacant authority, or releases it. The host stays the host.
            request_authority(become_authority: bool);
            /// As the host, writes the room's properties, from a JSON object as text or as `json!`.
            /// A `null` removes its key.
            set_properties(changes: impl Display);
            /// As [`Player::set_properties`], but only if the keys of `expected` have those values.
            set_properties_if(changes: impl Display, expected: impl Display);
            /// As the host, saves the JSON value that the next host inherits, of up to 256 KiB. If it
            /// replaces one that is still waiting to be sent, it takes that one's id.
            save_checkpoint(json: &str);
            /// As the host, starts the match if everyone is ready.
            start_game();
            /// As the host, starts the match without waiting for the unready.
            start_game_now();
            /// As the host, returns everyone to the lobby, after the reliable messages sent so far.
            end_game();
            /// As the host, refuses newcomers or lets them in again.
            set_locked(locked: bool);
            /// As the host, says whether the room is listed and matched.
            set_public(public: bool);
            /// As the host, says whether the room is still matched after the start.
            set_late_joins(late_joins: bool);
            /// As the host, names all the properties that lists show and filters see.
            set_listed(keys: &[&str]);
            /// As the host, sets the room's password or removes it.
            set_password(password: Option<&str>);
            /// As the host, replaces the room's code.
            regenerate_code();
            /// As the host, removes a player, after the reliable messages sent to it so far. It is
            /// shown `reason`, which may be empty.
            kick(player: Uuid, reason: &str);
            /// As [`Player::kick`], and keeps its user out of the room.
            ban(player: Uuid, reason: &str);
            /// As [`Player::ban`], and keeps out everyone at its address too.
            ban_address(player: Uuid, reason: &str);
            /// As the host, lifts a ban.
            unban(player: Uuid);
            /// As the host, hands the role to a peer that is responding.
            transfer_host(player: Uuid);
        }

        /// Answers [`Event::ConnectTokenNeeded`].
        pub fn set_connect_token(&mut self, token: String) {
            self.request(|client| client.set_connect_token(token));
        }

        /// Says that the game is about to be suspended (`Frozen`), so that a host's role moves at
        /// once, and afterwards that it is `Active` again. A game that only blocks need not call it.
        pub fn set_activity(&mut self, activity: Activity) {
            self.handle.set_activity(activity);
        }

        /// Lets `request` use the state machine, and sends whatever that calls for.
        pub fn request<T>(&mut self, request: impl FnOnce(&mut Client) -> T) -> T {
            self.handle.request(|client, _| request(client))
        }

        /// As [`Player::request`], for requests that take the time.
        pub fn request_at<T>(&mut self, request: impl FnOnce(&mut Client, Time) -> T) -> T {
            self.handle.request(request)
        }

        /// Lets another thread end a wait early.
        pub fn waker(&self) -> Waker {
            self.handle.waker()
        }
    };
    ($($(#[$doc:meta])* $name:ident($($argument:ident: $kind:ty),*);)+) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, $($argument: $kind),*) -> Result<RequestId, ClientError> {
            self.request(|client| client.$name($($argument),*))
        }
    )+};
}

/// The names that the macro uses.
pub mod names {
    pub use std::fmt::Display;
    pub use std::task::Waker;
    pub use std::time::Duration;

    pub use lanternfish_core::Time;
    pub use lanternfish_core::crossplay::*;
    pub use lanternfish_core::rooms::wire::{Delivery, Uuid};
}
