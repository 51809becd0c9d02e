//! Why a request failed, as its sender is told.

use std::fmt::Display;

use lanternfish_core::backend::CallError;
use lanternfish_core::rooms::wire::ErrorCode;
use lanternfish_runtime::http::{HeaderValue, Response, StatusCode, header};
use serde_json::json;

use super::view;

pub struct ApiError {
    status: StatusCode,
    message: String,
    field: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self {
            status,
            message: message.to_string(),
            field: None,
        }
    }

    /// For a field that cannot be read.
    pub fn malformed(field: &str, problem: impl Display) -> Self {
        Self {
            field: Some(field.into()),
            ..Self::new(StatusCode::BAD_REQUEST, problem)
        }
    }

    /// For a field whose value breaks a rule.
    pub fn invalid(field: &str, problem: impl Display) -> Self {
        Self {
            status: StatusCode::UNPROCESSABLE_ENTITY,
            ..Self::malformed(field, problem)
        }
    }

    pub fn response(self) -> Response {
        let body = match self.field {
            Some(field) => json!({"message": format!("{field}: {}", self.message), "field": field}),
            None => json!({"message": self.message}),
        };
        let mut response = view::json(self.status, &body);
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
        response
    }
}

impl From<CallError> for ApiError {
    fn from(error: CallError) -> Self {
        let status = match error.code {
            ErrorCode::RoomNotFound | ErrorCode::KickTargetNotFound => StatusCode::NOT_FOUND,
            ErrorCode::RoomCreationFailed | ErrorCode::PropertyConflict => StatusCode::CONFLICT,
            ErrorCode::MaxRoomsPerGameExceeded | ErrorCode::InvalidRoomState => {
                StatusCode::TOO_MANY_REQUESTS
            }
            ErrorCode::ServiceUnavailable | ErrorCode::ServerDraining => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        let field = error.field.as_deref().map(|field| match field {
            "max_players" => "maxPlayers",
            "empty_timeout" => "emptyTimeout",
            "player_id" => "player",
            "filter" => "match",
            field => field,
        });
        Self {
            field: field.map(String::from),
            ..Self::new(status, error.reason)
        }
    }
}
