//! What a member says of lobbies when it asks for a seat or a list: the checks that need no room.

use super::Connections;
use super::entry::check_game_name;
use super::rate_limits::Account;
use crate::config::ProtocolConfig;
use crate::rooms::wire::{JoinRoom, ListRooms};
use crate::server::directory::public::Pool;
use crate::server::messages::{Body, Checked, ConnKey, Joiner, ensure};
use crate::server::{Context, filter};

const MAX_SECRET_BYTES: usize = 256;
const MAX_VERSION_BYTES: usize = 64;
const MAX_CODE_LEN: usize = 64;

impl Connections {
    pub(super) fn check_list(
        &mut self,
        cx: &Context<'_, '_>,
        conn_key: ConnKey,
        request: ListRooms,
    ) -> Checked<Body<'static>> {
        let conn = self.open.get(conn_key.0);
        let account = conn.map(|conn| Account::Lists(conn.remote.into()));
        ensure!(
            account.is_some_and(|account| self.limiter.take_one(
                cx.now,
                account,
                self.rates.network_lists
            )),
            RateLimitExceeded,
            "too many lists of rooms (max_lists_per_ip); try again shortly"
        );
        check_game_name(&cx.config.protocol, &request.game_name)?;
        check_version(request.version.as_deref())?;
        filter::check(&request.filter)?;
        self.cost.work += filter::cost(&request.filter);
        let app = conn.and_then(|conn| conn.app.as_deref());
        let pool = Pool::new(app, &request.game_name, request.version.as_deref());
        Ok(Body::List(Box::new((pool, request))))
    }
}

pub(super) fn check_options(protocol: &ProtocolConfig, join: &JoinRoom) -> Checked {
    let Some(options) = &join.member_options else {
        return Ok(());
    };
    let is_secret = |text: &str| (1..=MAX_SECRET_BYTES).contains(&text.len());
    ensure!(
        options.identity.as_deref().is_none_or(is_secret),
        InvalidInput,
        "an identity is 1 to {MAX_SECRET_BYTES} bytes"
    );
    check_version(options.version.as_deref())?;
    if let Some(party) = &options.party {
        let seats = join.max_players.unwrap_or(protocol.max_players_limit);
        ensure!(
            is_secret(&party.id),
            InvalidInput,
            "a party's id is 1 to {MAX_SECRET_BYTES} bytes"
        );
        ensure!(
            (1..=seats).contains(&party.size),
            InvalidInput,
            "a party's size is from 1 to {seats}"
        );
    }
    if let Some(wanted) = &options.quick_match {
        ensure!(
            join.room_code.is_none() && join.password.is_none(),
            InvalidInput,
            "a quick match takes no code and no password"
        );
        filter::check(wanted)?;
    }
    Ok(())
}

/// Turns a join's identity and party into what a room keeps of them.
pub(super) fn hash_secrets(joiner: &mut Joiner, join: &mut JoinRoom) {
    let Some(options) = &mut join.member_options else {
        return;
    };
    if let Some(secret) = options.identity.take() {
        joiner.identity.derive_user(&secret);
    }
    joiner.party = options.party.take().map(|party| {
        let pool = Pool::new(
            joiner.app.as_deref(),
            &join.game_name,
            options.version.as_deref(),
        );
        (pool.party(&party.id), party.size)
    });
}

pub(crate) fn check_version(version: Option<&str>) -> Checked {
    ensure!(
        version.is_none_or(|version| version.len() <= MAX_VERSION_BYTES),
        InvalidInput,
        "a version is at most {MAX_VERSION_BYTES} bytes"
    );
    Ok(())
}

/// A code as people type it, without what does not count.
pub(crate) fn canonical_code(code: &str) -> String {
    let counts = |c: &char| *c != '-' && !c.is_whitespace();
    code.chars()
        .filter(counts)
        .map(|c| c.to_ascii_uppercase())
        .collect()
}

pub(crate) fn normalise_chosen_code(code: &mut String) -> Checked {
    *code = canonical_code(code);
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    ensure!(
        (1..=MAX_CODE_LEN).contains(&code.len()) && code.bytes().all(is_allowed),
        InvalidRoomCode,
        "a room code is 1 to {MAX_CODE_LEN} ASCII letters, digits and underscores"
    );
    Ok(())
}
