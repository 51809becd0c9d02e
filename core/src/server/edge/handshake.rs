//! `Authenticate`: who the client is, and what it can do.

use std::time::Duration;

use super::rate_limits::Account;
use super::{Connections, token};
use crate::Config;
use crate::config::App;
use crate::limits::{Network, Rate};
use crate::rooms::wire::{
    self, Authenticate, Encoding, ErrorCode, GameDataLimit, PlayerNameRules, ProtocolInfo,
    RateLimits, ServerMessage,
};
use crate::rooms::{ServerCloseReason, ServerEvent};
use crate::server::Context;
use crate::server::messages::{
    Checked, ConnKey, Profile, ProtocolLevel, Refusal, ReplyKind, ensure,
};
use crate::server::sha256;

const MINUTE: Duration = Duration::from_secs(60);
/// A signature takes about as long to check as this much output does to send.
const TOKEN_CHECK_WORK: u64 = 64 << 10;
const WRONG_TOKEN_PENALTY: Duration = Duration::from_millis(200);

/// The name of a sound token's nonce, and what the token says.
type Verified = ([u8; 32], token::Grant);

/// What the servers that share this one's tokens know of one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TokenUse {
    First,
    Repeated,
    Unknown,
}

fn used_token() -> Refusal {
    let text = "the connect token has been used already";
    Refusal::new(ErrorCode::ConnectTokenInvalid, text)
}

impl Connections {
    pub(crate) fn authenticate(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        request: Authenticate,
    ) {
        let Some(conn) = self.open.get(conn_key.0) else {
            return;
        };
        if !conn.fresh {
            let text = "Authenticate must come first, and only once";
            return self.refuse(cx, conn_key, Refusal::new(ErrorCode::InvalidInput, text));
        }
        let (remote, by_path) = (conn.remote, if conn.profile.is_v3() { 3 } else { 2 });
        if request.connect_token.is_some() && !self.may_check_token(cx, conn_key) {
            return;
        }
        let asked = request.protocol_version.unwrap_or(by_path);
        match self.check_handshake(cx, remote.into(), &request, asked) {
            Ok((version, Some((nonce, grant)))) if self.shares_tokens => {
                if let Some(conn) = self.open.get_mut(conn_key.0) {
                    self.token_to_spend = Some(nonce);
                    conn.unfinished_handshake = Some(Box::new((request, version, grant)));
                }
            }
            Ok((version, token)) => {
                self.accept(cx, conn_key, request, version, token.map(|it| it.1))
            }
            Err(refusal) => self.refuse_handshake(cx, conn_key, refusal),
        }
    }

    /// Takes word of whether the token that was last put in `token_to_spend` for this connection
    /// had been used on another server.
    pub fn finish_handshake(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        token: TokenUse,
    ) {
        let Some(conn) = self.open.get_mut(conn_key.0) else {
            return;
        };
        conn.may_only_return = token == TokenUse::Unknown;
        match conn.unfinished_handshake.take() {
            Some(_) if token == TokenUse::Repeated => {
                self.refuse_handshake(cx, conn_key, used_token())
            }
            Some(handshake) => {
                self.accept(cx, conn_key, handshake.0, handshake.1, Some(handshake.2))
            }
            None => {}
        }
    }

    fn refuse_handshake(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey, refusal: Refusal) {
        let Some(conn) = self.open.get_mut(conn_key.0) else {
            return;
        };
        let (code, remote) = (refusal.code, conn.remote);
        if code == ErrorCode::ConnectTokenInvalid {
            conn.spending.penalise(cx.now, WRONG_TOKEN_PENALTY);
        }
        cx.report(ServerEvent::HandshakeRefused { remote, code });
        self.reply(
            cx,
            conn_key,
            None,
            refusal.into_reply(ReplyKind::Authentication),
        );
        let may_retry = match code {
            ErrorCode::InvalidAppId | ErrorCode::RateLimitExceeded => false,
            // In open mode the client could go on regardless, at a version that it cannot read.
            ErrorCode::UnsupportedProtocolVersion => cx.config.requires_authentication(),
            _ => true,
        };
        if !may_retry {
            self.close(cx, conn_key, ServerCloseReason::Refused);
        }
    }

    /// Signatures are checked at a set pace, in order of arrival. Defers the message if it must wait.
    fn may_check_token(&mut self, cx: &Context<'_, '_>, conn_key: ConnKey) -> bool {
        let Some(conn) = self.open.get_mut(conn_key.0) else {
            return false;
        };
        if !std::mem::take(&mut conn.awaits_token_check) {
            let its_turn = self.token_checks.ready_at(self.rates.token_checks);
            self.token_checks.charge(cx.now, self.rates.token_checks, 1);
            if its_turn > cx.now {
                conn.awaits_token_check = true;
                self.defer(conn_key, its_turn);
                return false;
            }
        }
        self.cost.work += TOKEN_CHECK_WORK;
        self.arm(cx, conn_key);
        true
    }

    /// Returns the version to speak, and what the connect token says.
    fn check_handshake(
        &mut self,
        cx: &mut Context<'_, '_>,
        network: Network,
        request: &Authenticate,
        asked: u16,
    ) -> Checked<(u16, Option<Verified>)> {
        let (security, protocol, id) = (&cx.config.security, &cx.config.protocol, &request.app_id);
        let is_plain = id.len() <= 256 && !id.contains(char::is_control);
        ensure!(
            is_plain,
            InvalidAppId,
            "an app_id is at most 256 bytes, with no control characters"
        );
        let app = security.app(id);
        ensure!(
            app.is_some() || !security.enforces_allowlist(),
            InvalidAppId,
            "this server does not list that app_id"
        );
        if let Some(limit) = enforced(cx.config, app).and_then(|app| app.rate_limit_per_minute) {
            let app = sha256(id.as_bytes());
            for (scope, limit) in [(Some(network), limit / 2), (None, limit)] {
                let (account, rate) = (
                    Account::Handshakes(app, scope),
                    Rate::new(limit.into(), MINUTE),
                );
                ensure!(
                    self.limiter.take_one(cx.now, account, rate),
                    RateLimitExceeded,
                    "too many handshakes for this app"
                );
            }
        }
        let version = asked.clamp(protocol.min_protocol_version, protocol.max_protocol_version);
        let required = app.and_then(|app| app.require_connect_token);
        let required = required.unwrap_or_else(|| security.requires_tokens());
        let token = request.connect_token.as_deref();
        ensure!(
            token.is_some() || !required || only_resumes(request, version),
            ConnectTokenRequired,
            "this app needs a connect token"
        );
        let (nonce, grant) = token
            .map(|token| token::verify(cx, token, id))
            .transpose()?
            .unzip();
        ensure!(
            version < 3 || asked >= 3,
            UnsupportedProtocolVersion,
            "this server speaks only version 3"
        );
        let unused = nonce.is_none_or(|nonce| self.use_token(cx, nonce));
        unused
            .then_some((version, nonce.zip(grant)))
            .ok_or_else(used_token)
    }

    fn accept(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        request: Authenticate,
        version: u16,
        grant: Option<token::Grant>,
    ) {
        let Some(conn) = self.open.get_mut(conn_key.0) else {
            return;
        };
        let config = cx.config;
        let app = config.security.app(&request.app_id);
        let profile = Profile {
            encrypted: conn.profile.encrypted,
            ..negotiate(config, &request, version)
        };
        // It has shown nothing yet, so the deadline for that stands until it has its seat.
        let only_resumes = only_resumes(&request, version);
        conn.must_authenticate &= only_resumes;
        conn.may_only_return |= only_resumes;
        (conn.fresh, conn.profile) = (false, profile);
        conn.app = Some(request.app_id.as_str().into());
        conn.grant = grant
            .filter(|it| *it != token::Grant::default())
            .map(Box::new);
        if let Some(bytes) = app.and_then(|app| app.max_relay_bytes) {
            conn.relay_rate = Rate::new(bytes, self.rates.window);
        }
        if request
            .game_data_format
            .is_some_and(|asked| asked != profile.encoding)
        {
            let text = "that game data format is not served, so this connection uses JSON";
            self.refuse(
                cx,
                conn_key,
                Refusal::new(ErrorCode::UnsupportedGameDataFormat, text),
            );
        }
        self.reply(cx, conn_key, None, authenticated(config, app));
        let info = protocol_info(config, request, profile, version);
        self.reply(
            cx,
            conn_key,
            None,
            ServerMessage::ProtocolInfo(Box::new(info)),
        );
        self.warn_of_drain(cx, conn_key);
    }
}

/// Whether a member comes with no connect token, to show its seat's token instead.
fn only_resumes(request: &Authenticate, version: u16) -> bool {
    let mut capabilities = request.requested_capabilities.iter().flatten();
    request.resuming == Some(true)
        && request.connect_token.is_none()
        && version >= 3
        && capabilities.any(|it| it == wire::CROSSPLAY)
}

/// An app's name and handshake limit mean nothing in open mode.
fn enforced<'a>(config: &Config, app: Option<&'a App>) -> Option<&'a App> {
    app.filter(|_| config.requires_authentication())
}

fn formats(config: &Config) -> &'static [Encoding] {
    match config.protocol.enable_message_pack_game_data {
        true => &[Encoding::Json, Encoding::MessagePack],
        false => &[Encoding::Json],
    }
}

fn negotiate(config: &Config, request: &Authenticate, version: u16) -> Profile {
    let mut profile = Profile::basic(version);
    let served = request
        .game_data_format
        .filter(|asked| formats(config).contains(asked));
    profile.encoding = served.unwrap_or(Encoding::Json);
    if !profile.is_v3() {
        return profile;
    }
    for &transport in request.supported_transports.iter().flatten() {
        profile.transports[transport as usize] = true;
    }
    for &topology in request.supported_topologies.iter().flatten() {
        profile.topologies[topology as usize] = true;
    }
    profile.packet_format = request.packet_format.unwrap_or(1);
    profile.links = request.links;
    for capability in request.requested_capabilities.iter().flatten() {
        match capability.as_str() {
            wire::ROOM_OPERATION_IDS => profile.operations = true,
            wire::CROSSPLAY => profile.level = ProtocolLevel::Crossplay,
            _ => {}
        }
    }
    profile
}

fn authenticated(config: &Config, app: Option<&App>) -> ServerMessage {
    let app = enforced(config, app);
    let per_minute = app
        .and_then(|app| app.rate_limit_per_minute)
        .unwrap_or(1000);
    let (hour, day) = if config.requires_authentication() {
        (60, 1440)
    } else {
        (10, 100)
    };
    ServerMessage::Authenticated {
        app_name: app.map_or("default", |app| &app.app_name).into(),
        organization: None,
        rate_limits: RateLimits {
            per_minute,
            per_hour: per_minute.saturating_mul(hour),
            per_day: per_minute.saturating_mul(day),
        },
    }
}

fn protocol_info(
    config: &Config,
    request: Authenticate,
    profile: Profile,
    version: u16,
) -> ProtocolInfo {
    let (protocol, security) = (&config.protocol, &config.security);
    let capabilities = [
        ("reconnection", true),
        ("spectator-mode", true),
        ("rate-limits-v2", true),
        ("spectator_relay", profile.is_v3()),
        (wire::ROOM_OPERATION_IDS, profile.operations),
        (wire::CROSSPLAY, profile.has_crossplay()),
    ];
    let granted = capabilities.into_iter().filter(|&(_, granted)| granted);
    let limit = |&encoding: &Encoding| {
        let max_bytes = *security.max_game_data_bytes.get(&encoding)?;
        Some(GameDataLimit {
            encoding,
            max_bytes,
        })
    };
    ProtocolInfo {
        platform: request.platform,
        sdk_version: request.sdk_version,
        capabilities: granted.map(|(name, _)| name.into()).collect(),
        game_data_formats: formats(config).into(),
        player_name_rules: PlayerNameRules {
            max_length: protocol.max_player_name_length,
            min_length: 1,
            characters: protocol.player_name_validation.clone(),
        },
        protocol_version: Some(version),
        min_protocol_version: Some(protocol.min_protocol_version),
        max_protocol_version: Some(protocol.max_protocol_version),
        transports: Some(vec!["websocket".into()]),
        max_outbound_message_size: Some(security.max_outbound_message_size),
        implementation_version: Some(env!("CARGO_PKG_VERSION").into()),
        game_data_limits: formats(config).iter().filter_map(limit).collect(),
        member_limits: profile.has_crossplay().then_some(wire::MemberLimits {
            max_message_bytes: security.max_message_size,
            max_checkpoint_bytes: security.max_checkpoint_bytes,
            packets_per_second: config.neon.packets_per_second,
            bytes_per_second: config.neon.bytes_per_second,
        }),
    }
}
