//! Properties, a room's options, and lists of public rooms.

use std::fmt::Display;
use std::time::Duration;

use super::Client;
use super::requests::Requested;
use crate::rooms::wire::{self, ListRooms, ListedRoom, Properties, PropertyWrite};
use crate::rooms::wire::{Request, RoomOptions};
use crate::rooms::{self, ClientError};

impl Client {
    /// Writes this player's properties, from a JSON object as text or as `json!`. A `null` removes
    /// its key.
    pub fn set_player_properties(&mut self, changes: impl Display) -> Requested {
        self.set_player_properties_if(changes, "{}")
    }

    /// As [`Client::set_player_properties`], but only if the keys of `expected` have those values.
    pub fn set_player_properties_if(
        &mut self,
        changes: impl Display,
        expected: impl Display,
    ) -> Requested {
        self.submit(Request::SetPlayerProperties(write(changes, expected)?))
    }

    /// As the host, writes the room's properties, as [`Client::set_player_properties`] does its own.
    pub fn set_properties(&mut self, changes: impl Display) -> Requested {
        self.set_properties_if(changes, "{}")
    }

    /// As [`Client::set_properties`], but only if the keys of `expected` have those values.
    pub fn set_properties_if(
        &mut self,
        changes: impl Display,
        expected: impl Display,
    ) -> Requested {
        self.submit(Request::SetProperties(write(changes, expected)?))
    }

    /// As the host, refuses newcomers or lets them in again.
    pub fn set_locked(&mut self, locked: bool) -> Requested {
        self.set_option(|options| options.locked = Some(locked))
    }

    /// As the host, says whether the room is listed and matched.
    pub fn set_public(&mut self, public: bool) -> Requested {
        self.set_option(|options| options.public = Some(public))
    }

    /// As the host, says whether the room is still matched after the start.
    pub fn set_late_joins(&mut self, late_joins: bool) -> Requested {
        self.set_option(|options| options.late_joins = Some(late_joins))
    }

    /// As the host, names all the properties that lists show and filters see.
    pub fn set_listed(&mut self, keys: &[&str]) -> Requested {
        let keys = keys.iter().map(|&key| key.into()).collect();
        self.set_option(|options| options.listed = Some(keys))
    }

    fn set_option(&mut self, set: impl FnOnce(&mut RoomOptions)) -> Requested {
        let mut options = RoomOptions::default();
        set(&mut options);
        self.submit(Request::SetOptions(options))
    }
}

fn write(changes: impl Display, expected: impl Display) -> Result<PropertyWrite, ClientError> {
    Ok(PropertyWrite {
        changes: parse_object(changes)?,
        expected: parse_object(expected)?,
    })
}

pub(super) fn parse_object(json: impl Display) -> Result<Properties, ClientError> {
    let text = json.to_string();
    wire::validate_json(&text, wire::MAX_REQUEST_DEPTH)?;
    serde_json::from_str(&text).map_err(|error| ClientError::NotAnObject(error.to_string()))
}

/// Which public rooms to list.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RoomQuery {
    /// The app, its connect token and timeouts.
    pub rooms: rooms::ClientConfig,
    /// Or the first mistake in building it.
    request: Result<ListRooms, ClientError>,
}

impl RoomQuery {
    /// The first 50 of a game's rooms that can be joined now.
    pub fn new(game_name: &str) -> Self {
        let rooms = rooms::ClientConfig {
            crossplay: true,
            resume_timeout: Duration::from_secs(10),
            ..Default::default()
        };
        let request = Ok(ListRooms {
            game_name: game_name.into(),
            ..Default::default()
        });
        Self { rooms, request }
    }

    /// The game's version. Only its rooms are listed.
    #[must_use]
    pub fn version(self, version: &str) -> Self {
        self.with(|request| request.version = Some(version.into()))
    }

    /// What the rooms' listed properties must be: see [`Filter`](wire::Filter).
    #[must_use]
    pub fn filter(self, json: impl Display) -> Self {
        match parse_object(json) {
            Ok(filter) => self.with(|request| request.filter = filter),
            Err(error) => Self {
                request: Err(error),
                ..self
            },
        }
    }

    /// Also lists the rooms that are full, locked or closed by their start.
    #[must_use]
    pub fn all(self) -> Self {
        self.with(|request| request.all = true)
    }

    /// The most rooms on a page, from 1 to 100.
    #[must_use]
    pub fn limit(self, limit: u32) -> Self {
        self.with(|request| request.limit = Some(limit))
    }

    /// Asks for the page that follows the one with this [`RoomPage::next`].
    #[must_use]
    pub fn after(self, cursor: &str) -> Self {
        self.with(|request| request.cursor = Some(cursor.into()))
    }

    /// The message for [`rooms::Client::list_rooms`].
    pub fn request(&self) -> Result<ListRooms, ClientError> {
        self.request.clone()
    }

    fn with(mut self, change: impl FnOnce(&mut ListRooms)) -> Self {
        if let Ok(request) = &mut self.request {
            change(request);
        }
        self
    }
}

/// One page of a list of rooms.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RoomPage {
    /// The rooms.
    pub rooms: Vec<ListedRoom>,
    /// For [`RoomQuery::after`], if there is another page.
    pub next: Option<String>,
}

impl RoomPage {
    /// From the fields of a `RoomList` message.
    pub fn new(rooms: Vec<ListedRoom>, next: Option<String>) -> Self {
        Self { rooms, next }
    }
}
