//! The server as one part of a tokio application, which has a service of its own: a TCP port that says
//! how many are playing. Ctrl-C lets running games finish.
//!
//! `cargo run -p lanternfish-tokio --example inside_an_application`

use std::error::Error;

use lanternfish_tokio::{Handle, Settings};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut settings = Settings::default();
    settings.udp.set_port(0);
    settings.http.set_port(0);
    let server = lanternfish_tokio::spawn(settings)?;
    let mut events = server.events();

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("relaying on {}", server.udp_addr());
    println!("rooms on {}", server.http_addr());
    println!("counting on {}", listener.local_addr()?);
    tokio::spawn(report_players(listener, server.clone()));

    loop {
        tokio::select! {
            Some(event) = events.recv() => eprintln!("{event:?}"),
            Ok(()) = tokio::signal::ctrl_c() => server.drain(),
            outcome = server.stopped() => return Ok(outcome?),
        }
    }
}

async fn report_players(listener: TcpListener, server: Handle) {
    while let Ok((mut stream, _)) = listener.accept().await {
        let seated: usize = server.inspect(|core| core.sessions().map(|it| it.seats.len()).sum());
        let _ = stream
            .write_all(format!("{seated} playing\n").as_bytes())
            .await;
    }
}
