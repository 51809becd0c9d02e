//! What polls hand to C, in buffers that C owns.

use std::ffi::c_char;

use lanternfish_core::Time;
use lanternfish_core::crossplay::MAX_RELIABLE_LEN;
use lanternfish_core::rooms::wire::Uuid;

use crate::arguments::required;
use crate::event::LfEvent;
use crate::handle::Out;
use crate::status::{Failure, Lf, Outcome, invalid};

/// Memory of yours that a call fills. A NUL follows the bytes, so it needs one byte more than they do.
#[repr(C)]
pub struct LfBuffer {
    /// The memory. It may be NULL if `capacity` is 0.
    pub data: *mut u8,
    /// Its size.
    pub capacity: usize,
    /// Set to the number of bytes without the NUL, even if they do not fit.
    pub length: usize,
}

/// The capacity of a buffer that any event fits in.
pub const LF_MAX_BUFFER: u32 = 16_777_217;

const _: () = assert!(LF_MAX_BUFFER as usize == MAX_RELIABLE_LEN + 1);

/// What a client without sockets needs you to do.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(C)]
pub enum LfTransmit {
    /// Send the data, as one datagram or one binary WebSocket message.
    Binary,
    /// Send the data as a WebSocket text message.
    Text,
    /// Drop any socket, and open a new one.
    Dial,
    /// Send a close frame and drop the WebSocket.
    Close,
    /// Drop the socket, or its dial, without a close frame.
    Abort,
}

pub(crate) fn id_text(id: Option<Uuid>) -> [c_char; 37] {
    let mut text = [0; 37];
    if let Some(id) = id {
        id.hyphenated().encode_lower(&mut text);
    }
    text.map(|byte| byte as c_char)
}

/// Writes a deadline, and returns whether there is one.
pub(crate) fn put_deadline(out: Out<'_, u64>, deadline: Option<Time>) -> Outcome<bool> {
    required(out, "deadline")?.write(deadline.map_or(u64::MAX, Time::as_nanos));
    Ok(deadline.is_some())
}

impl LfBuffer {
    pub(crate) unsafe fn fill(&mut self, bytes: &[u8]) -> Outcome {
        self.length = bytes.len();
        if self.capacity <= bytes.len() {
            let problem = format!("the buffer needs {} bytes", bytes.len() + 1);
            return Err(Failure(Lf::ErrorBuffer, problem));
        } else if self.data.is_null() {
            return Err(invalid("the buffer's data is null"));
        }
        self.data
            .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        self.data.add(bytes.len()).write(0);
        Ok(())
    }

    pub(crate) unsafe fn fill_if_found(&mut self, text: Option<String>) -> Outcome<bool> {
        text.map_or(Ok(false), |text| self.fill(text.as_bytes()).map(|()| true))
    }
}

/// Keeps a poll's item until a buffer has taken it.
pub(crate) struct Pending<T> {
    item: Option<T>,
    data: Vec<u8>,
}

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self {
            item: None,
            data: Vec::new(),
        }
    }
}

impl<T> Pending<T> {
    /// `next` returns the next item, and puts its data in the empty vector that it is given.
    pub unsafe fn poll(
        &mut self,
        out: Out<'_, T>,
        buffer: Option<&mut LfBuffer>,
        next: impl FnOnce(&mut Vec<u8>) -> Outcome<Option<T>>,
    ) -> Outcome<bool> {
        let (out, buffer) = (
            required(out, "the place for the result")?,
            required(buffer, "buffer")?,
        );
        if self.item.is_none() {
            self.data.clear();
            self.item = next(&mut self.data)?;
        }
        if self.item.is_some() {
            buffer.fill(&self.data)?;
        }
        Ok(self.item.take().map(|item| out.write(item)).is_some())
    }
}

/// An event and its data, unless C has no such event.
pub(crate) type Described = Option<(LfEvent, Vec<u8>)>;

impl Pending<LfEvent> {
    pub unsafe fn poll_event<E>(
        &mut self,
        out: Out<'_, LfEvent>,
        buffer: Option<&mut LfBuffer>,
        mut next: impl FnMut() -> Outcome<Option<E>>,
        describe: impl Fn(E) -> Described,
    ) -> Outcome<bool> {
        self.poll(out, buffer, |data| {
            while let Some(event) = next()? {
                if let Some((event, bytes)) = describe(event) {
                    *data = bytes;
                    return Ok(Some(event));
                }
            }
            Ok(None)
        })
    }
}
