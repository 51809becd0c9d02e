//! The race's loads in real time. Each row's bad link is the sender's own, so both paths cross it.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use lanternfish_mio::crossplay::{Direct, Reliability, SendOptions, To};
use lanternfish_mio::{Address, Player};

use crate::link::{Conditions, Link};
use crate::loads::{self, Load};
use crate::network::{Network, TO_PEER, TO_SERVER};
use crate::{age, pair, percentile, stamped};

const TRANSFER_LEN: usize = 2 << 20;
const PLAY: Duration = Duration::from_secs(24);
const DRAIN: Duration = Duration::from_secs(2);
/// The race's usual path. What a row has beyond it is added to both paths.
const USUAL_DELAY_MS: u64 = 30;

/// What one side received: each message's delay in milliseconds, and the transfer's in seconds.
type Received = (Vec<f64>, Option<f64>);

pub fn run(world: (&Network, &Address), filter: &str) -> Result<()> {
    println!("| Load | Figure | A link | The relay |\n|---|---|---:|---:|");
    let mut loads = loads::all();
    loads.retain(|it| it.name.contains(filter) && it.transfers < 2 && !it.beside_cubic);
    let (steady, transfers): (Vec<_>, Vec<_>) =
        (1..).zip(&loads).partition(|it| it.1.transfers == 0);
    for rows in [steady, transfers] {
        let runs = thread::scope(|scope| {
            let start = |&(row, load): &(u8, _)| {
                let paths = [(2 * row, Direct::Always), (2 * row + 1, Direct::Never)];
                // So that the rows' frames do not all fall in one millisecond.
                thread::sleep(Duration::from_millis(101));
                paths.map(|(pair, direct)| scope.spawn(move || run_pair(world, pair, direct, load)))
            };
            let threads = Vec::from_iter(rows.iter().map(start));
            Vec::from_iter(
                threads
                    .into_iter()
                    .map(|it| it.map(|it| it.join().unwrap())),
            )
        });
        for ((_, load), [link, relay]) in rows.iter().zip(runs) {
            let (link, relay) = (link?, relay?);
            println!(
                "| {} | late, ms | {:.0} | {:.0} |",
                load.name, link.0, relay.0
            );
            if load.transfers > 0 {
                println!("| | seconds | {:.2} | {:.2} |", link.1, relay.1);
            }
        }
    }
    Ok(())
}

/// The 99th percentile of the delay beyond the path's least, and the transfer's seconds. What never
/// came of the reliable messages is infinitely late.
fn run_pair(
    world: (&Network, &Address),
    pair: u8,
    direct: Direct,
    load: &Load,
) -> Result<(f64, f64)> {
    let delay_ms = load.conditions.delay_ms.saturating_sub(USUAL_DELAY_MS);
    let access = [load.conditions.uplink, None].map(|uplink| Conditions {
        delay_ms,
        uplink,
        ..load.conditions
    });
    let [host, guest] = pair::run(world, pair, direct, |side, player, _| {
        // The other side reaches its path meanwhile.
        pair::receive_until(player, Instant::now() + Duration::from_secs(1), |_, _| {
            Ok(())
        })?;
        if side == 0 {
            let links =
                [0, 1].map(|way| Link::new(access[way], u64::from(pair / 2) * 2 + way as u64));
            world.0.site(pair, |it| it.access = Some(links));
        }
        play(side, player, load)
    })?;
    world.0.site(pair, |it| it.access = None);
    let path = if direct == Direct::Never {
        2 * TO_SERVER
    } else {
        TO_PEER
    };
    let least = (path.as_millis() as u64 + delay_ms) as f64;
    let (mut delays, messages) = ([host.0, guest.0].concat(), load.messages);
    if messages.kind == Reliability::Reliable {
        let frames = (PLAY.as_millis() as usize).div_ceil(messages.interval_ms as usize);
        delays.resize(
            frames * messages.count * (1 + usize::from(load.both_ways)),
            f64::INFINITY,
        );
    }
    let late = percentile(&mut delays, 0.99) - least;
    Ok((late, guest.1.unwrap_or(f64::INFINITY)))
}

fn play(side: usize, player: &mut Player, load: &Load) -> Result<Received> {
    let (mut delays, mut transfer) = (Vec::new(), None);
    let mut take = |_: &mut Player, message: Vec<u8>| {
        match message.len() {
            TRANSFER_LEN => transfer = Some(age(&message) / 1000.0),
            _ if transfer.is_none() => delays.push(age(&message)),
            _ => {}
        }
        Ok(())
    };
    // Both learn the bad link's round trip first, as the race's players do.
    pair::receive_until(player, Instant::now() + DRAIN, &mut take)?;
    if side == 0 && load.transfers > 0 {
        let options = SendOptions::RELIABLE.on_channel(1);
        player.send(To::Everyone, options, &stamped(TRANSFER_LEN))?;
    }
    let (start, messages) = (Instant::now(), load.messages);
    let options = match messages.kind {
        Reliability::Reliable => SendOptions::RELIABLE,
        _ => SendOptions::UNRELIABLE,
    };
    let mut next = start;
    while next < start + PLAY {
        for _ in (0..messages.count).filter(|_| side == 0 || load.both_ways) {
            player.send(To::Everyone, options, &stamped(messages.len))?;
        }
        next += Duration::from_millis(messages.interval_ms);
        pair::receive_until(player, next, &mut take)?;
    }
    pair::receive_until(player, next + DRAIN, &mut take)?;
    Ok((delays, transfer))
}
