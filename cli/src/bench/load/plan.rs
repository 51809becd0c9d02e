use lanternfish_runtime::reactor::Token;

/// Who sends what to whom, and when.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// How many rooms or sessions.
    pub rooms: usize,
    /// Players in each, with the host: at least 2.
    pub players: usize,
    /// Further members of each, who only receive.
    pub spectators: usize,
    /// Bytes in a payload: at least 16.
    pub size: usize,
    /// Who sends to whom.
    pub shape: Shape,
    /// When.
    pub pace: Pace,
}

/// Who sends to whom. A room's members take turns.
#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub enum Shape {
    /// Each player to the rest of its room
    Broadcast,
    /// Each client to the host, and the host to each client
    Star,
}

/// When messages are sent.
#[derive(Clone, Copy, Debug)]
pub enum Pace {
    /// Each player sends this many a second, and the host of a star that many to each client,
    /// evenly spaced and whether or not the server keeps up.
    Rate(f64),
    /// Each room keeps this many under way, so the load runs as fast as it is served.
    Window(u32),
}

/// One player's place.
#[derive(Clone, Copy, Debug)]
pub struct Seat {
    /// From 0.
    pub room: usize,
    /// The host's is 0, and spectators follow the players.
    pub position: usize,
    /// How many players the room has.
    pub players: usize,
    /// What to register the socket as.
    pub token: Token,
}

impl Plan {
    /// How many sockets it needs.
    pub fn members(&self) -> usize {
        self.rooms * (self.players + self.spectators)
    }

    /// Hosts have the lowest indices, so seating in order opens each room before it is joined.
    pub(crate) fn seat(&self, index: usize) -> Seat {
        Seat {
            room: index % self.rooms,
            position: index / self.rooms,
            players: self.players,
            token: Token(index),
        }
    }

    /// How many members receive each message.
    pub(crate) fn copies(&self) -> u64 {
        match self.shape {
            Shape::Broadcast => (self.players + self.spectators - 1) as u64,
            Shape::Star => 1,
        }
    }

    /// How many messages a room sends before its turns repeat.
    pub(crate) fn round(&self) -> usize {
        match self.shape {
            Shape::Broadcast => self.players,
            Shape::Star => 2 * (self.players - 1),
        }
    }

    /// The indices of the sender of a room's `turn`, and of its recipient if it has just one.
    pub(crate) fn route(&self, room: usize, turn: usize) -> (usize, Option<usize>) {
        let turn = turn % self.round();
        let client = (1 + turn / 2) * self.rooms + room;
        match self.shape {
            Shape::Broadcast => (turn * self.rooms + room, None),
            Shape::Star if turn.is_multiple_of(2) => (client, Some(room)),
            Shape::Star => (room, Some(client)),
        }
    }
}
