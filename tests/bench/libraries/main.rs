//! What a game pays in the host and client libraries, beside a plain UDP socket, as a Markdown table.
//! Given a folder of programs, it compares languages instead.

mod languages;

use std::ffi::{CStr, CString};
use std::mem::{MaybeUninit, zeroed};
use std::net::UdpSocket;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lanternfish_core::neon::{self, Event, FIRST_GAME_TYPE, HOST};
use lanternfish_core::rooms::ClientConfig;
use lanternfish_core::rooms::wire::{Delivery, JoinRoom};
use lanternfish_ffi as c;
use lanternfish_mio::crossplay::{self, To};
use lanternfish_mio::{Address, RoomsClient, RoomsEvent, Settings};

/// A frame's worth of messages is sent, given time to arrive, and then received.
const BURST: u32 = 16;
const BURSTS: usize = 301;
const GAP: Duration = Duration::from_millis(1);
const RELIABLE: u8 = FIRST_GAME_TYPE + 1;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let [_, url, numbers @ ..] = &arguments[..] {
        return languages::time_player(url, numbers);
    }
    let mut settings = Settings::default();
    settings.udp.set_port(0);
    settings.http.set_port(0);
    settings.config.neon.packets_per_second = 1_000_000;
    settings.config.neon.bytes_per_second = 1 << 30;
    let server = lanternfish_mio::spawn(settings)?;
    if let [programs] = &arguments[..] {
        return languages::compare(&format!("ws://{}", server.http_addr()), programs);
    }
    let (udp, http) = (server.udp_addr().into(), server.http_addr().into());
    let json = format!("\"{}\"", "x".repeat(98));
    println!("| Library | Send, µs | Receive, µs |\n|---|---:|---:|");
    plain_socket(json.as_bytes())?;
    neon_on_mio("Neon, mio", &udp, FIRST_GAME_TYPE, json.as_bytes())?;
    neon_on_mio("Neon, mio, reliable", &udp, RELIABLE, json.as_bytes())?;
    neon_on_tokio(&udp, json.as_bytes())?;
    neon_through_c(
        &CString::new(server.udp_addr().to_string())?,
        json.as_bytes(),
    )?;
    rooms_on_mio(&http, &json)?;
    crossplay("Cross-play, mio", &http, false, json.as_bytes())?;
    crossplay("Cross-play, mio, reliable", &http, true, json.as_bytes())
}

/// Prints the median burst's cost for each message. `receive` says whether it got one.
fn time(
    name: &str,
    mut send: impl FnMut() -> Result<()>,
    mut receive: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let (mut sends, mut receives) = (Vec::new(), Vec::new());
    for _ in 0..BURSTS {
        let start = Instant::now();
        (0..BURST).try_for_each(|_| send())?;
        sends.push(start.elapsed());
        std::thread::sleep(GAP);
        let (start, mut received) = (Instant::now(), 0);
        while received < BURST {
            received += u32::from(receive()?);
            ensure!(start.elapsed().as_secs() < 5, "{name}: a message was lost");
        }
        receives.push(start.elapsed());
    }
    let [send, receive] = [sends, receives].map(|mut times| {
        times.sort();
        (times[BURSTS / 2] / BURST).as_secs_f64() * 1e6
    });
    println!("| {name} | {send:.2} | {receive:.2} |");
    Ok(())
}

fn plain_socket(payload: &[u8]) -> Result<()> {
    let (from, to) = (
        UdpSocket::bind("127.0.0.1:0")?,
        UdpSocket::bind("127.0.0.1:0")?,
    );
    from.connect(to.local_addr()?)?;
    let send = || Ok(from.send(payload).map(drop)?);
    time("A plain UDP socket, with no relay to wake", send, || {
        Ok(to.recv(&mut [0; 256])? > 0)
    })
}

fn neon_on_mio(name: &str, relay: &Address, packet_type: u8, payload: &[u8]) -> Result<()> {
    let mut config = neon::HostConfig::new(packet_type.into());
    config.reliable_types = vec![RELIABLE];
    let mut host = lanternfish_mio::Host::connect(relay, config)?;
    host.recv()?;
    let mut config = neon::ClientConfig::new(packet_type.into(), "client");
    config.reliable_types = vec![RELIABLE];
    let mut client = lanternfish_mio::Client::connect(relay, config)?;
    host.recv()?;
    client.recv()?;
    // A game polls once a frame, which is when acknowledgements are read.
    let mut sent = 0;
    let send = || {
        while sent % BURST == 0 && client.poll()?.is_some() {}
        sent += 1;
        Ok(client.send(HOST, packet_type, payload)?)
    };
    time(name, send, || {
        Ok(matches!(host.poll()?, Some(Event::Packet { .. })))
    })
}

fn neon_on_tokio(relay: &Address, payload: &[u8]) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let mut host = runtime.block_on(lanternfish_tokio::Host::connect(
        relay,
        neon::HostConfig::new(1),
    ))?;
    runtime.block_on(host.recv())?;
    let config = neon::ClientConfig::new(1, "client");
    let mut client = runtime.block_on(lanternfish_tokio::Client::connect(relay, config))?;
    runtime.block_on(host.recv())?;
    runtime.block_on(client.recv())?;
    let send = || Ok(client.send(HOST, FIRST_GAME_TYPE, payload)?);
    let receive = || {
        Ok(matches!(
            runtime.block_on(host.recv())?,
            Event::Packet { .. }
        ))
    };
    time("Neon, tokio", send, receive)
}

#[expect(unsafe_code)]
fn neon_through_c(relay: &CStr, payload: &[u8]) -> Result<()> {
    let next_event = |end, wait_ms| {
        let (mut event, mut data) = (MaybeUninit::uninit(), [0; 256]);
        let mut buffer = c::LfBuffer {
            data: data.as_mut_ptr(),
            capacity: data.len(),
            length: 0,
        };
        // SAFETY: the buffer is live, and the event is written if the call succeeds.
        unsafe {
            let status =
                c::lf_neon_poll_event(Some(end), wait_ms, Some(&mut event), Some(&mut buffer));
            (status == c::Lf::Ok).then(|| event.assume_init().kind)
        }
    };
    let connect = |is_host| {
        let mut end = MaybeUninit::uninit();
        // SAFETY: zeroed settings are the defaults, and the handle is never freed.
        unsafe {
            let (name, address) = (c"client".as_ptr(), relay.as_ptr());
            let config = c::LfNeonConfig {
                is_host,
                session: 2,
                name,
                ..zeroed()
            };
            let remote = c::LfRemote {
                address,
                ..zeroed()
            };
            let status = c::lf_neon_connect(Some(&config), Some(&remote), Some(&mut end));
            ensure!(status == c::Lf::Ok, "cannot connect");
            Ok(&*end.assume_init())
        }
    };
    let host = connect(true)?;
    next_event(host, 1000).context("the host is not connected")?;
    let client = connect(false)?;
    for end in [host, client] {
        next_event(end, 1000).context("the client is not connected")?;
    }
    let send = || {
        let (data, len) = (payload.as_ptr(), payload.len());
        // SAFETY: the pointer and length are those of a live slice.
        let status = unsafe { c::lf_neon_send(Some(client), HOST, FIRST_GAME_TYPE, data, len) };
        (status == c::Lf::Ok).then_some(()).context("cannot send")
    };
    time("Neon, C API", send, || {
        Ok(next_event(host, 0) == Some(c::LfEventKind::Message))
    })
}

fn rooms_on_mio(server: &Address, json: &str) -> Result<()> {
    let seat = |request| -> Result<RoomsClient> {
        let mut client = RoomsClient::connect(server, ClientConfig::new("bench"))?;
        client.request(|client| client.join(request))?;
        while client.room().is_none() {
            client.recv()?;
        }
        Ok(client)
    };
    let mut from = seat(JoinRoom::create("bench", "one"))?;
    let code = &from.room().context("no room")?.code;
    let mut to = seat(JoinRoom::with_code("bench", code, "two"))?;
    let send = || Ok(from.request(|client| client.send_json(json, Delivery::Reliable))?);
    time("Rooms, mio", send, || {
        Ok(matches!(to.poll()?, Some(RoomsEvent::GameData(_))))
    })
}

fn crossplay(name: &str, server: &Address, is_reliable: bool, payload: &[u8]) -> Result<()> {
    let [mut from, mut to] = languages::seat_two(server)?;
    let mut sent = 0;
    let send = || {
        while sent % BURST == 0 && from.poll()?.is_some() {}
        sent += 1;
        match is_reliable {
            true => from.send_reliable(To::Everyone, payload),
            false => from.send_unreliable(To::Everyone, payload),
        }?;
        if sent % BURST == 0 {
            from.flush();
        }
        Ok(())
    };
    time(name, send, || {
        Ok(matches!(to.poll()?, Some(crossplay::Event::Message { .. })))
    })
}
