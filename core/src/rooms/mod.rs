//! The Signal Fish rooms protocol.
#![allow(unused)]

mod client;
pub mod wire;

pub use client::{Client, ClientConfig, ClientError, ClientEvent, CloseCause, RoomView, Transmit};

use std::time::Duration;

use crate::random::Random;
use crate::room_sessions::RoomSessions;
use crate::{Actions, Closure, Config, ConnId, Frame, Time, UdpEndpoint, Upgrade};

/// Events.
#[derive(Clone, Debug, PartialEq)]
pub enum ServerEvent {}
/// Counters.
#[derive(Clone, Debug, Default)]
pub struct ServerCounters {}

/// What one call into the rooms server may use.
pub(crate) struct Context<'a, 'b> {
    pub now: Time,
    /// The wall clock, since the Unix epoch.
    pub unix_time: Duration,
    pub config: &'a Config,
    /// Absent if the server has no UDP port.
    pub udp: Option<&'a UdpEndpoint>,
    pub sessions: &'a mut dyn RoomSessions,
    pub actions: &'a mut Actions<'b>,
}

pub(crate) struct Rooms {}

impl Rooms {
    pub fn new(config: &Config, random: Random) -> Self {
        Self {}
    }
    pub fn handle_open(&mut self, cx: &mut Context<'_, '_>, conn: ConnId, upgrade: Upgrade<'_>) {}
    pub fn handle_frame(&mut self, cx: &mut Context<'_, '_>, conn: ConnId, frame: Frame<'_>) {}
    pub fn handle_close(&mut self, cx: &mut Context<'_, '_>, conn: ConnId, closure: Closure) {}
    pub fn handle_blocked(&mut self, cx: &mut Context<'_, '_>, conn: ConnId) {}
    pub fn handle_writable(&mut self, cx: &mut Context<'_, '_>, conn: ConnId) {}
    pub fn handle_timeout(&mut self, cx: &mut Context<'_, '_>) {}
    pub fn poll_timeout(&self) -> Option<Time> {
        None
    }
    pub fn drain(&mut self, cx: &mut Context<'_, '_>, deadline: Time) {}
    pub fn shut_down(&mut self, cx: &mut Context<'_, '_>) {}
    pub fn connections(&self) -> usize {
        0
    }
    pub fn entries(&self) -> usize {
        0
    }
    pub fn counters(&self) -> ServerCounters {
        ServerCounters {}
    }
}
