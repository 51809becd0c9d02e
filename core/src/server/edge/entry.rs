//! Requests to enter, leave or moderate a room: the checks that need no room.

use std::num::NonZeroU32;

use unicode_normalization::char::is_combining_mark;

use super::rate_limits::{Account, has_one};
use super::{Connection, Connections, lobby, member};
use crate::config::ProtocolConfig;
use crate::rooms::ServerCloseReason;
use crate::rooms::wire::{
    ErrorCode, JoinAsSpectator, JoinRoom, Moderation, NameRules, Operation, Reconnect, Uuid,
};
use crate::server::identity::Identity;
use crate::server::messages::{
    Body, Checked, Command, ConnKey, Departure, Entry, Joined, Joiner, Refusal, ReplyKind, Request,
    check_password, ensure,
};
use crate::server::{Context, filter, sha256};

impl Connection {
    fn joiner(&self) -> Joiner {
        let user = self.grant.as_ref().and_then(|grant| grant.user.clone());
        Joiner {
            identity: Identity {
                from_token: user.is_some(),
                user,
                address: self.remote.into(),
            },
            party: None,
            player: self.player,
            epoch: self.epoch,
            app: self.app.as_deref().map(Box::from),
            profile: self.profile,
        }
    }
}

impl Connections {
    /// Takes an operation, wrapped with `id` or plain.
    pub(crate) fn operate(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        id: Option<Uuid>,
        operation: Operation,
    ) -> Option<Request<'static>> {
        if !self.may_visit(cx, conn_key, &operation) {
            return None;
        }
        self.note_join(conn_key, &operation);
        let is_newcomer = matches!(
            operation,
            Operation::JoinRoom(_) | Operation::JoinAsSpectator(_)
        );
        if is_newcomer && self.close_if_only_returning(cx, conn_key) {
            return None;
        }
        let conn = self.open.get(conn_key.0)?;
        let seat = conn.seat;
        let mut joiner = conn.joiner();
        let enter = |mut entry| {
            if let Entry::Join(join, _) = &mut entry {
                lobby::hash_secrets(&mut joiner, join);
            }
            Body::Enter(Box::new((joiner, entry)))
        };
        let failure = id.map_or(ReplyKind::Error, |_| ReplyKind::Operation);
        let leave = Command::Depart(Departure::Leave);
        let (body, kind) = match operation {
            Operation::JoinRoom(join) => (
                self.check_join(cx, conn_key, seat, join).map(enter),
                ReplyKind::Join,
            ),
            Operation::JoinAsSpectator(join) => (
                self.check_spectate(cx, conn_key, seat, join).map(enter),
                ReplyKind::Spectate,
            ),
            Operation::Reconnect(back) => (
                self.check_reconnect(cx, conn_key, seat, back).map(enter),
                ReplyKind::Reconnect,
            ),
            Operation::LeaveRoom => match conn.act(leave) {
                Err(_) if id.is_none() => return None,
                body => (body, failure),
            },
            Operation::LeaveSpectator => {
                let body = seat
                    .filter(|seat| seat.spectating)
                    .map(|seat| Body::Command(seat.room, leave));
                let refusal = || {
                    Refusal::new(
                        ErrorCode::NotASpectator,
                        "this connection is not spectating",
                    )
                };
                (body.ok_or_else(refusal), failure)
            }
            Operation::Moderation(moderation) => {
                let has_password =
                    matches!(moderation, Moderation::SetRoomAccess { password: Some(_) });
                let body = conn.act(Command::Moderate(moderation));
                self.charge_password(has_password);
                (body, failure)
            }
        };
        let body = body.map_err(|refusal| self.reply(cx, conn_key, id, refusal.into_reply(kind)));
        Some(Request {
            from: conn_key,
            operation: id,
            body: body.ok()?,
        })
    }

    /// Closes a connection that may ask only for its own seat, so that its client dials again with
    /// a connect token. Returns whether it was one.
    pub(super) fn close_if_only_returning(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
    ) -> bool {
        let only_returns = (self.open.get(conn_key.0)).is_some_and(|it| it.may_only_return);
        if only_returns {
            let text = "this socket can only return to a seat; dial again with a new connect token";
            let refusal = Refusal::new(ErrorCode::ServiceUnavailable, text);
            self.close_with_error(cx, conn_key, refusal, ServerCloseReason::RoomUnreachable);
        }
        only_returns
    }

    /// Defers a request to enter while the sender's network is in debt for its visits to that room.
    fn may_visit(
        &mut self,
        cx: &Context<'_, '_>,
        conn_key: ConnKey,
        operation: &Operation,
    ) -> bool {
        let by_code = |game: &str, code: &str| format!("{game}/{}", lobby::canonical_code(code));
        let name = match operation {
            Operation::JoinRoom(join) => by_code(
                &join.game_name,
                join.room_code.as_deref().unwrap_or_default(),
            ),
            Operation::JoinAsSpectator(join) => by_code(&join.game_name, &join.room_code),
            Operation::Reconnect(back) => back.room_id.to_string(),
            _ => return true,
        };
        let Some(conn) = self.open.get_mut(conn_key.0).filter(|it| it.seat.is_none()) else {
            return true;
        };
        let [a, b, c, d, ..] = sha256(name.as_bytes());
        conn.room_name = Some(NonZeroU32::MIN | u32::from_le_bytes([a, b, c, d]));
        let bucket = conn.visits_account().map(|it| self.limiter.bucket(it));
        let ready_at = bucket.unwrap_or_default().ready_at(self.rates.cost.work);
        if ready_at > cx.now {
            self.defer(conn_key, ready_at);
        }
        ready_at <= cx.now
    }

    /// The same as a `Reconnect`, but from the process that had the seat.
    pub(super) fn resume(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        back: Reconnect,
    ) -> Option<Request<'static>> {
        let mut request = self.operate(cx, conn_key, None, Operation::Reconnect(back))?;
        if let Body::Enter(entry) = &mut request.body
            && let Entry::Reconnect { same_process, .. } = &mut entry.1
        {
            *same_process = true;
        }
        Some(request)
    }

    fn is_member(&self, conn_key: ConnKey) -> bool {
        self.open
            .get(conn_key.0)
            .is_some_and(|conn| conn.profile.has_crossplay())
    }

    fn check_join(
        &mut self,
        cx: &Context<'_, '_>,
        conn_key: ConnKey,
        seat: Option<Joined>,
        mut join: JoinRoom,
    ) -> Checked<Entry> {
        let creation = self.check_creation(cx, conn_key);
        let (has_code, is_member) = (join.room_code.is_some(), self.is_member(conn_key));
        join.member_options.take_if(|_| !is_member);
        // Only the directory knows whether a code, a match or a repeated join creates a room.
        let creation = if has_code || join.member_options.is_some() {
            creation
        } else {
            Ok(creation?)
        };
        self.charge_attempt(cx, conn_key)?;
        let protocol = &cx.config.protocol;
        check_game_name(protocol, &join.game_name)?;
        check_player_name(protocol, &mut join.player_name, is_member)?;
        let limit = protocol.max_players_limit;
        let fits = join
            .max_players
            .is_none_or(|seats| (1..=limit).contains(&seats));
        ensure!(
            fits,
            InvalidMaxPlayers,
            "max_players must be from 1 to {limit}"
        );
        ensure!(
            has_code || join.join_only != Some(true),
            InvalidInput,
            "join_only needs a room_code"
        );
        check_password(join.password.as_deref())?;
        self.charge_password(join.password.is_some());
        ensure!(
            seat.is_none(),
            AlreadyInRoom,
            "leave the present room first"
        );
        lobby::check_options(protocol, &join)?;
        if let Some(wanted) = join
            .member_options
            .as_ref()
            .and_then(|it| it.quick_match.as_ref())
        {
            self.cost.work += filter::cost(wanted);
        }
        self.check_code(protocol, conn_key, &join.game_name, join.room_code.as_mut())?;
        Ok(Entry::Join(join, creation))
    }

    /// Puts a code in its one form, and checks that the connect token allows that room.
    fn check_code(
        &self,
        protocol: &ProtocolConfig,
        conn_key: ConnKey,
        game: &str,
        mut code: Option<&mut String>,
    ) -> Checked {
        match &mut code {
            Some(code) if self.is_member(conn_key) => lobby::normalise_chosen_code(code)?,
            Some(code) => normalise_code(protocol, code)?,
            None => {}
        }
        let grant = self
            .open
            .get(conn_key.0)
            .and_then(|conn| conn.grant.as_ref());
        grant.map_or(Ok(()), |grant| {
            grant.check_room(game, code.map(|it| it.as_str()))
        })
    }

    fn check_spectate(
        &mut self,
        cx: &Context<'_, '_>,
        conn_key: ConnKey,
        seat: Option<Joined>,
        mut join: JoinAsSpectator,
    ) -> Checked<Entry> {
        self.check_not_draining()?;
        self.charge_attempt(cx, conn_key)?;
        ensure!(
            seat.is_none_or(|seat| seat.spectating),
            SpectatorNotAllowed,
            "a player cannot also spectate"
        );
        ensure!(
            seat.is_none(),
            SpectatorJoinFailed,
            "this connection is spectating already"
        );
        let protocol = &cx.config.protocol;
        check_player_name(protocol, &mut join.spectator_name, self.is_member(conn_key))?;
        check_game_name(protocol, &join.game_name)?;
        self.check_code(
            protocol,
            conn_key,
            &join.game_name,
            Some(&mut join.room_code),
        )?;
        check_password(join.password.as_deref())?;
        self.charge_password(join.password.is_some());
        Ok(Entry::Spectate(join))
    }

    fn check_reconnect(
        &mut self,
        cx: &Context<'_, '_>,
        conn_key: ConnKey,
        seat: Option<Joined>,
        request: Reconnect,
    ) -> Checked<Entry> {
        if self.is_ending_rooms() && !self.is_member(conn_key) {
            self.check_not_draining()?;
        }
        ensure!(
            cx.config.server.enable_reconnection,
            ReconnectionFailed,
            "this server has reconnection turned off"
        );
        ensure!(
            seat.is_none(),
            ReconnectionFailed,
            "this connection is in a room already"
        );
        self.charge_attempt(cx, conn_key)?;
        Ok(Entry::Reconnect {
            request,
            same_process: false,
        })
    }

    pub fn check_not_draining(&self) -> Checked {
        ensure!(
            self.stopping.is_none(),
            ServerDraining,
            "the server is about to stop"
        );
        Ok(())
    }

    fn check_creation(&self, cx: &Context<'_, '_>, conn_key: ConnKey) -> Checked {
        self.check_not_draining()?;
        let within = self.open.get(conn_key.0).is_some_and(|conn| {
            let account = Account::Creations(conn.remote.into());
            has_one(conn.buckets.creations, cx.now, self.rates.creations)
                && self
                    .limiter
                    .has_one(cx.now, account, self.rates.network_creations)
        });
        ensure!(
            within,
            RateLimitExceeded,
            "too many rooms created; try again shortly"
        );
        Ok(())
    }

    pub(crate) fn charge_creation(&mut self, cx: &Context<'_, '_>, conn_key: ConnKey) {
        if let Some(conn) = self.open.get_mut(conn_key.0) {
            conn.buckets.creations.take(cx.now, self.rates.creations, 1);
            let account = Account::Creations(conn.remote.into());
            self.limiter
                .take_one(cx.now, account, self.rates.network_creations);
        }
    }

    fn charge_attempt(&mut self, cx: &Context<'_, '_>, conn_key: ConnKey) -> Checked {
        let within = self.open.get_mut(conn_key.0).is_some_and(|conn| {
            let account = Account::Joins(conn.remote.into());
            conn.buckets.joins.take(cx.now, self.rates.joins, 1)
                && self
                    .limiter
                    .take_one(cx.now, account, self.rates.network_joins)
        });
        ensure!(
            within,
            RateLimitExceeded,
            "too many attempts to join; try again shortly"
        );
        Ok(())
    }
}

fn normalise_code(protocol: &ProtocolConfig, code: &mut str) -> Checked {
    let len = protocol.room_code_length;
    let is_code = code.len() == len && code.bytes().all(|byte| byte.is_ascii_alphanumeric());
    ensure!(
        is_code,
        InvalidRoomCode,
        "a room code is exactly {len} ASCII letters and digits"
    );
    code.make_ascii_uppercase();
    Ok(())
}

pub(crate) fn check_game_name(protocol: &ProtocolConfig, name: &str) -> Checked {
    let rules = NameRules {
        allow_leading_trailing_whitespace: true,
        additional_allowed_characters: Some(".".into()),
        ..NameRules::default()
    };
    let flaw = name_flaw(name, protocol.max_game_name_length, &rules);
    flaw.map_or(Ok(()), |flaw| {
        Err(Refusal::new(
            ErrorCode::InvalidGameName,
            format!("a game name {flaw}"),
        ))
    })
}

/// A member's name is freer, unless the operator has set a rule.
fn check_player_name(protocol: &ProtocolConfig, name: &mut String, is_member: bool) -> Checked {
    let default = ProtocolConfig::default();
    if is_member
        && protocol.player_name_validation == default.player_name_validation
        && protocol.max_player_name_length == default.max_player_name_length
    {
        return member::normalise_name(name);
    }
    let flaw = name_flaw(
        name,
        protocol.max_player_name_length,
        &protocol.player_name_validation,
    );
    flaw.map_or(Ok(()), |flaw| {
        Err(Refusal::new(
            ErrorCode::InvalidPlayerName,
            format!("a name {flaw}"),
        ))
    })
}

fn name_flaw(name: &str, max_len: usize, rules: &NameRules) -> Option<String> {
    if name.trim().is_empty() || name.len() > max_len {
        return Some(format!("must be 1 to {max_len} bytes, and not blank"));
    }
    if !rules.allow_leading_trailing_whitespace && name.trim() != name {
        return Some("cannot start or end with a space".into());
    }
    let extra = rules
        .additional_allowed_characters
        .as_deref()
        .unwrap_or_default();
    let is_allowed = |&(at, c): &(usize, char)| {
        // An accent may be typed as a mark of its own, and many scripts cannot do without marks.
        let is_letter = c.is_alphanumeric() || at > 0 && is_combining_mark(c);
        is_letter && (c.is_ascii() || rules.allow_unicode_alphanumeric)
            || c == ' ' && rules.allow_spaces
            || rules.allowed_symbols.contains(&c)
            || extra.contains(c)
    };
    let (_, refused) = name.char_indices().find(|entry| !is_allowed(entry))?;
    let shown = if refused.is_control() { ' ' } else { refused };
    Some(format!(
        "cannot contain \"{shown}\" (U+{:04X})",
        u32::from(refused)
    ))
}
