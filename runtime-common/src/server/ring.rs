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

pub(super) struct Ring(#[cfg(target_os = "linux")] Option<io_uring::IoUring>);

#[cfg(not(target_os = "linux"))]
impl Ring {
    pub fn new() -> Self {
        Self()
    }

    pub fn write<'a>(
        &mut self,
        _: &mut [Offer],
        _: &[u8],
        _: impl Fn(usize) -> Option<SockRef<'a>>,
    ) {
    }
}

#[cfg(target_os = "linux")]
impl Ring {
    /// It needs Linux 5.18, and many containers forbid it.
    pub fn new() -> Self {
        let ring = io_uring::IoUring::builder()
            .setup_submit_all()
            .build(RING_SIZE as u32);
        Self(
            ring.inspect_err(|error| tracing::debug!(%error, "no io_uring"))
                .ok(),
        )
    }

    /// Shortens each offer by what its socket takes. One whose slot has no `socket` is left alone.
    #[expect(unsafe_code)]
    pub fn write<'a>(
        &mut self,
        offers: &mut [Offer],
        bytes: &[u8],
        socket: impl Fn(usize) -> Option<SockRef<'a>>,
    ) {
        use std::os::fd::AsRawFd;

        use io_uring::{opcode, types};

        // A lone write is cheaper by itself.
        let Some(ring) = self.0.as_mut().filter(|_| offers.len() > 1) else {
            return;
        };
        let mut queue = ring.submission();
        for (index, offer) in offers.iter().enumerate() {
            let Some(socket) = socket(offer.slot) else {
                continue;
            };
            let (fd, bytes) = (types::Fd(socket.as_raw_fd()), &bytes[offer.range.clone()]);
            let send = opcode::Send::new(fd, bytes.as_ptr(), bytes.len() as u32);
            let send = send.flags(libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL).build();
            // SAFETY: the socket and the bytes are borrowed until this function returns. By then
            // each send has completed or, never submitted, has been dropped with the ring.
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
            if let Some(error) = entered
                .err()
                .filter(|it| it.kind() != std::io::ErrorKind::Interrupted)
            {
                tracing::warn!(%error, "io_uring failed, so each write is now a system call");
                self.0 = None;
                return;
            }
        }
    }
}
