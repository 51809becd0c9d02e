//! Tests a game's own logic on a bad network, with no sockets and no waiting.
//!
//! The game: a client sends its points to the host, which adds them up. None may be lost or counted
//! twice. Run it with `cargo run -p lanternfish-core --features sim --example simulate`.

use std::error::Error;
use std::time::Duration;

use lanternfish_core::neon::{ClientConfig, Endpoint, Event, HOST, HostConfig};
use lanternfish_core::sim::{Conditions, Fault, Simulation};

const POINTS: u8 = 0x20;
const TICK: Duration = Duration::from_millis(50);

fn play(seed: u64) -> Result<u32, Box<dyn Error>> {
    let (mut hosting, mut joining) = (HostConfig::new(1), ClientConfig::new(1, "Ada"));
    (hosting.reliable_types, joining.reliable_types) = (vec![POINTS], vec![POINTS]);

    let mut sim = Simulation::new(seed);
    let host = sim.add_host(hosting)?;
    sim.run_for(TICK)?;
    let ada = sim.add_client(joining)?;
    sim.run_for(TICK)?;
    sim.set_conditions(Conditions {
        loss: 0.1,
        duplication: 0.1,
        jitter: TICK,
        ..Conditions::default()
    });

    let mut score = 0;
    for tick in 0..600 {
        let now = sim.now();
        match tick {
            0..100 => sim[ada].send(now, HOST, POINTS, &[3])?,
            100 => sim.inject(ada, Fault::Rebind),
            _ => {}
        }
        sim.run_for(TICK)?;
        while let Some(event) = sim[host].poll_event() {
            if let Event::Packet { payload, .. } = event {
                score += u32::from(payload[0]);
            }
        }
    }
    Ok(score)
}

fn main() -> Result<(), Box<dyn Error>> {
    for seed in 0..20 {
        assert_eq!(play(seed)?, 300, "with seed {seed}");
    }
    println!("The score was right on 20 bad networks.");
    Ok(())
}

#[test]
fn no_point_is_lost_or_doubled() {
    main().unwrap();
}
