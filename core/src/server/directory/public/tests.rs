//! The index agrees with a scan of every room. Chunks are tiny here, so they split and merge often.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::server::filter;

fn pool() -> Pool {
    Pool {
        app: None,
        game: "g".into(),
        version: "".into(),
    }
}

fn scalar() -> impl Strategy<Value = Value> {
    let large = 1_u64 << 60;
    let values = json!([
        "a",
        "b",
        "1",
        true,
        false,
        -2.5,
        -1,
        -0.0,
        0,
        1,
        1.0,
        2,
        1e300,
        large,
        large + 1
    ]);
    select(values.as_array().unwrap().clone())
}

fn object(value: impl Strategy<Value = Value>) -> impl Strategy<Value = Filter> {
    let key = select(&["x", "y"][..]).prop_map(String::from);
    prop::collection::vec((key, value), 0..4).prop_map(Filter::from_iter)
}

fn any_filter() -> impl Strategy<Value = Filter> {
    object(prop_oneof![
        scalar(),
        prop::collection::vec(scalar(), 1..8).prop_map(Value::from),
        (-3..3, 0..4).prop_map(|(min, width)| json!({"min": min, "max": min + width})),
        (-3..3).prop_map(|min| json!({ "min": min })),
        (-3..3).prop_map(|max| json!({ "max": max })),
    ])
}

fn any_room() -> impl Strategy<Value = (ListedRoom, bool)> {
    let flags = prop::array::uniform4(prop::bool::weighted(0.15));
    let properties = object(prop_oneof![9 => scalar(), 1 => Just(json!([1]))]);
    (0..6_u8, 4..6_u8, properties, flags).prop_map(|(players, max_players, properties, flags)| {
        let [started, locked, has_password, late_joins] = flags;
        let properties = Value::from(properties).to_string().parse().unwrap();
        let code = String::new();
        let room = ListedRoom {
            code,
            players,
            max_players,
            properties,
            started,
            locked,
            has_password,
        };
        (room, late_joins)
    })
}

fn free(listing: &Listing) -> u8 {
    let room = &listing.room;
    let is_open = !room.locked && (!room.started || listing.late_joins);
    room.max_players.saturating_sub(room.players) * u8::from(is_open)
}

fn all_pages(index: &PublicRooms, mut request: ListRooms) -> Vec<String> {
    let mut codes = Vec::new();
    loop {
        let Ok(ServerMessage::RoomList { rooms, next, .. }) = index.page(&pool(), &request) else {
            panic!("refused");
        };
        codes.extend(rooms.into_iter().map(|room| room.code));
        request.cursor = next;
        if request.cursor.is_none() {
            codes.sort();
            return codes;
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn lists_and_matches_are_those_of_a_scan(steps in prop::collection::vec(
        (100..250_u128, prop::option::weighted(0.75, any_room()), any_filter(), 1..4_u8, prop::option::of(4..6_u8), any::<bool>()),
        300,
    )) {
        let mut index = PublicRooms::new(&mut Random::new([1; 32]));
        let mut model = BTreeMap::new();
        for (number, room, filter, seats, max_players, all) in steps {
            let id = Uuid::from_u128(number);
            if let Some((mut room, late_joins)) = room {
                room.code = number.to_string();
                let listing = Listing { id, pool: pool(), room, late_joins, parties: vec![id] };
                model.insert(id, (listing.room.properties.to_properties(), listing.clone()));
                index.put(listing);
            } else {
                model.remove(&id);
                index.remove(id);
            }
            let fitting = model.values().filter(|(it, _)| filter::fits(&filter, |key| it.get(key).cloned()));
            let fitting: Vec<_> = fitting.map(|(_, listing)| listing).collect();

            let listed = fitting.iter().filter(|it| all || free(it) > 0);
            let listed: Vec<_> = listed.map(|it| it.room.code.clone()).collect();
            let request = ListRooms { filter: filter.clone(), all, limit: Some(20), ..ListRooms::default() };
            prop_assert_eq!(all_pages(&index, request), listed);

            let mut open = fitting;
            open.retain(|it| free(it) >= seats && !it.room.has_password);
            open.retain(|it| max_players.is_none_or(|size| size == it.room.max_players));
            let mut wanted = Match { pool: pool(), filter, max_players, seats, party: None, skip: Vec::new() };
            for _ in 0..3 {
                let best = index.best(&wanted);
                prop_assert_eq!(best.map(free), open.iter().map(|it| free(it)).min());
                prop_assert!(best.is_none_or(|best| open.contains(&best)));
                open.retain(|it| Some(*it) != best);
                wanted.skip.extend(best.map(|it| it.id));
            }
        }
        model.into_keys().for_each(|id| index.remove(id));
        prop_assert_eq!(index.entries(), 0);
    }
}
