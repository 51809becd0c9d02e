//! Writes and reads the JSON of properties, filters and checkpoints, for programs with no JSON library.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::mem::MaybeUninit;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::arguments::{choice, required, slice, text};
use crate::handle::Out;
use crate::output::LfBuffer;
use crate::status::{Lf, Outcome, call, find, invalid};

/// What a property holds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(C)]
pub enum LfValueKind {
    /// `text`.
    Text,
    /// `number`.
    Number,
    /// False if `number` is 0, and otherwise true.
    Bool,
    /// Nothing. In a change, it removes the key.
    Null,
    /// Any JSON value, in `text`. Arrays, objects and text with a NUL in it are read as this.
    Json,
    /// In a filter: from `number` to `max`, either of which may be infinite.
    Range,
}

/// A key and its value.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct LfProperty {
    /// The key.
    pub key: *const c_char,
    /// An `LfValueKind`.
    pub kind: u32,
    /// The text. In a property that was read, any other kind has its JSON here.
    pub text: *const c_char,
    /// The number.
    pub number: f64,
    /// The end of a range.
    pub max: f64,
}

/// Writes properties or a filter as a JSON object. A key that is given more than once gets an array of
/// its values, which in a filter means any of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_json_from_properties(
    properties: *const LfProperty,
    count: usize,
    json: Option<&mut LfBuffer>,
) -> Lf {
    call(|| {
        let mut values = BTreeMap::<_, Vec<_>>::new();
        for property in slice(properties, count, "properties")? {
            let key = text(property.key, "a property's key")?;
            values.entry(key).or_default().push(value(property)?);
        }
        let object = values
            .into_iter()
            .map(|(key, mut values)| match values[..] {
                [_] => (key, values.remove(0)),
                _ => (key, values.into()),
            });
        required(json, "json")?.fill(Value::from_iter(object).to_string().as_bytes())
    })
}

/// Reads one key of a JSON object, or returns `LF_NONE`. The property points into `storage`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_json_property(
    json: *const c_char,
    key: *const c_char,
    property: Option<&mut MaybeUninit<LfProperty>>,
    storage: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let entry = object(json)?.remove_entry(text(key, "key")?);
        put_property(entry, property, storage)
    })
}

/// As `lf_json_property`, by position. It returns `LF_NONE` past the last key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_json_property_at(
    json: *const c_char,
    index: usize,
    property: Option<&mut MaybeUninit<LfProperty>>,
    storage: Option<&mut LfBuffer>,
) -> Lf {
    find(|| put_property(object(json)?.into_iter().nth(index), property, storage))
}

/// Writes bytes as a JSON string in base64. A checkpoint can hold 196,605 bytes in this way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_json_from_bytes(
    data: *const u8,
    length: usize,
    json: Option<&mut LfBuffer>,
) -> Lf {
    call(|| {
        let encoded = STANDARD.encode(slice(data, length, "data")?);
        required(json, "json")?.fill(format!("\"{encoded}\"").as_bytes())
    })
}

/// Reads what `lf_json_from_bytes` wrote.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_json_to_bytes(json: *const c_char, data: Option<&mut LfBuffer>) -> Lf {
    call(|| {
        let encoded: String = serde_json::from_str(text(json, "json")?).map_err(invalid)?;
        required(data, "data")?.fill(&STANDARD.decode(encoded).map_err(invalid)?)
    })
}

unsafe fn value(property: &LfProperty) -> Outcome<Value> {
    use LfValueKind::*;
    let given = || text(property.text, "a property's text");
    let kinds = [Text, Number, Bool, Null, Json, Range];
    Ok(match choice(property.kind, kinds, "a property's kind")? {
        Text => given()?.into(),
        Number => number(property.number)?,
        Bool => (property.number != 0.0).into(),
        Null => Value::Null,
        Json => serde_json::from_str(given()?).map_err(invalid)?,
        Range => {
            let ends = [("min", property.number), ("max", property.max)];
            let ends = ends.into_iter().filter(|(_, end)| !end.is_infinite());
            let ends = ends.map(|(name, end)| Ok((name.into(), number(end)?)));
            ends.collect::<Outcome<Map<_, _>>>()?.into()
        }
    })
}

/// A whole number has no fraction, so that other languages can read it as an integer.
fn number(number: f64) -> Outcome<Value> {
    match number {
        _ if !number.is_finite() => Err(invalid("a property's number is not finite")),
        _ if number as i64 as f64 == number => Ok(json!(number as i64)),
        _ => Ok(json!(number)),
    }
}

unsafe fn object<'a>(json: *const c_char) -> Outcome<BTreeMap<String, &'a RawValue>> {
    let mut object: BTreeMap<String, _> =
        serde_json::from_str(text(json, "json")?).map_err(invalid)?;
    // C would see only the start of such a key, and take it for another.
    object.retain(|key, _| !key.contains('\0'));
    Ok(object)
}

unsafe fn put_property(
    entry: Option<(String, &RawValue)>,
    out: Out<'_, LfProperty>,
    storage: Option<&mut LfBuffer>,
) -> Outcome<bool> {
    let (out, storage) = (required(out, "property")?, required(storage, "storage")?);
    let Some((key, json)) = entry else {
        return Ok(false);
    };
    let value = serde_json::from_str(json.get()).map_err(invalid)?;
    let (kind, text, number) = match &value {
        Value::String(text) if !text.contains('\0') => (LfValueKind::Text, text.as_str(), None),
        Value::Number(number) => (LfValueKind::Number, json.get(), number.as_f64()),
        &Value::Bool(flag) => (LfValueKind::Bool, json.get(), Some(flag.into())),
        Value::Null => (LfValueKind::Null, json.get(), None),
        _ => (LfValueKind::Json, json.get(), None),
    };
    storage.fill(format!("{key}\0{text}").as_bytes())?;
    out.write(LfProperty {
        key: storage.data.cast(),
        kind: kind as u32,
        text: storage.data.add(key.len() + 1).cast(),
        number: number.unwrap_or(0.0),
        max: 0.0,
    });
    Ok(true)
}
