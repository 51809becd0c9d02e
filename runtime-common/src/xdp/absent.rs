//! Stands in where AF_XDP is not built.

use std::io;
use std::net::{SocketAddr, UdpSocket};

use lanternfish_core::Peer;

use super::{Arrivals, Via, XdpMode};
use crate::server::Settings;
use crate::udp::Datagrams;

pub(crate) fn attach(_: &str, _: SocketAddr, _: &Settings) -> io::Result<(XdpMode, Vec<XdpQueues>)> {
    check_support().map(|()| (XdpMode::Generic, Vec::new()))
}

pub(crate) fn check_support() -> io::Result<()> {
    let need = match cfg!(target_os = "linux") {
        true => "this program was built without the `xdp` feature",
        false => "it needs Linux",
    };
    Err(io::Error::new(io::ErrorKind::Unsupported, need))
}

pub(crate) enum XdpQueues {}

impl XdpQueues {
    pub fn sockets(&self) -> io::Result<Vec<UdpSocket>> {
        match *self {}
    }

    pub fn receive(&mut self, _: usize, _: &mut usize, _: impl FnMut(Peer, Via, &mut [u8])) -> bool {
        match *self {}
    }

    pub fn learn(&self, _: &mut Arrivals) {
        match *self {}
    }

    pub fn send(&mut self, _: &mut Datagrams, _: bool) -> (usize, usize) {
        match *self {}
    }

    pub fn flush(&mut self) -> bool {
        match *self {}
    }
}
