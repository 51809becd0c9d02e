//! Stands in where DTLS is not built. No association can be made, so none sends in the clear.
#![allow(missing_docs)]

use std::io;

use lanternfish_core::Time;

use crate::secure::Trust;

pub const MAX_DTLS_PACKET: usize = 16 << 10;

pub enum DtlsClient {}

impl DtlsClient {
    pub fn new(_: Time, _: &Trust, _: &str) -> io::Result<Self> {
        let cause = "encrypted UDP needs Lanternfish's Cargo feature `dtls`";
        Err(io::Error::new(io::ErrorKind::Unsupported, cause))
    }

    pub fn is_ready(&self) -> bool {
        match *self {}
    }

    pub fn open(&mut self, _: Time, _: &mut [u8], _: impl FnMut(&[u8])) -> io::Result<()> {
        match *self {}
    }

    pub fn seal(&mut self, _: &[u8], _: &mut Vec<u8>) -> bool {
        match *self {}
    }

    pub fn close(&mut self) {}

    pub fn poll_transmit(&mut self) -> Option<Vec<u8>> {
        match *self {}
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        match *self {}
    }

    pub fn handle_timeout(&mut self, _: Time) -> io::Result<()> {
        match *self {}
    }
}
