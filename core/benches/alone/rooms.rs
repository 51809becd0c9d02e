use lanternfish_core::{Config, ConnId, Endpoint, Frame, Upgrade};

use crate::{Figures, ROOM, Rig, address};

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
    let broadcast = rig.relay(peers, ROOM - 1, |server, now, index, actions| {
        server.handle_frame(now, ConnId(index as u64), Frame::Text(GAME_DATA), actions);
    });
    vec![
        ("Rooms JSON broadcast to 7, ns", broadcast),
        ("Rooms join, ns", join),
        ("Rooms seated connection, bytes", bytes),
        ("Rooms longest call while joining, µs", longest_join),
        ("Rooms longest call while all time out, µs", rig.time_out()),
    ]
}

fn seat(rig: &mut Rig, index: usize) {
    let (conn, code) = (ConnId(index as u64), index / ROOM);
    let upgrade = Upgrade {
        endpoint: Endpoint::RoomsV3,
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
