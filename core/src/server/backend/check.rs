//! Whether a call is well formed. What passes has its codes and addresses in canonical form.

use crate::Config;
use crate::backend::{BanTarget, Call, CallError, NewRoom, Query, RoomCommand};
use crate::limits::Network;
use crate::server::edge::{
    canonical_code, check_game_name, check_reason, check_version, normalise_chosen_code,
};
use crate::server::filter;
use crate::server::identity::MAX_USER_BYTES;
use crate::server::messages::{Checked, ensure};
use crate::server::properties::{check_key, check_listed};

/// What our clients send unless they are given an app.
const DEFAULT_APP: &str = "default";
const MAX_EMPTY_TIMEOUT: u32 = 7 * 86_400;
const MAX_PAGE: usize = 200;
const MAX_SEARCH_BYTES: usize = 2048;

type Named = Result<(), CallError>;

pub(super) fn check(config: &Config, call: &mut Call) -> Named {
    match call {
        Call::CreateRoom(room) => check_new_room(config, room),
        Call::Room { code, command, .. } => {
            *code = canonical_code(code);
            command
                .as_mut()
                .map_or(Ok(()), |it| check_command(config, it))
        }
        Call::List(query) => check_query(query),
        Call::Session(id) | Call::EndSession(id) => field("id", check_session(*id)),
        Call::Bans => Ok(()),
        Call::Ban(ban) => {
            field("reason", check_reason(ban.reason.as_deref()))?;
            check_target(&mut ban.target)
        }
        Call::Unban(target) => check_target(target),
    }
}

fn field(name: &str, checked: Checked) -> Named {
    checked.map_err(|refusal| CallError {
        field: Some(name.into()),
        ..refusal.into()
    })
}

fn check_new_room(config: &Config, room: &mut NewRoom) -> Named {
    field("game", check_game_name(&config.protocol, &room.game))?;
    field("app", choose_app(config, &mut room.app))?;
    field("version", check_version(room.version.as_deref()))?;
    field(
        "code",
        room.code.as_mut().map_or(Ok(()), normalise_chosen_code),
    )?;
    field("empty_timeout", check_empty_timeout(room.empty_timeout))?;
    room.users.sort_unstable();
    room.users.dedup();
    field("users", room.users.iter().try_for_each(|it| check_user(it)))
}

fn choose_app(config: &Config, app: &mut Option<String>) -> Checked {
    let security = &config.security;
    let id = match (app.take(), security.allowed_apps.as_slice()) {
        (Some(id), _) => id,
        (None, [only]) => only.app_id.clone(),
        (None, apps) => {
            ensure!(
                apps.is_empty(),
                InvalidAppId,
                "the server has several apps, so name one"
            );
            DEFAULT_APP.into()
        }
    };
    ensure!(
        id.len() <= 256 && (security.app(&id).is_some() || !security.enforces_allowlist()),
        InvalidAppId,
        "this server has no such app"
    );
    *app = Some(id);
    Ok(())
}

fn check_empty_timeout(seconds: Option<u32>) -> Checked {
    ensure!(
        seconds.is_none_or(|it| (1..=MAX_EMPTY_TIMEOUT).contains(&it)),
        InvalidInput,
        "an empty room lasts 1 to {MAX_EMPTY_TIMEOUT} seconds"
    );
    Ok(())
}

fn check_command(config: &Config, command: &mut RoomCommand) -> Named {
    match command {
        RoomCommand::Update(update) => {
            let mut expected = update.properties.expected.keys();
            field("expected", expected.try_for_each(|key| check_key(key)))?;
            let listed = update.options.listed.as_mut();
            field(
                "listed",
                listed.map_or(Ok(()), |it| check_listed(&config.protocol, it)),
            )
        }
        RoomCommand::Kick { reason, .. }
        | RoomCommand::Ban { reason, .. }
        | RoomCommand::Close { reason } => field("reason", check_reason(reason.as_deref())),
        RoomCommand::Unban { .. } => Ok(()),
    }
}

fn check_query(query: &Query) -> Named {
    let within = |value: usize, most: usize, unit: &str| {
        ensure!(
            (1..=most).contains(&value),
            InvalidInput,
            "it must be 1 to {most} {unit}"
        );
        Ok(())
    };
    let search = query.search.as_ref().map_or(1, |it| it.len().max(1));
    field("search", within(search, MAX_SEARCH_BYTES, "bytes"))?;
    field("limit", within(query.page_size(), MAX_PAGE, "games"))?;
    field("filter", filter::check(&query.filter))
}

fn check_session(id: i32) -> Checked {
    ensure!(
        id > 0,
        InvalidInput,
        "a host's session has a positive id; the others belong to rooms"
    );
    Ok(())
}

fn check_target(target: &mut BanTarget) -> Named {
    match target {
        BanTarget::User(user) => field("user", check_user(user))?,
        BanTarget::Address(address) => *address = Network::from(*address).0,
    }
    Ok(())
}

fn check_user(user: &str) -> Checked {
    ensure!(
        (1..=MAX_USER_BYTES).contains(&user.len()),
        InvalidInput,
        "a user is 1 to {MAX_USER_BYTES} bytes"
    );
    Ok(())
}
