//! Writes to many sockets in one system call, through Linux's io_uring.
//!
//! It is only a first attempt. Whatever it leaves unwritten, for whatever reason, takes the ordinary
//! way, which alone deals with full sockets and errors. Where there is no io_uring, that is all.

use std::ops::Range;

use socket2::SockRef;

/// The most writes in one call.
pub(super) const RING_SIZE: usize = 256;

/// Bytes for the connection in `slot`.
pub(super) struct Offer {
    pub slot: usize,
    /// What is still to be written.
    pub range: Range<usize>,
    pub closes: bool,
}

/// Shortens each offer by what its socket takes. One whose slot has no `socket` is left alone.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(super) fn write<'a>(
    offers: &mut [Offer],
    bytes: &[u8],
    socket: impl Fn(usize) -> Option<SockRef<'a>>,
) {
    // A lone write is cheaper by itself.
    #[cfg(target_os = "linux")]
    if offers.len() > 1 {
        linux::write(offers, bytes, socket);
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::cell::RefCell;
    use std::io::ErrorKind::Interrupted;
    use std::os::fd::AsRawFd;

    use io_uring::{IoUring, opcode, types};

    use super::{Offer, RING_SIZE, SockRef};

    thread_local! {
        /// Closing a ring interrupts the blocking calls of every thread that made or used it, and
        /// those may be an embedder's. So a ring belongs to one thread, and lasts as long.
        static RING: RefCell<Option<IoUring>> = RefCell::new(open());
    }

    /// It needs Linux 5.18, and many containers forbid it.
    fn open() -> Option<IoUring> {
        let ring = IoUring::builder()
            .setup_submit_all()
            .build(RING_SIZE as u32);
        ring.inspect_err(|error| tracing::debug!(%error, "no io_uring"))
            .ok()
    }

    pub fn write<'a>(
        offers: &mut [Offer],
        bytes: &[u8],
        socket: impl Fn(usize) -> Option<SockRef<'a>>,
    ) {
        RING.with_borrow_mut(|ring| {
            if let Some(Err(error)) = ring.as_mut().map(|it| submit(it, offers, bytes, socket)) {
                tracing::warn!(%error, "io_uring failed, so each write is now a system call");
                *ring = None;
            }
        });
    }

    /// After an error the ring must be dropped.
    #[expect(unsafe_code)]
    fn submit<'a>(
        ring: &mut IoUring,
        offers: &mut [Offer],
        bytes: &[u8],
        socket: impl Fn(usize) -> Option<SockRef<'a>>,
    ) -> std::io::Result<()> {
        let mut queue = ring.submission();
        for (index, offer) in offers.iter().enumerate() {
            let Some(socket) = socket(offer.slot) else {
                continue;
            };
            let (fd, bytes) = (types::Fd(socket.as_raw_fd()), &bytes[offer.range.clone()]);
            let send = opcode::Send::new(fd, bytes.as_ptr(), bytes.len() as u32);
            let send = send.flags(libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL).build();
            // SAFETY: the socket and the bytes are borrowed until this function returns. By then
            // each send has completed or, never submitted, is dropped with the ring.
            let _ = unsafe { queue.push(&send.user_data(index as u64)) };
        }
        let mut awaited = queue.len();
        drop(queue);
        // With MSG_DONTWAIT a send completes in the call that submits it, so this never sleeps.
        while awaited > 0 {
            let entered = ring.submit_and_wait(awaited);
            for done in ring.completion() {
                offers[done.user_data() as usize].range.start += done.result().max(0) as usize;
                awaited -= 1;
            }
            if let Some(error) = entered.err().filter(|it| it.kind() != Interrupted) {
                return Err(error);
            }
        }
        Ok(())
    }
}
