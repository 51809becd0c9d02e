use std::collections::BTreeSet;

use super::{Config, ConfigError};

type Checked = Result<(), ConfigError>;

/// Checks that each named setting is within a range.
macro_rules! within {
    ($config:ident: $($section:ident.$key:ident in $range:expr,)+) => {$(
        let key = concat!(stringify!($section), ".", stringify!($key));
        let range = $range;
        let problem = format!("must be from {} to {}", range.start(), range.end());
        ConfigError::require(range.contains(&$config.$section.$key), key, &problem)?;
    )+};
}

impl Config {
    /// Finds the first setting that cannot be used.
    pub fn validate(&self) -> Checked {
        self.validate_ranges()?;
        self.validate_rooms()?;
        self.validate_access()?;
        self.refuse_missing_features()?;
        self.neon.validate()
    }

    fn validate_ranges(&self) -> Checked {
        const DAY: u64 = 86_400;
        const MANY: usize = 1_000_000_000;
        within! { self:
            protocol.max_protocol_version in 2..=3,
            protocol.min_protocol_version in 2..=self.protocol.max_protocol_version,
            protocol.max_game_name_length in 1..=1024,
            protocol.max_player_name_length in 1..=1024,
            protocol.room_code_length in 1..=64,
            protocol.max_players_limit in 1..=253,
            server.default_max_players in 1..=self.protocol.max_players_limit,
            server.max_rooms in 1..=MANY,
            server.inactive_room_timeout in 1..=u64::MAX,
            server.event_buffer_size in 0..=65_536,
            rate_limit.time_window in 1..=DAY,
            rate_limit.max_room_creations in 1..=u64::MAX,
            rate_limit.max_room_creations_per_ip in 1..=u64::MAX,
            rate_limit.max_join_attempts in 1..=u64::MAX,
            rate_limit.max_join_attempts_per_ip in 1..=u64::MAX,
            rate_limit.max_lists_per_ip in 1..=u64::MAX,
            rate_limit.max_property_writes in 1..=u64::MAX,
            rate_limit.max_signals in 1..=u64::MAX,
            rate_limit.max_signal_errors in 1..=u64::MAX,
            rate_limit.max_relay_bytes in 1..=u64::MAX,
            rate_limit.max_room_relay_bytes in 1..=u64::MAX,
            rate_limit.max_inbound_error_replies in 1..=u64::MAX,
            rate_limit.max_work_bytes_per_second in 1 << 20..=u64::MAX,
            rate_limit.max_queued_bytes_per_second in 1 << 10..=u64::MAX,
            rate_limit.max_token_checks_per_second in 1..=u64::MAX,
            security.max_outbound_message_size in 1..=64 << 20,
            security.max_message_size in 1..=self.security.max_outbound_message_size,
            security.max_checkpoint_bytes in 1..=16 << 20,
            security.max_signal_bytes in 1..=MANY,
            security.max_connection_info_bytes in 1..=MANY,
            security.max_connections in 1..=MANY,
            security.max_connections_per_ip in 1..=MANY,
            turn.credential_ttl_secs in 1..=DAY,
            websocket.auth_timeout_secs in 5..=60,
            websocket.http_header_read_timeout_secs in 1..=DAY,
            websocket.pong_timeout_secs in 1..=DAY,
            websocket.max_sojourn_ms in 1..=DAY * 1000,
            websocket.max_total_queue_bytes in 2..=usize::MAX,
            websocket.max_queue_bytes in 1..=self.websocket.max_total_queue_bytes / 2,
        }
        Ok(())
    }

    fn validate_rooms(&self) -> Checked {
        let prefix = self.server.room_code_prefix.as_deref().unwrap_or_default();
        ConfigError::require(
            prefix.len() < self.protocol.room_code_length
                && prefix.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            "server.room_code_prefix",
            "must be ASCII letters and digits, fewer than protocol.room_code_length",
        )?;
        let turn = &self.turn;
        let secret = turn.static_auth_secret.as_ref();
        ConfigError::require(
            !turn.enabled || secret.is_some_and(|secret| !secret.expose().is_empty()),
            "turn.static_auth_secret",
            "is needed when turn.enabled is set",
        )?;
        ConfigError::require(
            !turn.enabled || !turn.urls.is_empty(),
            "turn.urls",
            "is needed when turn.enabled is set",
        )?;
        let listed = self.session.ice_servers.iter();
        let listed = listed.map(|server| ("session.ice_servers", &server.urls));
        for (key, urls) in listed.chain([
            ("turn.urls", &turn.urls),
            ("turn.stun_urls", &turn.stun_urls),
        ]) {
            let scheme = |url: &str| url.split_once(':').map(|(scheme, _)| scheme.to_lowercase());
            let is_ice = |url: &String| {
                matches!(
                    scheme(url).as_deref(),
                    Some("stun" | "stuns" | "turn" | "turns")
                )
            };
            ConfigError::require(
                urls.iter().all(is_ice),
                key,
                "each URL must start with stun:, stuns:, turn: or turns:",
            )?;
        }
        Ok(())
    }

    fn validate_access(&self) -> Checked {
        let security = &self.security;
        let token = &security.connect_token;
        ConfigError::require(
            token.public_key.is_none() || token.key().is_some(),
            "security.connect_token.public_key",
            "must be the 32 bytes of an Ed25519 public key, in base64",
        )?;
        let apps = &security.allowed_apps;
        let wanted = security.some_app_requires_tokens() || security.requires_tokens();
        ConfigError::require(
            token.is_configured() || !wanted,
            "security.connect_token.public_key",
            "is needed when connect tokens are required",
        )?;
        let mut ids = BTreeSet::new();
        for app in apps {
            let (key, id) = ("security.allowed_apps", &app.app_id);
            ConfigError::require(!id.is_empty(), key, "each app needs an app_id")?;
            ConfigError::require(ids.insert(id), key, &format!("lists `{id}` twice"))?;
            let limited_to_nothing =
                app.rate_limit_per_minute == Some(0) || app.max_relay_bytes == Some(0);
            ConfigError::require(
                !limited_to_nothing,
                key,
                &format!("`{id}` has a budget of 0"),
            )?;
        }
        let metrics_token = security.metrics_auth_token.as_ref();
        ConfigError::require(
            metrics_token.is_none_or(|token| !token.expose().trim().is_empty()),
            "security.metrics_auth_token",
            "must not be empty; leave it out to have one generated",
        )?;
        if let Some(token) = security.api_token.as_ref().map(|it| it.expose().trim()) {
            ConfigError::require(
                token.len() >= 16 && token.bytes().all(|byte| byte.is_ascii_graphic()),
                "security.api_token",
                "must be at least 16 ASCII characters, with no spaces; `openssl rand -hex 32` makes one",
            )?;
            ConfigError::require(
                metrics_token.is_none_or(|other| other.expose().trim() != token),
                "security.api_token",
                "must differ from security.metrics_auth_token, which is only for reading",
            )?;
        }
        let tls = &security.transport.tls;
        ConfigError::require(
            !tls.enabled || tls.certificate_path.is_some() && tls.private_key_path.is_some(),
            "security.transport.tls",
            "needs certificate_path and private_key_path",
        )
    }

    /// Running without a protection that the operator asked for would be worse than not running.
    fn refuse_missing_features(&self) -> Checked {
        let transport = &self.security.transport;
        let binding = &transport.token_binding;
        ConfigError::require(
            !(binding.enabled || binding.required || binding.require_client_fingerprint),
            "security.transport.token_binding",
            "this server has no token binding",
        )?;
        ConfigError::require(
            transport.tls.client_auth == "none",
            "security.transport.tls.client_auth",
            "this server does not check client certificates",
        )?;
        ConfigError::require(
            !self.protocol.sdk_compatibility.enforce,
            "protocol.sdk_compatibility.enforce",
            "this server does not check SDK versions",
        )
    }
}
