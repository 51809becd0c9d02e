//! Joins a connection that a worker has let go of to hyper.

use std::borrow::Cow;
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use http_body_util::Full;
use hyper::Request;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use lanternfish_runtime::http::Response;
use lanternfish_runtime::server::Detached;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::time::timeout;

/// For the request, its work and the response together.
const TIMEOUT: Duration = Duration::from_secs(30);
const BUFFER: usize = 16 << 10;

pub async fn serve<F: Future<Output = Response>>(
    connection: Detached,
    respond: impl Fn(Request<Incoming>) -> F,
) {
    let (ours, hypers) = tokio::io::duplex(BUFFER);
    let service = service_fn(|request| async {
        let response = respond(request).await;
        let body = |body: Cow<'_, [u8]>| Full::new(Bytes::from(body.into_owned()));
        Ok::<_, Infallible>(response.map(body))
    });
    // A proxy or a browser would use an open connection for paths that only the workers serve.
    let http = (http1::Builder::new().keep_alive(false).half_close(true))
        .serve_connection(TokioIo::new(hypers), service);
    let both = async { tokio::join!(http, carry(connection, ours)) };
    if let Ok((_, Err(error))) = timeout(TIMEOUT, both).await {
        tracing::debug!(%error, "an API connection failed");
    }
}

/// Moves bytes between the socket and hyper, through TLS if there is any, until hyper has finished.
async fn carry(connection: Detached, hyper: DuplexStream) -> io::Result<()> {
    let (mut tls, mut received, mut unsent) =
        (connection.tls, connection.received, connection.unsent);
    let mut socket = TcpStream::from_std(connection.stream)?;
    let (mut from_hyper, mut to_hyper) = tokio::io::split(hyper);
    let (mut input, mut output) = (vec![0; BUFFER], vec![0; BUFFER]);
    let mut has_input = true;
    loop {
        socket.write_all(&unsent).await?;
        unsent.clear();
        tokio::select! {
            written = to_hyper.write(&received), if !received.is_empty() => {
                // It fails once hyper has answered without reading all.
                received.drain(..written.unwrap_or(received.len()));
            }
            read = socket.read(&mut input), if has_input && received.is_empty() => {
                match (read?, &mut tls) {
                    (0, _) => {
                        has_input = false;
                        to_hyper.shutdown().await?;
                    }
                    (len, Some(tls)) => tls.receive(&mut input[..len], &mut received, &mut unsent)?,
                    (len, None) => received.extend_from_slice(&input[..len]),
                }
            }
            read = from_hyper.read(&mut output) => match (read?, &mut tls) {
                (0, _) => break,
                (len, Some(tls)) => tls.send(&output[..len], &mut unsent)?,
                (len, None) => unsent.extend_from_slice(&output[..len]),
            },
        }
    }
    tls.iter_mut().for_each(|tls| tls.close(&mut unsent));
    socket.write_all(&unsent).await?;
    socket.shutdown().await?;
    // Closing over unread input would reset the connection, and could destroy the response.
    let discarded = tokio::io::copy(&mut socket, &mut tokio::io::sink()).await;
    discarded.map(drop)
}
