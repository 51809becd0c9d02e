//! What each route does. `openapi.json` describes those under `/api`.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::time::SystemTime;

use hyper::Request;
use hyper::body::Incoming;
use lanternfish_core::backend::{
    Ban, BanTarget, GameKind, NewRoom, Query, RoomCommand, RoomUpdate,
};
use lanternfish_runtime::http::{HeaderValue, Response, StatusCode, header};
use lanternfish_runtime::server::Handle;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::{Value, json};

use super::error::ApiError;
use super::input::{Fields, parse, whole};
use super::{Access, view};
use crate::status::{self, Status, Wanted};

type Routed = Result<Response, ApiError>;

pub async fn respond(
    request: Request<Incoming>,
    access: &Access,
    server: &Handle,
    status: &Status,
) -> Response {
    let routed = match access {
        Access::Api => route(request, server).await,
        Access::Status { has_api_token, .. } => {
            let query = request.uri().query().unwrap_or_default();
            report(query, *has_api_token, server, status).await
        }
    };
    routed.unwrap_or_else(ApiError::response)
}

async fn report(query: &str, has_api_token: bool, server: &Handle, status: &Status) -> Routed {
    let mut fields = Fields::of_query(query)?;
    let mut games = status::games(fields.optional::<String>("list")?.as_deref())
        .ok_or_else(|| ApiError::invalid("list", "it is rooms, empty or sessions"))?;
    games.cursor = fields.parsed("cursor")?;
    let wanted = Wanted {
        find: fields.or_default::<String>("find")?.trim().into(),
        games,
        since: fields.parsed("since")?.unwrap_or(0),
    };
    let mut report = status.report(server, wanted).await;
    report["has_api"] = server
        .inspect(|it| it.config().security.api_token.is_some())
        .into();
    report["has_api_token"] = has_api_token.into();
    ok(report)
}

async fn route(request: Request<Incoming>, server: &Handle) -> Routed {
    let (head, body) = request.into_parts();
    let path = head.uri.path().trim_end_matches('/').split('/').skip(2);
    let path = path.map(|part| percent_decode_str(part).decode_utf8());
    let path: Vec<Cow<'_, str>> = (path.collect::<Result<_, _>>())
        .map_err(|_| ApiError::new(StatusCode::BAD_REQUEST, "the path is not UTF-8"))?;
    let path: Vec<&str> = path.iter().map(AsRef::as_ref).collect();
    let allowed = match path[..] {
        ["rooms"] => "GET, POST",
        ["rooms", _, _] => "GET, PATCH, DELETE",
        ["rooms", _, _, "kick" | "ban" | "unban"] => "POST",
        ["sessions" | "bans" | "openapi.json"] => "GET",
        ["sessions", _] => "GET, DELETE",
        ["bans", "users" | "addresses", _] => "PUT, DELETE",
        _ => return Err(no_route()),
    };
    let method = head.method.as_str();
    if !allowed.split(", ").any(|it| it == method) {
        let refusal = ApiError::new(StatusCode::METHOD_NOT_ALLOWED, format!("use {allowed}"));
        let mut response = refusal.response();
        (response.headers_mut()).insert(header::ALLOW, HeaderValue::from_static(allowed));
        return Ok(response);
    }
    // A route has fields in its query or in its body, and the other must be empty.
    let query = Fields::of_query(head.uri.query().unwrap_or_default())?;
    let body = Fields::of_body(body).await?;
    let (fields, other) = match method {
        "GET" | "DELETE" => (query, body),
        _ => (body, query),
    };
    other.finish()?;
    act(server, method, &path, fields).await
}

async fn act(server: &Handle, method: &str, path: &[&str], mut fields: Fields) -> Routed {
    match (method, path) {
        ("POST", ["rooms"]) => {
            let room = server.create_room(new_room(fields)?).await?;
            return Ok(view::json(StatusCode::CREATED, &view::room(&room)));
        }
        ("GET", ["rooms"]) => {
            let page = server.list(query(GameKind::Room, fields)?).await?;
            return ok(view::rooms(&page));
        }
        ("GET", ["rooms", game, code]) => {
            fields.finish()?;
            return ok(view::room(&server.room(game, code).await?));
        }
        (_, ["rooms", game, code, action @ ..]) => {
            let command = command(action.first().unwrap_or(&method), fields)?;
            let room = server.command_room(game, code, command).await?;
            if let Some(room) = room.filter(|_| method == "PATCH") {
                return ok(view::room(&room));
            }
        }
        (_, ["sessions"]) => {
            let page = server.list(query(GameKind::Session, fields)?).await?;
            let sessions = Value::from_iter(page.sessions.iter().map(view::session));
            return ok(json!({"sessions": sessions, "next": page.next.map(|it| it.to_string())}));
        }
        ("GET", ["sessions", id]) => {
            fields.finish()?;
            return ok(view::session(&server.session(parse("id", id)?).await?));
        }
        (_, ["sessions", id]) => {
            fields.finish()?;
            server.end_session(parse("id", id)?).await?;
        }
        (_, ["bans"]) => {
            fields.finish()?;
            let bans = server.bans().await?;
            return ok(json!({"bans": Value::from_iter(bans.iter().map(view::ban))}));
        }
        ("PUT", ["bans", kind, whom]) => {
            let seconds: Option<NonZeroU32> = fields.optional("seconds")?;
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let ban = Ban {
                target: ban_target(kind, whom)?,
                reason: fields.optional("reason")?,
                expires: seconds.map(|it| now.as_secs() + 1 + u64::from(it.get())),
            };
            fields.finish()?;
            server.ban(ban).await?;
        }
        (_, ["bans", kind, whom]) => {
            fields.finish()?;
            server.unban(ban_target(kind, whom)?).await?;
        }
        _ => return Err(no_route()),
    }
    let mut done = Response::default();
    *done.status_mut() = StatusCode::NO_CONTENT;
    Ok(done)
}

fn ok(body: impl Serialize) -> Routed {
    Ok(view::json(StatusCode::OK, &body))
}

fn no_route() -> ApiError {
    let advice = "no such route; /api/openapi.json lists them";
    ApiError::new(StatusCode::NOT_FOUND, advice)
}

fn new_room(mut fields: Fields) -> Result<NewRoom, ApiError> {
    let mut room = NewRoom::new(&fields.required::<String>("game")?);
    room.app = fields.optional("app")?;
    room.code = fields.optional("code")?;
    room.max_players = fields.optional("maxPlayers")?;
    room.version = fields.optional("version")?;
    room.public = fields.or_default("public")?;
    room.locked = fields.or_default("locked")?;
    room.late_joins = fields.or_default("lateJoins")?;
    room.properties = fields.or_default("properties")?;
    room.empty_timeout = fields.optional("emptyTimeout")?;
    // A token's `sub` may be a whole number too.
    let user = |user| match whole(user) {
        Value::String(text) => Ok(text),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => Err(ApiError::invalid("users", "each is text or a whole number")),
    };
    let users: Vec<Value> = fields.or_default("users")?;
    room.users = users.into_iter().map(user).collect::<Result<_, _>>()?;
    fields.finish().map(|()| room)
}

fn query(kind: GameKind, mut fields: Fields) -> Result<Query, ApiError> {
    let mut query = Query::default();
    query.kind = Some(kind);
    query.search = fields.optional("search")?;
    query.limit = fields.parsed("limit")?;
    query.cursor = fields.parsed("cursor")?;
    if kind == GameKind::Room {
        query.game = fields.optional("game")?;
        query.app = fields.optional("app")?;
        query.started = fields.parsed("started")?;
        query.occupied = fields.parsed("occupied")?;
        query.filter = fields.parsed("match")?.unwrap_or_default();
    }
    fields.finish().map(|()| query)
}

fn command(action: &str, mut fields: Fields) -> Result<RoomCommand, ApiError> {
    let command = match action {
        "kick" => RoomCommand::Kick {
            player_id: fields.required("player")?,
            reason: fields.optional("reason")?,
        },
        "ban" => RoomCommand::Ban {
            player_id: fields.required("player")?,
            reason: fields.optional("reason")?,
            address: fields.or_default("address")?,
        },
        "unban" => RoomCommand::Unban {
            player_id: fields.required("player")?,
        },
        "DELETE" => RoomCommand::Close {
            reason: fields.optional("reason")?,
        },
        _ => {
            let mut update = RoomUpdate::default();
            update.properties.changes = fields.or_default("properties")?;
            update.properties.expected = fields.or_default("expected")?;
            update.options.public = fields.optional("public")?;
            update.options.locked = fields.optional("locked")?;
            update.options.late_joins = fields.optional("lateJoins")?;
            update.options.listed = fields.optional("listed")?;
            RoomCommand::Update(update)
        }
    };
    fields.finish().map(|()| command)
}

fn ban_target(kind: &str, whom: &str) -> Result<BanTarget, ApiError> {
    match kind {
        "users" => Ok(BanTarget::User(whom.into())),
        _ => parse("address", whom).map(BanTarget::Address),
    }
}
