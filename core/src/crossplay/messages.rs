//! Messages between the game and its peers.

use super::client::Phase;
use super::transport::{self, Recipients, Route};
use super::{Activity, Client, Event, Reliability, SendError, SendOptions, To};
use crate::Time;
use crate::rooms::wire::Uuid;

impl Client {
    /// Sends a message. It leaves with the rest of its burst, at [`Client::flush`] or at a timeout
    /// within a millisecond.
    pub fn send(
        &mut self,
        now: Time,
        to: To,
        options: SendOptions,
        message: &[u8],
    ) -> Result<(), SendError> {
        self.check_message(options, message)?;
        let player = match to {
            To::Everyone => {
                return self
                    .transport
                    .send(now, Recipients::Everyone, options, message);
            }
            To::Player(player) => player,
            To::Host => match (self.host.named(), options.reliability) {
                (Some(host), _) => host,
                (None, Reliability::Reliable) => return Err(SendError::NoHost),
                (None, _) => return Ok(()),
            },
        };
        self.send_to_players(now, &[player], options, message)
    }

    /// As [`Client::send`], to each of these players. The message leaves this one once.
    pub fn send_to_players(
        &mut self,
        now: Time,
        players: &[Uuid],
        options: SendOptions,
        message: &[u8],
    ) -> Result<(), SendError> {
        self.check_message(options, message)?;
        let mut send = |to| (self.transport).send(now, Recipients::Players(to), options, message);
        let mut remaining;
        match send(players) {
            // The game cannot know of a leave whose event it has yet to take.
            Err(SendError::UnknownPlayer) => {
                remaining = players.to_vec();
                remaining.retain(|&id| !self.events.contains(&Event::PeerLeft(id)));
                send(&remaining)?;
            }
            sent => sent?,
        }
        if let Some(me) = self.me().filter(|me| players.contains(me)) {
            self.events.push(Event::Message {
                from: me,
                channel: options.channel,
                reliable: options.reliability == Reliability::Reliable,
                payload: message.into(),
            });
        }
        Ok(())
    }

    /// [`Client::send`] with [`SendOptions::RELIABLE`].
    pub fn send_reliable(&mut self, now: Time, to: To, message: &[u8]) -> Result<(), SendError> {
        self.send(now, to, SendOptions::RELIABLE, message)
    }

    /// [`Client::send`] with [`SendOptions::UNRELIABLE`], at the latest time that a call gave.
    pub fn send_unreliable(&mut self, to: To, message: &[u8]) -> Result<(), SendError> {
        self.send(self.now, to, SendOptions::UNRELIABLE, message)
    }

    /// Sends the messages that are waiting for the rest of their burst.
    pub fn flush(&mut self, now: Time) {
        self.transport.flush(now);
    }

    fn check_message(&self, options: SendOptions, message: &[u8]) -> Result<(), SendError> {
        match self.phase == Phase::Open && self.reported.is_some() {
            true => options.check(message.len()),
            false => Err(SendError::NotInRoom),
        }
    }

    /// While the game has too many events to take, packets are left with their senders.
    pub(super) fn handle_game_packet(&mut self, now: Time, route: Route, bytes: &[u8]) {
        if !self.events.is_full() {
            self.transport.handle_datagram(now, route, bytes);
        }
    }

    /// Unreliable messages would be stale by the time that a paused game read them.
    pub(super) fn take_messages(&mut self) {
        let is_active = self.rooms.activity() == Activity::Active;
        while let Some(event) = self.transport.poll_event() {
            self.events.push(match event {
                transport::Event::Message {
                    reliable: false, ..
                } if !is_active => continue,
                transport::Event::Message {
                    from,
                    channel,
                    reliable,
                    payload,
                } => Event::Message {
                    from,
                    channel,
                    reliable,
                    payload,
                },
                transport::Event::Gap { from } => Event::Gap { from },
            });
        }
    }
}
