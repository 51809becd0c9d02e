//! A tug of war with rollback. Start it twice: the two find each other by quick match, play three
//! seconds, and print the same result.
//!
//! `cargo run --manifest-path engines/Cargo.toml --example rollback -- [SERVER]`

use std::error::Error;
use std::time::Duration;

use ggrs::{Config, GgrsRequest, P2PSession, PredictRepeatLast, SessionState};
use lanternfish_ggrs::crossplay::{ClientConfig, Event};
use lanternfish_ggrs::{Player, Socket, Uuid};

const FRAMES: i32 = 180;

struct TugOfWar;

impl Config for TugOfWar {
    /// How hard a player pulls.
    type Input = u8;
    type InputPredictor = PredictRepeatLast;
    type State = Rope;
    type Address = Uuid;
}

#[derive(Clone, Default)]
struct Rope {
    frame: i32,
    position: i32,
}

fn main() -> Result<(), Box<dyn Error>> {
    let server = std::env::args().nth(1).unwrap_or("localhost".into());
    let config = ClientConfig::quick_match("tug-of-war", "Ada").max_players(2);
    let socket = Socket::new(Player::connect(&server.parse()?, config)?);
    let (mut session, mut rope) = (None, Rope::default());
    // In the last 30 frames, every input that counts is confirmed on both sides.
    'game: while rope.frame < FRAMES + 30 {
        while let Some(event) = socket.poll()? {
            match event {
                Event::PeerJoined(_) if socket.with_player(|player| player.is_host()) => {
                    socket.with_player(Player::start_game_now)?;
                }
                Event::Started => {
                    let builder = socket.session_builder::<TugOfWar>()?;
                    session = Some(builder.start_p2p_session(socket.clone())?);
                }
                Event::PeerLeft(_) if session.is_some() => break 'game,
                Event::Closed(reason) => return Err(reason.into()),
                _ => {}
            }
        }
        if let Some(session) = &mut session {
            advance(session, &mut rope)?;
            socket.with_player(Player::flush);
        }
        std::thread::sleep(Duration::from_secs(1) / 60);
    }
    println!("the rope ends at {}", rope.position);
    Ok(())
}

fn advance(session: &mut P2PSession<TugOfWar>, rope: &mut Rope) -> Result<(), Box<dyn Error>> {
    if session.current_state() != SessionState::Running {
        session.poll_remote_clients();
        return Ok(());
    }
    let me = session.local_player_handles()[0];
    session.add_local_input(me, (rope.frame / (7 + me as i32) % 4) as u8)?;
    for request in session.advance_frame()? {
        match request {
            GgrsRequest::SaveGameState { cell, frame } => {
                cell.save(frame, Some(rope.clone()), None);
            }
            GgrsRequest::LoadGameState { cell, .. } => *rope = cell.load().ok_or("not saved")?,
            GgrsRequest::AdvanceFrame { inputs } => {
                if rope.frame < FRAMES {
                    rope.position += i32::from(inputs[0].0) - i32::from(inputs[1].0);
                }
                rope.frame += 1;
            }
        }
    }
    Ok(())
}
