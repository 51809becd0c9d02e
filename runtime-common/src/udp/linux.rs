//! `recvmmsg`, `sendmmsg` and their control messages.
#![allow(unsafe_code)]

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6, UdpSocket};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::{io, mem, ptr};

use lanternfish_core::Peer;
use libc::{c_int, in_pktinfo, in6_pktinfo, iovec, mmsghdr, msghdr, sockaddr_in, sockaddr_in6};

use super::{LARGEST, RECEIVED_AT_ONCE, destination};

pub(super) const SENT_AT_ONCE: usize = 256;
/// The extra cache line keeps the receive buffers out of one another's cache set.
const STRIDE: usize = LARGEST + 64;

/// One datagram, or a run of them that the kernel cuts into `segment` bytes each.
#[derive(Clone)]
pub(super) struct Outgoing {
    pub to: Peer,
    pub range: Range<usize>,
    pub segment: usize,
}

impl Outgoing {
    pub fn is_run(&self) -> bool {
        self.range.len() > self.segment
    }
}

/// What one message's header points to.
struct Parts {
    /// Either family's address fits.
    address: sockaddr_in6,
    buffer: iovec,
    /// Room for a local address and a segment size, aligned for `cmsghdr`.
    control: [u64; 8],
}

/// Headers for one call. Header `i` points into `parts[i]`.
struct Headers {
    headers: Box<[mmsghdr]>,
    parts: Box<[Parts]>,
}

// SAFETY: the pointers lead to heap memory that moves with their owner, or are set before each use.
unsafe impl Send for Headers {}

impl Headers {
    fn new(count: usize) -> Self {
        Self {
            // SAFETY: a C structure of integers and pointers is valid as zeros.
            headers: (0..count).map(|_| unsafe { mem::zeroed() }).collect(),
            // SAFETY: as above.
            parts: (0..count).map(|_| unsafe { mem::zeroed() }).collect(),
        }
    }
}

/// Points `header` at `parts`, with all of their room on offer.
fn link(header: &mut msghdr, parts: &mut Parts) {
    header.msg_name = (&raw mut parts.address).cast();
    header.msg_namelen = size_of::<sockaddr_in6>() as _;
    header.msg_iov = &raw mut parts.buffer;
    header.msg_iovlen = 1;
    header.msg_control = (&raw mut parts.control).cast();
    header.msg_controllen = size_of_val(&parts.control) as _;
}

pub(super) struct Receiver {
    headers: Headers,
    /// Only the pages that datagrams reach become resident.
    buffers: Vec<u8>,
}

impl Receiver {
    pub fn new() -> Self {
        let mut receiver = Self {
            headers: Headers::new(RECEIVED_AT_ONCE),
            buffers: vec![0; RECEIVED_AT_ONCE * STRIDE],
        };
        (0..RECEIVED_AT_ONCE).for_each(|index| receiver.offer(index));
        receiver
    }

    fn offer(&mut self, index: usize) {
        let parts = &mut self.headers.parts[index];
        parts.buffer = iovec {
            iov_base: self
                .buffers
                .as_mut_ptr()
                .wrapping_add(index * STRIDE)
                .cast(),
            iov_len: LARGEST,
        };
        link(&mut self.headers.headers[index].msg_hdr, parts);
    }

    pub fn receive(
        &mut self,
        socket: &UdpSocket,
        mut deliver: impl FnMut(Peer, &mut [u8]),
    ) -> io::Result<usize> {
        let (fd, headers) = (socket.as_raw_fd(), self.headers.headers.as_mut_ptr());
        // SAFETY: there are that many headers, and each offers only memory that `self` owns.
        let count =
            unsafe { libc::recvmmsg(fd, headers, RECEIVED_AT_ONCE as _, 0, ptr::null_mut()) };
        let count = check(count)?;
        for index in 0..count {
            let header = &self.headers.headers[index];
            let mut from = Peer::udp(read_address(&self.headers.parts[index].address));
            // SAFETY: the kernel has just filled in this header and its control buffer.
            if let Some(local) = unsafe { read_local_address(&header.msg_hdr) } {
                from = from.with_local(local);
            }
            deliver(
                from,
                &mut self.buffers[index * STRIDE..][..header.msg_len as usize],
            );
            self.offer(index);
        }
        Ok(count)
    }
}

pub(super) struct Sender {
    headers: Headers,
    is_ipv6: bool,
}

impl Sender {
    pub fn new(is_ipv6: bool) -> Self {
        let headers = Headers::new(SENT_AT_ONCE);
        Self { headers, is_ipv6 }
    }

    /// Returns how many messages left, or why the first did not.
    pub fn send(
        &mut self,
        socket: &UdpSocket,
        messages: &[Outgoing],
        bytes: &[u8],
    ) -> io::Result<usize> {
        let Headers { headers, parts } = &mut self.headers;
        let headers = &mut headers[..messages.len()];
        for ((message, header), parts) in messages.iter().zip(&mut *headers).zip(parts) {
            let payload = &bytes[message.range.clone()];
            parts.buffer = iovec {
                iov_base: payload.as_ptr().cast_mut().cast(),
                iov_len: payload.len(),
            };
            write_address(&mut parts.address, destination(message.to, self.is_ipv6));
            let control_len = write_controls(&mut parts.control, message, self.is_ipv6);
            link(&mut header.msg_hdr, parts);
            header.msg_hdr.msg_controllen = control_len as _;
        }
        let (fd, count) = (socket.as_raw_fd(), headers.len());
        // SAFETY: each header was just pointed at live memory, which the kernel only reads.
        check(unsafe { libc::sendmmsg(fd, headers.as_mut_ptr(), count as _, 0) })
    }
}

fn read_address(address: &sockaddr_in6) -> SocketAddr {
    let port = u16::from_be(address.sin6_port);
    if c_int::from(address.sin6_family) == libc::AF_INET6 {
        let ip = address.sin6_addr.s6_addr.into();
        return SocketAddrV6::new(ip, port, 0, address.sin6_scope_id).into();
    }
    // SAFETY: `sockaddr_in` is smaller, no more aligned, and valid as any bytes.
    let address = unsafe { &*ptr::from_ref(address).cast::<sockaddr_in>() };
    (address.sin_addr.s_addr.to_ne_bytes(), port).into()
}

fn write_address(out: &mut sockaddr_in6, address: SocketAddr) {
    out.sin6_port = address.port().to_be();
    match address {
        SocketAddr::V6(address) => {
            out.sin6_family = libc::AF_INET6 as _;
            out.sin6_addr.s6_addr = address.ip().octets();
            out.sin6_scope_id = address.scope_id();
        }
        SocketAddr::V4(address) => {
            // SAFETY: as in `read_address`.
            let out = unsafe { &mut *ptr::from_mut(out).cast::<sockaddr_in>() };
            out.sin_family = libc::AF_INET as _;
            out.sin_addr.s_addr = u32::from_ne_bytes(address.ip().octets());
        }
    }
}

/// # Safety
///
/// `header` must be as `recvmmsg` left it.
unsafe fn read_local_address(header: &msghdr) -> Option<IpAddr> {
    // SAFETY: the socket asks for one control message, for which the buffer has room, and its level
    // and type say what it holds.
    unsafe {
        let control = libc::CMSG_FIRSTHDR(header);
        let kind = control.as_ref().map(|it| (it.cmsg_level, it.cmsg_type))?;
        let data = libc::CMSG_DATA(control);
        match kind {
            (libc::IPPROTO_IP, libc::IP_PKTINFO) => {
                let info = data.cast::<in_pktinfo>().read_unaligned();
                Some(Ipv4Addr::from(info.ipi_spec_dst.s_addr.to_ne_bytes()).into())
            }
            (libc::IPPROTO_IPV6, libc::IPV6_PKTINFO) => {
                let info = data.cast::<in6_pktinfo>().read_unaligned();
                Some(Ipv6Addr::from(info.ipi6_addr.s6_addr).into())
            }
            _ => None,
        }
    }
}

/// Returns how many bytes were written.
fn write_controls(out: &mut [u64; 8], message: &Outgoing, is_ipv6: bool) -> usize {
    let local = message.to.local().map(|local| match local {
        IpAddr::V4(local) if is_ipv6 => local.to_ipv6_mapped().into(),
        local => local,
    });
    let used = match local {
        Some(IpAddr::V4(local)) => {
            let s_addr = u32::from_ne_bytes(local.octets());
            let info = in_pktinfo {
                ipi_ifindex: 0,
                ipi_spec_dst: libc::in_addr { s_addr },
                ipi_addr: libc::in_addr { s_addr: 0 },
            };
            append_control(out, 0, (libc::IPPROTO_IP, libc::IP_PKTINFO), info)
        }
        Some(IpAddr::V6(local)) => {
            let s6_addr = local.octets();
            let info = in6_pktinfo {
                ipi6_addr: libc::in6_addr { s6_addr },
                ipi6_ifindex: 0,
            };
            append_control(out, 0, (libc::IPPROTO_IPV6, libc::IPV6_PKTINFO), info)
        }
        None => 0,
    };
    if !message.is_run() {
        return used;
    }
    let kind = (libc::SOL_UDP, libc::UDP_SEGMENT);
    append_control(out, used, kind, message.segment as u16)
}

/// Writes a control message at byte `at`, and returns where the next one starts.
fn append_control<T>(out: &mut [u64; 8], at: usize, kind: (c_int, c_int), value: T) -> usize {
    // SAFETY: the assertion keeps the writes inside `out` and the header aligned.
    unsafe {
        let end = at + libc::CMSG_SPACE(size_of::<T>() as _) as usize;
        assert!(end <= size_of_val(out) && at.is_multiple_of(align_of::<libc::cmsghdr>()));
        let control = out.as_mut_ptr().byte_add(at).cast::<libc::cmsghdr>();
        (*control).cmsg_len = libc::CMSG_LEN(size_of::<T>() as _) as _;
        ((*control).cmsg_level, (*control).cmsg_type) = kind;
        libc::CMSG_DATA(control).cast::<T>().write_unaligned(value);
        end
    }
}

/// Has each datagram say which local address it was sent to.
pub(super) fn report_local_address(socket: &UdpSocket, is_ipv6: bool) -> io::Result<()> {
    if is_ipv6 {
        set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO, 1)
    } else {
        set_option(socket, libc::IPPROTO_IP, libc::IP_PKTINFO, 1)
    }
}

/// A kernel from before segmentation would ignore the request, and send a run as one datagram.
pub(super) fn knows_segmentation(socket: &UdpSocket) -> bool {
    set_option(socket, libc::SOL_UDP, libc::UDP_SEGMENT, 0).is_ok()
}

pub(super) fn set_option(
    socket: &UdpSocket,
    level: c_int,
    name: c_int,
    value: c_int,
) -> io::Result<()> {
    let (pointer, len) = ((&raw const value).cast(), size_of_val(&value) as _);
    // SAFETY: the pointer and length are those of a live integer.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, pointer, len) }).map(drop)
}

fn check(result: c_int) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}
