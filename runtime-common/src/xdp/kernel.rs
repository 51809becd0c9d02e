//! One queue's AF_XDP socket and rings, and a few questions to the kernel: all the `unsafe` code of
//! this path.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::{io, mem};

use socket2::{Domain, Socket, Type};
use xdp::nic::NicIndex;
use xdp::slab::{HeapSlab, Slab};
use xdp::socket::XdpSocketBuilder;
use xdp::umem::{FrameSize, UmemCfgBuilder};
use xdp::{CompletionRing, RingConfigBuilder, RxRing, Umem, WakableFillRing, WakableTxRing};

/// What is left of 2 KiB after the kernel's headroom.
pub(super) const LARGEST_FRAME: usize = 2048 - 256;
const RECEIVE_FRAMES: usize = 4096;
const SEND_FRAMES: usize = 2048;
/// The memory that a queue locks.
pub(super) const QUEUE_BYTES: usize = (RECEIVE_FRAMES + SEND_FRAMES) * 2048;
const BATCH: usize = 64;
/// In copy mode the kernel sends this many frames for each call.
const SENT_PER_CALL: usize = 32;

/// The fields drop in order, so the memory outlives all that points into it.
pub(super) struct Queue {
    pub socket: Socket,
    pub is_zero_copy: bool,
    /// Frames that the interface has dropped, which its owner has yet to report.
    pub refused: usize,
    fill: WakableFillRing,
    receive: RxRing,
    send: WakableTxRing,
    completion: CompletionRing,
    /// Empty between calls.
    received: HeapSlab,
    /// Frames to send that are not yet in the ring.
    written: HeapSlab,
    /// Frames that are written, in the ring or on their way out.
    sending: usize,
    /// Whether the ring may hold frames that the kernel will not look at unless asked.
    has_unsent: bool,
    /// The descriptor that the rings wake the kernel with.
    _bound: xdp::socket::XdpSocket,
    memory: Umem,
}

// SAFETY: the frames in the slabs point into `memory`, a mapping that moves with them.
unsafe impl Send for Queue {}

impl Queue {
    /// Takes zero-copy mode if it is allowed and the driver has it.
    pub fn bind(interface: u32, queue: u32, allow_zero_copy: bool) -> io::Result<Self> {
        let memory = UmemCfgBuilder {
            frame_size: FrameSize::TwoK,
            frame_count: (RECEIVE_FRAMES + SEND_FRAMES) as u32,
            ..UmemCfgBuilder::default()
        };
        let memory = Umem::map(memory.build().map_err(io::Error::other)?)?;
        let sizes = RingConfigBuilder {
            fill_count: RECEIVE_FRAMES as u32,
            rx_count: RECEIVE_FRAMES as u32,
            tx_count: SEND_FRAMES as u32,
            completion_count: SEND_FRAMES as u32,
        };
        let sizes = sizes.build().map_err(io::Error::other)?;
        let mut builder = XdpSocketBuilder::new().map_err(io::Error::other)?;
        let rings = builder.build_wakable_rings(&memory, sizes);
        let (rings, mut flags) = rings.map_err(io::Error::other)?;
        if !allow_zero_copy {
            flags.force_copy();
        }
        let bound = builder.bind(NicIndex::new(interface), queue, flags);
        let bound = bound.map_err(io::Error::other)?;
        // SAFETY: `bound` keeps the descriptor open meanwhile.
        let socket = unsafe { BorrowedFd::borrow_raw(bound.raw_fd()) };
        let socket = Socket::from(socket.try_clone_to_owned()?);
        socket.set_send_buffer_size(SEND_FRAMES * 2048)?;
        let mut queue = Self {
            is_zero_copy: is_zero_copy(&socket),
            socket,
            refused: 0,
            fill: rings.fill_ring,
            receive: rings.rx_ring.expect("it was given a size"),
            send: rings.tx_ring.expect("it was given a size"),
            completion: rings.completion_ring,
            received: HeapSlab::with_capacity(BATCH),
            written: HeapSlab::with_capacity(BATCH),
            sending: 0,
            has_unsent: false,
            _bound: bound,
            memory,
        };
        queue.refill();
        Ok(queue)
    }

    /// Passes on some of the waiting frames. Returns whether none is left.
    pub fn receive(&mut self, mut deliver: impl FnMut(&mut [u8])) -> bool {
        // SAFETY: the ring belongs to this memory, and the frames go back to it below.
        while unsafe { self.receive.recv(&self.memory, &mut self.received) } > 0 {}
        let exhausted = self.received.available() > 0;
        while let Some(mut frame) = self.received.pop_back() {
            deliver(&mut frame);
            self.memory.free_packet(frame);
        }
        self.refill();
        exhausted
    }

    /// Lends the kernel every free frame but those kept for sending.
    fn refill(&mut self) {
        let spare = self.memory.allocatable() - (SEND_FRAMES - self.sending);
        // SAFETY: the ring belongs to this memory. The frames are lent even if the driver, which
        // only zero-copy mode must wake, cannot be woken.
        let _ = unsafe { (self.fill).enqueue(&mut self.memory, spare, self.is_zero_copy) };
    }

    /// Queues the frame of `len` bytes that `write` fills in. Returns false if there is no room.
    #[inline]
    pub fn send(&mut self, len: usize, write: impl FnOnce(&mut [u8])) -> bool {
        if !self.has_room() {
            self.flush();
        }
        if !self.has_room() || len > LARGEST_FRAME {
            return false;
        }
        // SAFETY: the frame stays in `written` or the rings, which drop before the memory.
        let mut frame = unsafe { self.memory.alloc() }.expect("frames are kept for sending");
        frame.adjust_tail(len as i32).expect("it fits");
        write(&mut frame);
        self.written.push_front(frame);
        self.sending += 1;
        true
    }

    fn has_room(&self) -> bool {
        self.written.available() > 0 && self.sending < SEND_FRAMES
    }

    /// Has the kernel send what is queued. Returns false if the interface took only some.
    pub fn flush(&mut self) -> bool {
        // SAFETY: the frames are from the memory that the ring belongs to.
        let queued = unsafe { self.send.send(&mut self.written, false) };
        // A ring that filled while the interface was down gets no new frame to prompt a call.
        self.has_unsent |= queued.is_ok_and(|frames| frames > 0) || !self.has_room();
        let mut calls = self.sending.div_ceil(SENT_PER_CALL) + 1;
        while self.has_unsent && calls > 0 {
            let outcome = self.socket.send_with_flags(&[], libc::MSG_DONTWAIT);
            match outcome.map_err(|error| error.raw_os_error()) {
                Err(Some(libc::EAGAIN)) => {}
                // The interface dropped one frame, and the kernel stopped there.
                Err(Some(libc::EBUSY)) if !self.is_zero_copy => self.refused += 1,
                _ => self.has_unsent = false,
            }
            calls -= 1;
        }
        self.sending -= self.completion.dequeue(&mut self.memory, SEND_FRAMES);
        !self.has_unsent && self.written.is_empty()
    }
}

fn is_zero_copy(socket: &Socket) -> bool {
    let (mut options, mut len) = (0_u32, size_of::<u32>() as libc::socklen_t);
    let (fd, out) = (socket.as_raw_fd(), (&raw mut options).cast());
    // SAFETY: the pointer and length are those of a live integer, which a failure leaves zero.
    unsafe { libc::getsockopt(fd, libc::SOL_XDP, libc::XDP_OPTIONS, out, &mut len) };
    options & libc::XDP_OPTIONS_ZEROCOPY != 0
}

pub(super) fn mtu(interface: &str) -> io::Result<usize> {
    // SAFETY: this request reads no pointer, and fills in that member.
    unsafe { ask(interface, libc::SIOCGIFMTU, &mut []).map(|it| it.ifru_mtu as usize) }
}

pub(super) fn receive_queues(interface: &str) -> u32 {
    const ETHTOOL_GCHANNELS: u32 = 0x3c;
    let mut channels = [ETHTOOL_GCHANNELS, 0, 0, 0, 0, 0, 0, 0, 0];
    // SAFETY: that is a whole `ethtool_channels`. A driver that cannot say leaves it as it is.
    let _ = unsafe { ask(interface, libc::SIOCETHTOOL, &mut channels) };
    let [.., receive_only, _send_only, _other, combined] = channels;
    (receive_only + combined).max(1)
}

/// # Safety
///
/// `data` must be all that `request` reads or writes through its pointer.
unsafe fn ask(
    interface: &str,
    request: libc::c_ulong,
    data: &mut [u32],
) -> io::Result<libc::__c_anonymous_ifr_ifru> {
    let socket = Socket::new(Domain::UNIX, Type::DGRAM, None)?;
    // SAFETY: a C structure of integers and pointers is valid as zeros.
    let mut message: libc::ifreq = unsafe { mem::zeroed() };
    let name = message.ifr_name[..libc::IFNAMSIZ - 1].iter_mut();
    (name.zip(interface.bytes())).for_each(|(slot, byte)| *slot = byte as _);
    message.ifr_ifru.ifru_data = data.as_mut_ptr().cast();
    // SAFETY: the message is live, and the caller vouches for `data`.
    match unsafe { libc::ioctl(socket.as_raw_fd(), request as _, &mut message) } {
        0 => Ok(message.ifr_ifru),
        _ => Err(io::Error::last_os_error()),
    }
}
