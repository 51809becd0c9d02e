//! Two players in a room, each a host of its own with a thread of its own.

use std::net::Ipv4Addr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lanternfish_mio::crossplay::{ClientConfig, Direct, Event, PeerPath};
use lanternfish_mio::{Address, Player};

use crate::network::Network;

pub fn address(pair: u8, side: usize) -> Ipv4Addr {
    Ipv4Addr::new(198, 18, pair, side as u8 + 1)
}

/// Runs `play` for each side, once both are on their path, with the time that the guest's took
/// from joining. Each leaves when both are done.
pub fn run<T: Send>(
    (network, server): (&Network, &Address),
    pair: u8,
    direct: Direct,
    play: impl Fn(usize, &mut Player, Duration) -> Result<T> + Sync,
) -> Result<[T; 2]> {
    network.site(pair, |_| ());
    let side = |side: usize| -> Result<(T, Player)> {
        network.enter(address(pair, side))?;
        thread::sleep(Duration::from_secs(side as u64));
        let config = ClientConfig::join_or_create("bench", &format!("PAIR{pair}"), "player");
        let mut player = Player::connect(server, config.direct(direct))?;
        let (deadline, mut joined_at) = (Instant::now() + Duration::from_secs(30), None);
        let is_ready = |player: &Player| {
            let is_on_path = |path| (path == PeerPath::Relay) == (direct == Direct::Never);
            player.path().is_some() && player.peers().any(|peer| is_on_path(peer.path))
        };
        while !is_ready(&player) {
            ensure!(Instant::now() < deadline, "pair {pair} found no path");
            if let Some(Event::Joined { .. }) = player.recv_timeout(Duration::from_secs(1))? {
                joined_at = Some(Instant::now());
            }
        }
        let took = joined_at.context("it never joined")?.elapsed();
        Ok((play(side, &mut player, took)?, player))
    };
    thread::scope(|scope| {
        let [host, guest] = [0, 1].map(|it| scope.spawn(move || side(it)));
        let [host, guest] = [host, guest].map(|it| it.join().unwrap());
        Ok([host?.0, guest?.0])
    })
}

/// Passes `take` the player and each message that comes before `end`.
pub fn receive_until(
    player: &mut Player,
    end: Instant,
    mut take: impl FnMut(&mut Player, Vec<u8>) -> Result<()>,
) -> Result<()> {
    while let Some(event) = player.recv_timeout(end - Instant::now())? {
        if let Event::Message { payload, .. } = event {
            take(player, payload)?;
        }
    }
    Ok(())
}
