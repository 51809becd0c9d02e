use lanternfish_core::{Config, ConnId, Frame, Route, Upgrade};

use crate::{BATCH, Figures, ROOM, Rig, address};

const AUTHENTICATE: &str = r#"{"type":"Authenticate","data":{"app_id":"bench"}}"#;
const GAME_DATA: &str = concat!(
    r#"{"type":"GameData","data":{"data":["0000feed0123",{"id":17,"x":12.5,"y":-3.25},"#,
    r#"{"id":17,"x":12.5,"y":-3.25},"xxxxxxxxxxxxxxxxxxxxxxx"]}}"#
);

pub fn run(peers: usize) -> Figures {
    let mut config = Config::default();
    (config.server.max_rooms, config.security.max_connections) = (peers, 2 * peers);
    let (mut rig, peers) = (Rig::new(config), peers.next_multiple_of(ROOM));
    let [join, bytes, longest_join] = rig.seat(peers, seat);
    vec![
        (
            "Rooms JSON broadcast to 7, ns",
            relay(&mut rig, peers, BATCH),
        ),
        (
            "Rooms JSON broadcast, one at a time, ns",
            relay(&mut rig, peers, 1),
        ),
        ("Rooms join, ns", join),
        ("Rooms seated connection, bytes", bytes),
        ("Rooms longest call while joining, µs", longest_join),
        ("Rooms longest call while all time out, µs", rig.time_out()),
    ]
}

fn seat(rig: &mut Rig, index: usize) {
    let (conn, code) = (ConnId(index as u64), index / ROOM);
    let upgrade = Upgrade {
        route: Route::RoomsV3,
        remote: address(index).into(),
        host: "localhost",
        encrypted: false,
    };
    rig.timed(|server, now| server.handle_open(now, conn, upgrade, &mut |_| ()));
    let join = format!(
        r#"{{"type":"JoinRoom","data":{{"game_name":"bench","room_code":"{code:06}","player_name":"player-{index}"}}}}"#
    );
    for frame in [AUTHENTICATE, &join].map(Frame::Text) {
        rig.timed(|server, now| server.handle_frame(now, conn, frame, &mut |_| ()));
    }
}

fn relay(rig: &mut Rig, peers: usize, batch: usize) -> f64 {
    let (load, sender) = ((peers, batch, ROOM - 1), |index| ConnId(index as u64));
    rig.relay(load, sender, |server, now, senders, actions| {
        if batch > 1 {
            server.prefetch_frames(senders.iter().copied());
        }
        for &conn in senders {
            server.handle_frame(now, conn, Frame::Text(GAME_DATA), actions);
        }
    })
}
