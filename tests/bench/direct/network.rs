//! Hosts in network namespaces of their own, whose packets one thread delays and forwards.
//!
//! The server is 198.18.0.1, and the players of pair `n` are 198.18.`n`.1 and 198.18.`n`.2.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sched::{CloneFlags, unshare};

use crate::link::Link;

pub const SERVER: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub const TO_SERVER: Duration = Duration::from_millis(40);
pub const TO_PEER: Duration = Duration::from_millis(5);
const UDP: u8 = 17;

/// What the network knows of one pair.
#[derive(Default)]
pub struct Site {
    /// What UDP meets on its way out of the first player's home, and on its way in.
    pub access: Option<[Link; 2]>,
    /// Bytes with their IP headers: to and from the server, and between the players.
    pub server_bytes: usize,
    pub direct_bytes: usize,
}

#[derive(Default)]
pub struct State {
    devices: BTreeMap<Ipv4Addr, File>,
    pub sites: BTreeMap<u8, Site>,
}

#[derive(Clone, Default)]
pub struct Network(pub Arc<Mutex<State>>);

fn ends(packet: &[u8]) -> [Ipv4Addr; 2] {
    [12, 16].map(|at| Ipv4Addr::new(packet[at], packet[at + 1], packet[at + 2], packet[at + 3]))
}

#[allow(unsafe_code, reason = "the kernel's only way to make the device")]
fn tun_device() -> Result<File> {
    let mut options = OpenOptions::new();
    let options = options
        .read(true)
        .write(true)
        .custom_flags(libc::O_NONBLOCK);
    let device = options.open("/dev/net/tun")?;
    // An `ifreq` with no name, so that the kernel calls it `tun0`.
    let mut request = [0_i16; 20];
    request[8] = (libc::IFF_TUN | libc::IFF_NO_PI) as i16;
    // SAFETY: the request is as long as an `ifreq`, and outlives the call.
    let status = unsafe { libc::ioctl(device.as_raw_fd(), libc::TUNSETIFF, &mut request) };
    ensure!(status == 0, std::io::Error::last_os_error());
    Ok(device)
}

#[allow(unsafe_code, reason = "`poll` counts in whole milliseconds")]
fn wait_for_input(devices: &[File], limit: Duration) -> impl Iterator<Item = &File> {
    let entry = |device: &File| libc::pollfd {
        fd: device.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    let mut entries = Vec::from_iter(devices.iter().map(entry));
    let limit = libc::timespec {
        tv_sec: 0,
        tv_nsec: limit.subsec_nanos().into(),
    };
    // SAFETY: the pointers are to live values, and the count is the vector's own.
    unsafe {
        libc::ppoll(
            entries.as_mut_ptr(),
            entries.len() as _,
            &limit,
            std::ptr::null(),
        )
    };
    (devices.iter().zip(entries)).filter_map(|(device, it)| (it.revents != 0).then_some(device))
}

impl Network {
    pub fn start() -> Self {
        let network = Self::default();
        let forwarder = network.clone();
        thread::spawn(move || forwarder.forward());
        network
    }

    /// Makes this thread, and those that it starts, a host with this address.
    pub fn enter(&self, address: Ipv4Addr) -> Result<()> {
        unshare(CloneFlags::CLONE_NEWNET)?;
        let device = tun_device()?;
        let script = format!("ip address add {address}/16 dev tun0 && ip link set tun0 up");
        ensure!(Command::new("sh").args(["-c", &script]).status()?.success());
        self.0.lock().unwrap().devices.insert(address, device);
        Ok(())
    }

    pub fn site<T>(&self, number: u8, call: impl FnOnce(&mut Site) -> T) -> T {
        call(self.0.lock().unwrap().sites.entry(number).or_default())
    }

    fn forward(&self) -> ! {
        let (start, mut buffer, mut tick) = (Instant::now(), [0; 2048], 0);
        let mut in_transit = BTreeMap::<(Instant, usize), Vec<u8>>::new();
        let (mut watched, mut count) = (Vec::<File>::new(), 0);
        loop {
            let next_tick = start + Duration::from_millis(tick + 1);
            let due = in_transit
                .keys()
                .next()
                .map_or(next_tick, |it| it.0.min(next_tick));
            let ready = wait_for_input(&watched, due - Instant::now());
            let (now, State { devices, sites }) = (Instant::now(), &mut *self.0.lock().unwrap());
            let mut carry = |packet: Vec<u8>| {
                let delay = if ends(&packet).contains(&SERVER) {
                    TO_SERVER
                } else {
                    TO_PEER
                };
                count += 1;
                in_transit.insert((now + delay, count), packet);
            };
            for mut device in ready {
                while let Ok(length) = device.read(&mut buffer) {
                    let packet = buffer[..length].to_vec();
                    let ends = ends(&packet).map(|it| it.octets());
                    let site = sites.get_mut(&ends[0][2].max(ends[1][2]));
                    let Some(site) = site.filter(|_| packet[0] >> 4 == 4) else {
                        continue;
                    };
                    match ends.contains(&SERVER.octets()) {
                        true => site.server_bytes += length,
                        false => site.direct_bytes += length,
                    }
                    let way = ends.iter().position(|it| it[2] > 0 && it[3] == 1);
                    match site.access.as_mut().zip(way).filter(|_| packet[9] == UDP) {
                        Some((access, way)) => access[way].send(tick, 0, packet),
                        None => carry(packet),
                    }
                }
            }
            while start + Duration::from_millis(tick + 1) <= now {
                tick += 1;
                let links = sites
                    .values_mut()
                    .flat_map(|it| it.access.iter_mut().flatten());
                links
                    .flat_map(|link| link.advance(tick))
                    .for_each(|it| carry(it.1));
            }
            while let Some(arrived) = in_transit.first_entry().filter(|it| it.key().0 <= now) {
                let packet = arrived.remove();
                let _ = devices
                    .get(&ends(&packet)[1])
                    .map(|mut it| it.write(&packet));
            }
            if watched.len() < devices.len() {
                watched = Vec::from_iter(devices.values().flat_map(File::try_clone));
            }
        }
    }
}
