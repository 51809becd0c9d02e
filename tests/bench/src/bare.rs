//! The least that a relay on sockets can do: `recvmmsg`, look the recipients up, `sendmmsg`.
//!
//! It checks nothing and blocks in the receive call. A packet starts with the numbers of its sender
//! and recipient, 4 bytes each, and a room's members have consecutive numbers.
#![allow(unsafe_code)]

use std::io;
use std::mem::zeroed;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use libc::{cmsghdr, iovec, mmsghdr, sockaddr_in};
use socket2::SockRef;

/// As a recipient: the rest of the sender's room.
pub const EVERYONE: u32 = u32::MAX;

/// The most that the kernel takes in a call, and that Lanternfish takes in a turn.
const BATCH: usize = 1024;
/// The odd cache line keeps the buffers out of one another's cache set.
const BUFFER: usize = 65_536 + 64;
const MOST_SEGMENTS: usize = 64;
const LARGEST_SEGMENT: usize = 1452;

#[repr(C)]
struct SegmentSize(cmsghdr, u16);

/// With `segment`, a batch's packets for one recipient leave as one GSO send.
pub fn serve(address: SocketAddr, members: usize, segment: bool) -> io::Result<()> {
    let socket = UdpSocket::bind(address)?;
    SockRef::from(&socket).set_recv_buffer_size(4 << 20)?;
    SockRef::from(&socket).set_send_buffer_size(4 << 20)?;
    let mut inbound = Inbound::new();
    let mut outbound = Outbound::new(segment);
    loop {
        for index in 0..inbound.receive(&socket)? {
            let packet =
                &inbound.buffers[index * BUFFER..][..inbound.headers[index].msg_len as usize];
            let &[from, to, ..] = packet.as_chunks().0 else {
                continue;
            };
            let (from, to) = (u32::from_le_bytes(from) as usize, u32::from_le_bytes(to));
            outbound.addresses[from] = inbound.senders[index];
            if to == EVERYONE {
                let room = (from - from % members..).take(members);
                room.filter(|&to| to != from)
                    .for_each(|to| outbound.push(to, packet));
            } else {
                outbound.push(to as usize, packet);
            }
        }
        outbound.send(&socket)?;
    }
}

struct Inbound {
    buffers: Vec<u8>,
    senders: Vec<sockaddr_in>,
    headers: Vec<mmsghdr>,
    _slices: Vec<iovec>,
}

impl Inbound {
    fn new() -> Self {
        let (mut buffers, mut senders) = (vec![0; BATCH * BUFFER], vec![no_address(); BATCH]);
        let mut slices: Vec<_> = buffers
            .chunks_mut(BUFFER)
            .map(|it| slice(it.as_mut_ptr(), BUFFER))
            .collect();
        let headers = senders.iter_mut().zip(slices.chunks_mut(1));
        let headers = headers
            .map(|(sender, slice)| header(sender, slice))
            .collect();
        Self {
            buffers,
            senders,
            headers,
            _slices: slices,
        }
    }

    fn receive(&mut self, socket: &UdpSocket) -> io::Result<usize> {
        let (fd, headers) = (socket.as_raw_fd(), self.headers.as_mut_ptr());
        // SAFETY: there are that many headers, which point into vectors that never grow.
        check(unsafe {
            libc::recvmmsg(
                fd,
                headers,
                BATCH as _,
                libc::MSG_WAITFORONE as _,
                std::ptr::null_mut(),
            )
        })
    }
}

struct Outbound {
    addresses: Vec<sockaddr_in>,
    segment: bool,
    /// For each recipient. Without segmentation they also go out recipient by recipient.
    packets: Vec<Vec<iovec>>,
    recipients: Vec<usize>,
    headers: Vec<mmsghdr>,
}

impl Outbound {
    fn new(segment: bool) -> Self {
        Self {
            addresses: vec![no_address(); 1 << 16],
            segment,
            packets: vec![Vec::new(); 1 << 16],
            recipients: Vec::new(),
            headers: Vec::new(),
        }
    }

    fn push(&mut self, to: usize, packet: &[u8]) {
        if self.packets[to].is_empty() {
            self.recipients.push(to);
        }
        self.packets[to].push(slice(packet.as_ptr().cast_mut(), packet.len()));
    }

    /// A load's packets all have one size, so one control message serves every run.
    fn send(&mut self, socket: &UdpSocket) -> io::Result<()> {
        let size = self
            .recipients
            .first()
            .map_or(1, |&to| self.packets[to][0].iov_len);
        let mut control = segment_size(size);
        let run = match self.segment && size <= LARGEST_SEGMENT {
            true => MOST_SEGMENTS.min(65_000 / size),
            false => 1,
        };
        for &to in &self.recipients {
            for packets in self.packets[to].chunks_mut(run) {
                let mut header = header(&mut self.addresses[to], packets);
                if packets.len() > 1 {
                    header.msg_hdr.msg_control = (&raw mut control).cast();
                    header.msg_hdr.msg_controllen = size_of::<SegmentSize>() as _;
                }
                self.headers.push(header);
            }
        }
        let mut rest = &mut self.headers[..];
        while !rest.is_empty() {
            // SAFETY: the headers point at `control`, `self` and the batch, which are all still here.
            let sent = unsafe {
                libc::sendmmsg(socket.as_raw_fd(), rest.as_mut_ptr(), rest.len() as _, 0)
            };
            rest = &mut rest[check(sent)?..];
        }
        self.headers.clear();
        self.recipients
            .drain(..)
            .for_each(|to| self.packets[to].clear());
        Ok(())
    }
}

fn no_address() -> sockaddr_in {
    // SAFETY: a C structure of integers is valid as zeros.
    unsafe { zeroed() }
}

fn slice(start: *mut u8, iov_len: usize) -> iovec {
    iovec {
        iov_base: start.cast(),
        iov_len,
    }
}

fn header(address: &mut sockaddr_in, slices: &mut [iovec]) -> mmsghdr {
    // SAFETY: a C structure of integers and pointers is valid as zeros.
    let mut header: mmsghdr = unsafe { zeroed() };
    header.msg_hdr.msg_name = std::ptr::from_mut(address).cast();
    header.msg_hdr.msg_namelen = size_of::<sockaddr_in>() as _;
    (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (slices.as_mut_ptr(), slices.len() as _);
    header
}

fn segment_size(size: usize) -> SegmentSize {
    // SAFETY: a C structure of integers is valid as zeros.
    let mut control = SegmentSize(unsafe { zeroed() }, size as u16);
    control.0.cmsg_len = (size_of::<cmsghdr>() + size_of::<u16>()) as _;
    (control.0.cmsg_level, control.0.cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
    control
}

fn check(result: libc::c_int) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}
