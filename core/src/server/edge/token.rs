//! Connect tokens: `sfct_v1.<claims>.<signature>`, signed by a game's backend with Ed25519.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ed25519_dalek::{Signature, VerifyingKey};
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use super::Connections;
use super::lobby::canonical_code;
use super::rate_limits::Account;
use crate::limits::Rate;
use crate::rooms::wire::ErrorCode;
use crate::server::Context;
use crate::server::identity::MAX_USER_BYTES;
use crate::server::messages::{Checked, Refusal, ensure};
use crate::server::sha256;
use crate::{Action, SpentToken, Time};

/// The furthest ahead that a token may expire, and so how long its nonce is remembered.
pub(crate) const MAX_LIFETIME: Duration = Duration::from_secs(360);
const MAX_LEN: usize = 2048;

#[derive(Deserialize)]
struct Claims {
    app_id: String,
    exp: u64,
    nonce: String,
    sub: Option<Value>,
    room: Option<String>,
}

/// Whom a token names, and where that player may go.
#[derive(Default, PartialEq)]
pub(super) struct Grant {
    pub user: Option<SmolStr>,
    /// `CODE` or `game/CODE`.
    room: Option<String>,
}

impl Grant {
    pub fn check_room(&self, game: &str, code: Option<&str>) -> Checked {
        let is_this = |room: &str| {
            let (its_game, its_code) = room.split_once('/').unwrap_or((game, room));
            its_game == game && code == Some(&canonical_code(its_code))
        };
        ensure!(
            self.room.as_deref().is_none_or(is_this),
            ConnectTokenInvalid,
            "the connect token is for another room"
        );
        Ok(())
    }
}

impl Connections {
    /// Returns whether this is the token's first use.
    pub(super) fn use_token(&mut self, cx: &mut Context<'_, '_>, digest: [u8; 32]) -> bool {
        let is_first = self.spend_nonce(cx.now, digest);
        if is_first && self.saves_tokens {
            let expires = (cx.unix_time() + MAX_LIFETIME).as_secs();
            (cx.actions)(Action::SaveToken(SpentToken { digest, expires }));
        }
        is_first
    }

    pub fn spend_nonce(&mut self, now: Time, digest: [u8; 32]) -> bool {
        (self.limiter).take_one(now, Account::Nonce(digest), Rate::new(1, MAX_LIFETIME))
    }
}

/// Checks all but whether the token was used before, and returns a name for its nonce too.
pub(super) fn verify(
    cx: &Context<'_, '_>,
    token: &str,
    app_id: &str,
) -> Checked<([u8; 32], Grant)> {
    let invalid = |text| Refusal::new(ErrorCode::ConnectTokenInvalid, text);
    let key = cx.config.security.connect_token.key();
    let key = key.ok_or_else(|| invalid("this server has no key for connect tokens"))?;
    let claims = signed_claims(token, &key);
    let claims = claims
        .ok_or_else(|| invalid("the connect token is malformed, or its signature is wrong"))?;
    let (now, longest) = (cx.unix_time().as_secs(), MAX_LIFETIME.as_secs());
    ensure!(
        claims.app_id == app_id,
        ConnectTokenInvalid,
        "the connect token is another app's"
    );
    ensure!(
        claims.exp > now,
        ConnectTokenInvalid,
        "the connect token expired {} s ago by this server's clock; if it is new, the clocks of the server and the game's backend disagree",
        now - claims.exp
    );
    ensure!(
        claims.exp - now <= longest,
        ConnectTokenInvalid,
        "the connect token expires in {} s by this server's clock, and may last at most {longest} s; if it was made to last less, the clocks of the server and the game's backend disagree",
        claims.exp - now
    );
    ensure!(
        (1..=128).contains(&claims.nonce.len()),
        ConnectTokenInvalid,
        "a nonce must be 1 to 128 bytes"
    );
    let user = claims.sub.map(|sub| match sub {
        Value::String(text) if (1..=MAX_USER_BYTES).contains(&text.len()) => Ok(text.into()),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string().into()),
        _ => Err(invalid(
            "a connect token's sub must be 1 to 128 bytes, or a whole number",
        )),
    });
    let grant = Grant {
        user: user.transpose()?,
        room: claims.room,
    };
    Ok((
        sha256(format!("{app_id}\n{}", claims.nonce).as_bytes()),
        grant,
    ))
}

fn signed_claims(token: &str, key: &VerifyingKey) -> Option<Claims> {
    let (signed, signature) = token.rsplit_once('.').filter(|_| token.len() <= MAX_LEN)?;
    let claims = BASE64.decode(signed.strip_prefix("sfct_v1.")?).ok()?;
    let signature = Signature::from_slice(&BASE64.decode(signature).ok()?).ok()?;
    key.verify_strict(signed.as_bytes(), &signature).ok()?;
    serde_json::from_slice(&claims).ok()
}
