//! MessagePack as JSON, for recipients that did not ask for it.

use std::ops::Range;

use rmp::{Marker, decode};
use serde::Serialize;

use super::MAX_PAYLOAD_DEPTH;

/// Converts in two linear passes, with no tree. Keys come out sorted, as existing clients get them.
#[derive(Default)]
pub(crate) struct Converter {
    /// Where the value that starts at each offset ends.
    ends: Vec<usize>,
    /// The text of the keys of the maps being written. Each one's value follows it.
    keys: Vec<Range<usize>>,
    json: Vec<u8>,
}

struct NoJsonForm;

enum Item<'a> {
    Nil,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(&'a str),
    Array(u32),
    Map(u32),
}

impl Converter {
    /// The first value of `input` as JSON, if it has such a form.
    pub fn convert(&mut self, input: &[u8]) -> Option<&str> {
        self.ends.resize(input.len().max(self.ends.len()), 0);
        self.keys.clear();
        self.json.clear();
        self.measure(input, 0, MAX_PAYLOAD_DEPTH)?;
        self.write(input, 0).ok()?;
        str::from_utf8(&self.json).ok()
    }

    fn measure(&mut self, input: &[u8], start: usize, depth: u8) -> Option<usize> {
        let (item, mut at) = read(input, start)?;
        let children = match item {
            Item::Array(len) => Some(u64::from(len)),
            Item::Map(len) => Some(u64::from(len) * 2),
            _ => None,
        };
        if let Some(children) = children {
            let depth = depth.checked_sub(1)?;
            for _ in 0..children {
                at = self.measure(input, at, depth)?;
            }
        }
        self.ends[start] = at;
        Some(at)
    }

    fn write(&mut self, input: &[u8], start: usize) -> Result<(), NoJsonForm> {
        match read(input, start).ok_or(NoJsonForm)? {
            (Item::Nil, _) => self.scalar(()),
            (Item::Bool(value), _) => self.scalar(value),
            (Item::Integer(value), _) => self.scalar(value),
            (Item::Float(value), _) => self.scalar(value),
            (Item::Text(value), _) => self.scalar(value),
            (Item::Array(len), at) => self.write_array(input, at, len),
            (Item::Map(len), at) => self.write_map(input, at, len),
        }
    }

    fn write_array(&mut self, input: &[u8], mut at: usize, len: u32) -> Result<(), NoJsonForm> {
        self.json.push(b'[');
        for index in 0..len {
            self.json.extend((index > 0).then_some(b','));
            self.write(input, at)?;
            at = self.ends[at];
        }
        self.json.push(b']');
        Ok(())
    }

    fn write_map(&mut self, input: &[u8], mut at: usize, len: u32) -> Result<(), NoJsonForm> {
        let first = self.keys.len();
        for _ in 0..len {
            let Some((Item::Text(key), value)) = read(input, at) else {
                return Err(NoJsonForm);
            };
            self.keys.push(value - key.len()..value);
            at = self.ends[value];
        }
        self.keys[first..].sort_unstable_by_key(|key| (&input[key.clone()], key.start));
        self.json.push(b'{');
        for index in first..self.keys.len() {
            let key = self.keys[index].clone();
            self.json.extend((index > first).then_some(b','));
            self.scalar(str::from_utf8(&input[key.clone()]).map_err(|_| NoJsonForm)?)?;
            self.json.push(b':');
            self.write(input, key.end)?;
        }
        self.json.push(b'}');
        self.keys.truncate(first);
        Ok(())
    }

    fn scalar(&mut self, value: impl Serialize) -> Result<(), NoJsonForm> {
        serde_json::to_writer(&mut self.json, &value).map_err(|_| NoJsonForm)
    }
}

/// The scalar or container header at `start`, and where it ends.
fn read(input: &[u8], start: usize) -> Option<(Item<'_>, usize)> {
    let rest = &mut input.get(start..)?;
    let item = match Marker::from_u8(*rest.first()?) {
        Marker::Null => decode::read_nil(rest).ok().map(|()| Item::Nil)?,
        Marker::True | Marker::False => Item::Bool(decode::read_bool(rest).ok()?),
        Marker::F32 => Item::Float(decode::read_f32(rest).ok()?.into()),
        Marker::F64 => Item::Float(decode::read_f64(rest).ok()?),
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
            let len = decode::read_str_len(rest).ok()?;
            Item::Text(str::from_utf8(rest.split_off(..len as usize)?).ok()?)
        }
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
            Item::Array(decode::read_array_len(rest).ok()?)
        }
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
            Item::Map(decode::read_map_len(rest).ok()?)
        }
        // `bin` and `ext`, which JSON lacks, fail here.
        _ => Item::Integer(decode::read_int(rest).ok()?),
    };
    Some((item, input.len() - rest.len()))
}
