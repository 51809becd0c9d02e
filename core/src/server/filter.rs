//! What a list or a match asks of a room's listed properties.

use serde_json::{Number, Value};

use super::messages::{Checked, Refusal, ensure};
use super::properties::{MAX_KEY_BYTES, Scalar};
use crate::rooms::wire::{ErrorCode, Filter, Properties};

const MAX_KEYS: usize = 16;
const MAX_VALUES: usize = 64;

/// What one key's value must be.
pub(crate) enum Condition<'a> {
    OneOf(&'a [Value]),
    /// Both ends are included.
    Between(Option<&'a Number>, Option<&'a Number>),
}

impl<'a> Condition<'a> {
    /// Takes any value, so that a filter that [`check`] refuses merely fits nothing.
    pub fn of(value: &'a Value) -> Self {
        let end = |name| value.get(name).and_then(Value::as_number);
        match value {
            Value::Array(values) => Self::OneOf(values),
            Value::Object(_) => Self::Between(end("min"), end("max")),
            _ => Self::OneOf(std::slice::from_ref(value)),
        }
    }

    pub fn accepts(&self, value: &Value) -> bool {
        match (self, Scalar::of(value)) {
            (Self::OneOf(values), scalar @ Some(_)) => {
                values.iter().any(|it| Scalar::of(it) == scalar)
            }
            (&Self::Between(min, max), Some(Scalar::Number(number))) => {
                let (min, max) = bounds(min, max);
                (min..=max).contains(&number)
            }
            _ => false,
        }
    }

    /// The first value of a set, or the middle of a range.
    fn example(&self) -> Value {
        match *self {
            Self::OneOf(values) => values.first().cloned().unwrap_or_default(),
            Self::Between(min @ Some(_), max @ Some(_)) => {
                let (low, high) = bounds(min, max);
                let whole = |end: Option<&Number>| end?.as_i64();
                match whole(min).zip(whole(max)) {
                    Some((low, high)) if self.accepts(&low.midpoint(high).into()) => {
                        low.midpoint(high).into()
                    }
                    _ => low.midpoint(high).into(),
                }
            }
            Self::Between(min, max) => min.or(max).cloned().into(),
        }
    }
}

pub(crate) fn bounds(min: Option<&Number>, max: Option<&Number>) -> (f64, f64) {
    let end = |end: Option<&Number>, open| end.and_then(Number::as_f64).unwrap_or(open);
    (end(min, f64::MIN), end(max, f64::MAX))
}

fn value_count(filter: &Filter) -> usize {
    filter
        .values()
        .map(|it| it.as_array().map_or(1, Vec::len))
        .sum()
}

/// About the nanoseconds that a search takes among 100,000 rooms.
pub(crate) fn cost(filter: &Filter) -> u64 {
    2000 * (value_count(filter) as u64 + 2)
}

pub(crate) fn check(filter: &Filter) -> Checked {
    ensure!(
        filter.len() <= MAX_KEYS,
        InvalidFilter,
        "a match has at most {MAX_KEYS} keys"
    );

    ensure!(
        value_count(filter) <= MAX_VALUES,
        InvalidFilter,
        "a match has at most {MAX_VALUES} values in all"
    );
    for (key, value) in filter {
        ensure!(
            (1..=MAX_KEY_BYTES).contains(&key.len()),
            InvalidFilter,
            "a match's key is 1 to {MAX_KEY_BYTES} bytes"
        );
        if let Some(flaw) = flaw(value) {
            let text = format!("the match for {key:?} {flaw}");
            return Err(Refusal::new(ErrorCode::InvalidFilter, text));
        }
    }
    Ok(())
}

fn flaw(value: &Value) -> Option<&'static str> {
    match Condition::of(value) {
        Condition::OneOf([]) => Some("has an empty set of values"),
        Condition::OneOf(values) => (values.iter().any(|it| Scalar::of(it).is_none()))
            .then_some("must be text, a number, true or false, an array of those, or a range"),
        Condition::Between(min, max) => {
            let ends = min.iter().chain(&max).count();
            if ends == 0 || value.as_object().is_some_and(|range| range.len() != ends) {
                return Some("is a range, which has a number as its min, its max or both");
            }
            let (min, max) = bounds(min, max);
            (min > max).then_some("has a min above its max")
        }
    }
}

pub(crate) fn fits(filter: &Filter, property: impl Fn(&str) -> Option<Value>) -> bool {
    (filter.iter())
        .all(|(key, it)| property(key).is_some_and(|value| Condition::of(it).accepts(&value)))
}

/// Makes a new room's properties fit the match that found no room, so that the same match finds it.
pub(crate) fn satisfy(filter: &Filter, properties: &mut Properties) {
    for (key, value) in filter {
        let condition = Condition::of(value);
        if !properties.get(key).is_some_and(|it| condition.accepts(it)) {
            properties.insert(key.clone(), condition.example());
        }
    }
}
