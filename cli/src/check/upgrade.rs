//! Asks for a WebSocket, and reads the whole of a refusal, which clients do not.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use lanternfish_runtime::client::Remote;
use lanternfish_runtime::secure::Tls;

use super::{Fault, Verdict};

const LONGEST_ANSWER: usize = 16 * 1024;

/// Opens the rooms WebSocket as a page at `origin` would, or as a native game.
pub fn open(remote: &Remote, origin: Option<&str>, timeout: Duration) -> Verdict<()> {
    let origin = origin.map(|origin| format!("Origin: {origin}\r\n"));
    let request = format!(
        "GET {} HTTP/1.1\r\nHost: {}\r\n{}Upgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Key: bGFudGVybmZpc2ggdGVzdA==\r\nSec-WebSocket-Version: 13\r\n\r\n",
        remote.target(),
        remote.authority(),
        origin.unwrap_or_default(),
    );
    let answer = exchange(remote, &request, timeout).map_err(|error| {
        let Fault { symptom, cause } = diagnose(error);
        Fault::new(format_args!("{remote}: {symptom}"), cause)
    })?;
    let answer = String::from_utf8_lossy(&answer);
    let Some(status) = status_of(&answer) else {
        let cause = "the port speaks TLS, so use https://, or it belongs to something else";
        return Err(Fault::new(
            format_args!("{remote} does not answer in HTTP"),
            cause,
        ));
    };
    let cause = match status {
        101 => return Ok(()),
        400 if answer.contains("Upgrade: websocket") => {
            "a proxy strips the upgrade: it must use HTTP/1.1, and pass on Upgrade and Connection"
        }
        400 | 403 if answer.contains("HTTPS") || answer.contains("https://") => {
            "the port speaks TLS, so use https://"
        }
        403 if answer.contains("cors_origins") => "security.cors_origins lacks this origin",
        403 if answer.contains("trusted proxies") => {
            "the server takes plaintext only from security.trusted_proxies, which lacks this address"
        }
        503 if answer.contains("draining") => "the server is draining",
        502..=504 => "the proxy cannot reach the server",
        404 => "the path prefix is wrong, or the proxy does not take it off",
        300..=399 => "WebSockets follow no redirect: dial the final address, perhaps with https://",
        _ => "something other than Lanternfish answers here, such as a proxy or a login page",
    };
    Err(Fault::new(
        format_args!("{remote} answers HTTP {status}"),
        cause,
    ))
}

/// Explains a failure before any answer.
pub fn diagnose(error: io::Error) -> Fault {
    let cause = match error.kind() {
        ErrorKind::NotFound => "the name is misspelt, or is not in DNS yet",
        ErrorKind::InvalidInput => "give the server's http:// or https:// address",
        ErrorKind::ConnectionRefused => {
            "the server is not running, has another port, or its --http is loopback"
        }
        ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
            "the certificate has expired, is for another name, lacks its chain, or is self-signed \
             (then give --ca or --pin)"
        }
        ErrorKind::InvalidData | ErrorKind::UnexpectedEof => {
            "the port does not speak TLS, so use http://"
        }
        _ => "a firewall stops TCP to this port, or the host is down",
    };
    Fault::new(error, cause)
}

fn status_of(answer: &str) -> Option<u16> {
    answer.strip_prefix("HTTP/1.")?.get(2..5)?.parse().ok()
}

/// Returns as much of the answer as comes in time.
fn exchange(remote: &Remote, request: &str, timeout: Duration) -> io::Result<Vec<u8>> {
    let mut stream = connect(remote, timeout)?;
    let tls = remote
        .trust()
        .map(|trust| Tls::client(trust, remote.host()));
    let (mut tls, mut unsent, mut answer) = (tls.transpose()?, Vec::new(), Vec::new());
    match &mut tls {
        Some(tls) => tls.send(request.as_bytes(), &mut unsent)?,
        None => unsent.extend(request.as_bytes()),
    }
    let (deadline, mut buffer) = (Instant::now() + timeout, [0; 4096]);
    stream.set_read_timeout(Some(timeout))?;
    while !is_enough(&answer) && Instant::now() < deadline {
        stream.write_all(&unsent)?;
        unsent.clear();
        match (stream.read(&mut buffer), &mut tls) {
            (Ok(0) | Err(_), _) if !answer.is_empty() => break,
            (Ok(0), None) => break,
            (Ok(0), Some(_)) => return Err(ErrorKind::UnexpectedEof.into()),
            (Ok(len), Some(tls)) => tls.receive(&mut buffer[..len], &mut answer, &mut unsent)?,
            (Ok(len), None) => answer.extend(&buffer[..len]),
            (Err(error), _) if error.kind() == ErrorKind::WouldBlock => {
                return Err(ErrorKind::TimedOut.into());
            }
            (Err(error), _) => return Err(error),
        }
    }
    Ok(answer)
}

/// An upgrade has no body, and a short refusal comes in one piece.
fn is_enough(answer: &[u8]) -> bool {
    let text = String::from_utf8_lossy(answer);
    let body = text.split_once("\r\n\r\n").map(|(_, body)| body);
    let is_upgrade = status_of(&text) == Some(101);
    answer.len() > LONGEST_ANSWER || body.is_some_and(|body| is_upgrade || !body.is_empty())
}

/// The first address's error is the one to report, since IPv6 is often missing altogether.
fn connect(remote: &Remote, timeout: Duration) -> io::Result<TcpStream> {
    let mut first_error = None;
    for address in remote.candidates().iter().rev() {
        match TcpStream::connect_timeout(address, timeout) {
            Ok(stream) => return Ok(stream),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    Err(first_error.unwrap_or(ErrorKind::NotFound.into()))
}
