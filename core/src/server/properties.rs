//! The properties of a room or a member: JSON by key, within limits.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::ProtocolConfig;
use crate::rooms::wire::{Json, Properties, PropertyWrite};
use crate::server::messages::{Checked, ensure};

pub(crate) const MAX_KEY_BYTES: usize = 128;
const MAX_DEPTH: usize = 32;
/// Beyond this, not every whole number is an `f64`.
const MAX_EXACT_INTEGER: u128 = 1 << 53;

/// How much one owner may hold.
#[derive(Clone, Copy)]
pub(crate) struct PropertyLimits {
    owner: &'static str,
    pub keys: usize,
    bytes: usize,
}

impl PropertyLimits {
    pub fn room(config: &ProtocolConfig) -> Self {
        Self {
            owner: "room",
            keys: config.max_room_properties,
            bytes: config.max_room_property_bytes,
        }
    }

    pub fn player(config: &ProtocolConfig) -> Self {
        Self {
            owner: "player",
            keys: config.max_player_properties,
            bytes: config.max_player_property_bytes,
        }
    }
}

/// Values are kept as compact JSON text, since a tree can take a hundred times the memory.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub(crate) struct PropertyStore(BTreeMap<Box<str>, Box<str>>);

impl PropertyStore {
    pub const EMPTY: Self = Self(BTreeMap::new());

    pub fn new(properties: &Properties, limits: PropertyLimits) -> Checked<Self> {
        let mut store = Self::default();
        store.change(properties, limits)?;
        Ok(store)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(AsRef::as_ref)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(AsRef::as_ref)
    }

    pub fn get(&self, key: &str) -> Option<Value> {
        self.text(key)?.parse().ok()
    }

    /// Applies all of a write, or none of it.
    pub fn write(&mut self, write: &PropertyWrite, limits: PropertyLimits) -> Checked {
        for (key, expected) in &write.expected {
            check_key(key)?;
            ensure!(
                is_equal(&self.get(key).unwrap_or_default(), expected),
                PropertyConflict,
                "the property {key:?} does not have the expected value"
            );
        }
        self.change(&write.changes, limits)
    }

    fn change(&mut self, changes: &Properties, limits: PropertyLimits) -> Checked {
        let PropertyLimits { owner, keys, bytes } = limits;
        // One write may remove every key and set as many.
        ensure!(
            changes.len() <= keys.saturating_mul(2),
            InvalidProperties,
            "a {owner} has at most {keys} properties (max_{owner}_properties)"
        );
        let mut written = Vec::new();
        for (key, value) in changes {
            check_key(key)?;
            ensure!(
                is_within_depth(value, MAX_DEPTH),
                InvalidProperties,
                "the property {key:?} is nested more than {MAX_DEPTH} deep"
            );
            if !value.is_null() {
                written.push((key.as_str().into(), value.to_string().into_boxed_str()));
            }
        }
        let kept = (self.0.iter()).filter(|(key, _)| !changes.contains_key(key.as_ref()));
        let after = kept.chain(written.iter().map(|(key, text)| (key, text)));
        let (count, size) = after.fold((0, 0), |(count, size), (key, text)| {
            (count + 1, size + key.len() + text.len())
        });
        ensure!(
            count <= keys,
            InvalidProperties,
            "a {owner} has at most {keys} properties (max_{owner}_properties)"
        );
        ensure!(
            size <= bytes,
            InvalidProperties,
            "a {owner}'s properties take at most {bytes} bytes, and these would take {size} \
             (max_{owner}_property_bytes)"
        );
        self.0.retain(|key, _| !changes.contains_key(key.as_ref()));
        self.0.extend(written);
        Ok(())
    }

    /// An object with every property.
    pub fn to_json(&self) -> Json {
        self.select(self.keys(), false)
    }

    /// An object with these keys. One that is absent is `null`, or is left out.
    pub fn select<'k>(&self, keys: impl Iterator<Item = &'k str>, with_nulls: bool) -> Json {
        let null = with_nulls.then_some("null");
        Json::object(keys.filter_map(|key| {
            let text = self.text(key).or(null)?;
            Some((key, text))
        }))
    }
}

pub(crate) fn check_key(key: &str) -> Checked {
    ensure!(
        (1..=MAX_KEY_BYTES).contains(&key.len()),
        InvalidProperties,
        "a property's key is 1 to {MAX_KEY_BYTES} bytes"
    );
    Ok(())
}

/// Sorts the keys that a room is to list, and checks them.
pub(crate) fn check_listed(config: &ProtocolConfig, listed: &mut Vec<String>) -> Checked {
    let limit = config.max_room_properties;
    listed.sort_unstable();
    listed.dedup();
    ensure!(
        listed.len() <= limit,
        InvalidProperties,
        "a room lists at most {limit} properties (max_room_properties)"
    );
    listed.iter().try_for_each(|key| check_key(key))
}

fn is_within_depth(value: &Value, depth: usize) -> bool {
    let fits = |inner| is_within_depth(inner, depth - 1);
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(fits),
        Value::Object(members) => depth > 0 && members.values().all(fits),
        _ => true,
    }
}

/// A value that a filter can ask for. JavaScript writes 1.0 as 1, so those are one number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scalar<'a> {
    Bool(bool),
    Number(f64),
    /// Such as an account id, which an `f64` would take for its neighbours.
    LargeInteger(i128),
    Text(&'a str),
}

impl<'a> Scalar<'a> {
    pub fn of(value: &'a Value) -> Option<Self> {
        Some(match value {
            Value::Bool(flag) => Self::Bool(*flag),
            Value::String(text) => Self::Text(text),
            Value::Number(number) => match number.as_i128() {
                Some(whole) if whole.unsigned_abs() > MAX_EXACT_INTEGER => {
                    Self::LargeInteger(whole)
                }
                _ => Self::Number(number.as_f64()?),
            },
            _ => return None,
        })
    }
}

fn is_equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(_), Value::Number(_)) => Scalar::of(a) == Scalar::of(b),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            let is_in_b = |(key, a)| b.get::<String>(key).is_some_and(|b| is_equal(a, b));
            a.len() == b.len() && a.iter().all(is_in_b)
        }
        _ => a == b,
    }
}
