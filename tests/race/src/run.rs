//! One run of one library under one load.

use crate::libraries::{End, Kind, Library, Output};
use crate::link::{Conditions, Link, Loss};
use crate::loads::Load;

pub const FRAME_MS: u64 = 16;
/// Handshakes happen before this, on links without loss.
const START_MS: u64 = 125 * FRAME_MS;
/// How long the last messages have to arrive.
const DRAIN_MS: u64 = 3000;
const TRANSFER_LEN: usize = 2 << 20;

#[derive(Default)]
pub struct Outcome {
    /// For each message, its delay beyond the path's least. A reliable one that never came counts
    /// as late until the run's end.
    pub late_ms: Vec<u64>,
    pub arrived: f64,
    pub bytes: usize,
    pub datagrams: usize,
    /// How long each transfer took, shortest first.
    pub done_seconds: Vec<f64>,
}

struct Flow {
    ends: [Box<dyn End>; 2],
    transfer_at: Option<u64>,
    transferred: usize,
    done_at: Option<u64>,
}

pub fn run(library: Library, load: &Load, seed: u64) -> Outcome {
    let flow = |library: Library, transfer_at| Flow {
        ends: library.connect(),
        transfer_at,
        transferred: 0,
        done_at: None,
    };
    let start = |index: usize| (load.transfers > 0).then_some(START_MS + 1000 * index as u64);
    let mut flows = Vec::from_iter((0..load.transfers.max(1)).map(|it| flow(library, start(it))));
    flows.extend((load.beside_cubic).then(|| flow(Library::Quinn, None)));
    let mut links = [0, 1].map(|side| {
        let conditions = Conditions {
            loss: Loss::Random(0.0),
            uplink: load.conditions.uplink.filter(|_| side == 0),
            ..load.conditions
        };
        Link::new(conditions, seed * 2 + side)
    });

    let (mut outcome, mut sent_at) = (Outcome::default(), Vec::<Option<u64>>::new());
    let (mut stop, mut now) = (START_MS + load.seconds * 1000, 0);
    while now < stop + DRAIN_MS {
        if now == START_MS {
            (links.iter_mut()).for_each(|link| link.begin(load.conditions.loss));
        }
        if now == START_MS / 2 && load.beside_cubic {
            flows[load.transfers].ends[0].send(now, Kind::Transfer, &vec![0; 16 * TRANSFER_LEN]);
        }
        for (side, link) in links.iter_mut().enumerate() {
            for (flow, datagram) in link.advance(now) {
                flows[flow].ends[1 - side].receive(now, &datagram);
            }
        }
        if (START_MS..stop).contains(&now)
            && (now - START_MS).is_multiple_of(load.messages.interval_ms)
        {
            for end in &mut flows[0].ends[..1 + usize::from(load.both_ways)] {
                for _ in 0..load.messages.count {
                    let mut message = vec![0; load.messages.len];
                    message[..4].copy_from_slice(&(sent_at.len() as u32).to_le_bytes());
                    sent_at.push(Some(now));
                    end.send(now, load.messages.kind, &message);
                }
            }
        }
        for (index, flow) in flows.iter_mut().enumerate() {
            if flow.transfer_at == Some(now) {
                flow.ends[0].send(now, Kind::Transfer, &vec![0; TRANSFER_LEN]);
            }
            for (end, link) in flow.ends.iter_mut().zip(&mut links) {
                let mut output = Output::default();
                end.pump(now, &mut output);
                (output.datagrams.into_iter()).for_each(|it| link.send(now, index, it));
                for message in output.messages {
                    let number = u32::from_le_bytes(*message.first_chunk().unwrap());
                    let at = sent_at[number as usize].take().expect("delivered once");
                    outcome.late_ms.push(now - at - load.conditions.delay_ms);
                }
                flow.transferred += output.transferred;
            }
            if flow.transferred >= TRANSFER_LEN {
                flow.done_at.get_or_insert(now);
            }
        }
        if load.transfers > 0 && (flows[..load.transfers].iter()).all(|it| it.done_at.is_some()) {
            stop = stop.min(now);
        }
        if now == stop {
            outcome.bytes = links.iter().map(|link| link.bytes).sum();
            outcome.datagrams = links.iter().map(|link| link.datagrams).sum();
        }
        now += 1;
    }

    outcome.arrived = outcome.late_ms.len() as f64 / sent_at.len() as f64;
    if load.messages.kind == Kind::Reliable {
        (outcome.late_ms).extend(sent_at.iter().flatten().map(|at| now - at));
    }
    for flow in &flows[..load.transfers] {
        let span = flow.done_at.filter(|&at| at <= stop).zip(flow.transfer_at);
        let seconds = span.map_or(f64::INFINITY, |(end, start)| (end - start) as f64 / 1000.0);
        outcome.done_seconds.push(seconds);
    }
    outcome.done_seconds.sort_by(f64::total_cmp);
    outcome
}
