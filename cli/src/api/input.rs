//! Reads the named values of a body or a query. Each error names the value at fault.

use std::fmt::Display;
use std::str::FromStr;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use lanternfish_runtime::http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::error::ApiError;

const MAX_BODY: usize = 1 << 20;

/// The values that have not been taken yet.
pub struct Fields(Map<String, Value>);

impl Fields {
    /// The content type is not looked at, since `curl -d` and others send a wrong one by default.
    pub async fn of_body(body: Incoming) -> Result<Self, ApiError> {
        let bad = |problem: String| ApiError::new(StatusCode::BAD_REQUEST, problem);
        let bytes = match Limited::new(body, MAX_BODY).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => {
                let problem = format!("a body is at most {MAX_BODY} bytes");
                return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, problem));
            }
            Err(error) => return Err(bad(format!("the body cannot be read: {error}"))),
        };
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        if text.is_empty() {
            return Ok(Self(Map::new()));
        }
        let fields = serde_json::from_slice(text).map(Self);
        fields.map_err(|error| bad(format!("the body must be a JSON object: {error}")))
    }

    pub fn of_query(query: &str) -> Result<Self, ApiError> {
        let mut fields = Map::new();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            if fields.insert(name.to_string(), value.into()).is_some() {
                return Err(ApiError::malformed(&name, "it is given twice"));
            }
        }
        Ok(Self(fields))
    }

    /// `null` is the same as leaving the field out.
    pub fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, ApiError> {
        let value = whole(self.0.remove(name).unwrap_or_default());
        serde_json::from_value(value).map_err(|error| ApiError::malformed(name, error))
    }

    pub fn or_default<T: DeserializeOwned + Default>(&mut self, name: &str) -> Result<T, ApiError> {
        self.optional(name).map(Option::unwrap_or_default)
    }

    pub fn required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, ApiError> {
        (self.optional(name)?).ok_or_else(|| ApiError::malformed(name, "it is required"))
    }

    /// For a query, whose values are all text.
    pub fn parsed<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>, ApiError> {
        let text: Option<String> = self.optional(name)?;
        text.map(|text| parse(name, &text)).transpose()
    }

    /// Refuses what is left, since a misspelt field would otherwise do nothing in silence.
    pub fn finish(self) -> Result<(), ApiError> {
        let unknown = self.0.keys().next();
        unknown.map_or(Ok(()), |name| {
            Err(ApiError::malformed(name, "this route has no such field"))
        })
    }
}

/// Some languages write 4 as 4.0.
pub fn whole(value: Value) -> Value {
    match value.as_f64() {
        Some(number) if number.fract() == 0.0 && number.abs() < 2_f64.powi(53) => {
            (number as i64).into()
        }
        _ => value,
    }
}

pub fn parse<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<T, ApiError> {
    text.parse()
        .map_err(|error| ApiError::malformed(name, error))
}
