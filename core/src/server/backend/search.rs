//! What an operator's search text may mean, and whether a game is that.

use std::net::{IpAddr, SocketAddr};

use crate::GameId;
use crate::limits::Network;
use crate::neon::SessionStatus;
use crate::rooms::wire::Uuid;
use crate::server::edge::canonical_code;
use crate::server::game::Room;

/// How many of a link's last parts may be the code.
const LINK_PARTS: usize = 8;

/// Every reading of the text. A game is found if it fits any.
pub(super) struct Search<'a> {
    text: &'a str,
    lower_case: String,
    /// Of `game/CODE`.
    game: Option<&'a str>,
    codes: Vec<String>,
    address: Option<Network>,
    session: Option<i32>,
    id: Option<Uuid>,
    /// The player whose user this would be, if it gave no identity.
    guest: Option<Uuid>,
}

impl<'a> Search<'a> {
    /// `None` for blank text, which narrows nothing.
    pub fn new(text: &'a str) -> Option<Self> {
        let text = Some(text.trim()).filter(|it| !it.is_empty())?;
        let is_link = text.contains("://") || text.contains(['#', '?']);
        let (game, codes) = match text.rsplit_once('/') {
            _ if is_link => (None, codes_in_link(text)),
            Some((game, code)) => (Some(game.trim()), vec![canonical_code(code)]),
            None => (None, vec![canonical_code(text)]),
        };
        let with_port = || text.parse().map(|it: SocketAddr| it.ip());
        let address = text.parse::<IpAddr>().or_else(|_| with_port());
        Some(Self {
            text,
            lower_case: text.to_lowercase(),
            game,
            codes,
            address: address.ok().map(Network::from),
            session: text.parse().ok(),
            id: text.parse().ok(),
            guest: text.strip_prefix("guest-").and_then(|id| id.parse().ok()),
        })
    }

    pub fn finds_room(&self, room: &Room) -> bool {
        let is_game = |game: &str| game.eq_ignore_ascii_case(&room.game);
        let has_player = room.players.iter().map(|it| &it.record).any(|player| {
            [self.id, self.guest].contains(&Some(player.id))
                || self.address == Some(player.identity.address)
                || player.identity.is_user(self.text)
                || self.is_in_name(&player.name)
        });
        has_player
            || self.codes.contains(&room.code) && self.game.is_none_or(is_game)
            || is_game(self.text)
            || self.id == Some(room.id)
            || self.session == Some(GameId::of(room.id).0)
            || room.reserved_users().iter().any(|user| user == self.text)
    }

    pub fn finds_session(&self, session: &SessionStatus) -> bool {
        let mut addresses = session.seats.iter().map(|it| it.peer.remote().ip());
        self.session == Some(session.id) || addresses.any(|it| self.address == Some(it.into()))
    }

    fn is_in_name(&self, name: &str) -> bool {
        if !name.is_ascii() {
            return name.to_lowercase().contains(&self.lower_case);
        }
        let wanted = self.lower_case.as_bytes();
        (name.as_bytes().windows(wanted.len())).any(|part| part.eq_ignore_ascii_case(wanted))
    }
}

/// Games put the code in a link's fragment, its query or its path.
fn codes_in_link(link: &str) -> Vec<String> {
    let parts = link.rsplit(['#', '?', '&', '=', '/']);
    parts.take(LINK_PARTS).map(canonical_code).collect()
}
