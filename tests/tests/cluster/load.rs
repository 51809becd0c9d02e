//! One client floods its game while another node is stopped for a moment.

use std::thread;
use std::time::Duration;

use lanternfish_tests::official::{Player, all_hear_each_other, v3};
use lanternfish_tests::{Serving, wait_until};
use serde_json::{Value, json};
use tungstenite::Message;

use crate::cluster::{metric, on_both_drivers, signal};

const MESSAGES: usize = 70_000;

type Socket = tungstenite::WebSocket<tungstenite::stream::MaybeTlsStream<std::net::TcpStream>>;

fn join(node: &Serving, name: &str) -> Socket {
    let (mut socket, _) = tungstenite::connect(format!("ws://{}/v3/ws", node.http)).unwrap();
    let seat = json!({"game_name": "flood", "room_code": "FLOOD1", "player_name": name});
    socket
        .send(json!({"type": "JoinRoom", "data": seat}).to_string().into())
        .unwrap();
    while next_type(&mut socket) != "RoomJoined" {}
    socket
}

fn next_type(socket: &mut Socket) -> Value {
    match socket.read().unwrap() {
        Message::Text(text) => serde_json::from_str::<Value>(&text).unwrap()["type"].take(),
        Message::Close(frame) => panic!("closed: {frame:?}"),
        _ => Value::Null,
    }
}

#[test]
fn a_flood_of_small_messages_closes_nobody_and_arrives_whole() {
    on_both_drivers(|_nats, [owner, second, _]| {
        let (mut flooder, mut reader) = (join(&owner, "flooder"), join(&second, "reader"));
        let (mut a, mut b) = (
            Player::join(&owner, v3(), "A"),
            Player::join(&second, v3(), "B"),
        );
        signal(&second.child, "STOP");
        thread::scope(|scope| {
            scope.spawn(|| {
                let message = json!({"type": "GameData", "data": {"data": 1}}).to_string();
                (0..MESSAGES).for_each(|_| flooder.write(message.as_str().into()).unwrap());
                flooder.flush().unwrap();
            });
            wait_until("the channel is busy", || {
                metric(&owner, "cluster_queued_bytes") > 200_000
            });
            thread::sleep(Duration::from_millis(1500));
            let queued = metric(&owner, "cluster_queued_bytes");
            signal(&second.child, "CONT");
            assert!(queued < 1 << 20, "{queued}");
            scope.spawn(|| all_hear_each_other(&mut [&mut a, &mut b]));
            let types = std::iter::repeat_with(|| next_type(&mut reader));
            types
                .filter(|it| it == "GameData")
                .take(MESSAGES)
                .for_each(drop);
        });
        all_hear_each_other(&mut [&mut a, &mut b]);
    });
}
