use std::ops::Range;

use lanternfish_core::Time;

/// Both encodings are an array that starts with a string of 12 hexadecimal digits, which puts the
/// digits at the same place even after a server has converted or rebuilt the message.
const STAMP: Range<usize> = 2..14;
const ENTITY: &str = r#",{"id":17,"x":12.5,"y":-3.25}"#;

/// A message of a given size that says when it was due, in two encodings.
pub struct Payload {
    json: String,
    message_pack: Vec<u8>,
}

impl Payload {
    pub(crate) fn new(size: usize) -> Self {
        let digits = "0".repeat(STAMP.len());
        // Objects and numbers, as a game would send: one long string would flatter a parser.
        let room = size - STAMP.end - 2;
        let (entities, rest) = (ENTITY.repeat(room / ENTITY.len()), room % ENTITY.len());
        let padding = match rest.checked_sub(3) {
            Some(len) => format!(",\"{}\"", "x".repeat(len)),
            None => " ".repeat(rest),
        };
        let mut message_pack = [&[0x92, 0xac], digits.as_bytes()].concat();
        match size - STAMP.end {
            rest @ ..=16 => message_pack.push(0x90 + rest as u8 - 1),
            rest => message_pack.extend([0xdc].into_iter().chain((rest as u16 - 3).to_be_bytes())),
        }
        message_pack.resize(size, 42);
        Self {
            json: format!("[\"{digits}\"{entities}{padding}]"),
            message_pack,
        }
    }

    /// As JSON, which also serves where any bytes do.
    pub fn json(&self) -> &str {
        &self.json
    }

    pub(crate) fn message_pack(&self) -> &[u8] {
        &self.message_pack
    }

    /// The digits hold 78 hours.
    pub(crate) fn stamp(&mut self, due: Time) {
        let digits = format!("{:012x}", due.as_nanos() % (1 << 48));
        self.json.replace_range(STAMP, &digits);
        self.message_pack[STAMP].copy_from_slice(digits.as_bytes());
    }

    pub(crate) fn stamp_of(payload: &[u8]) -> Option<Time> {
        let digits = str::from_utf8(payload.get(STAMP)?).ok()?;
        u64::from_str_radix(digits, 16).ok().map(Time::from_nanos)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_is_exact_valid_and_stamped() {
        for size in (16..200).chain([32_000, 65_000]) {
            let (mut payload, due) = (Payload::new(size), Time::from_nanos(0xfeed_0123));
            payload.stamp(due);
            serde_json::from_str::<serde_json::Value>(payload.json()).unwrap();
            for bytes in [payload.json().as_bytes(), payload.message_pack()] {
                assert_eq!((bytes.len(), Payload::stamp_of(bytes)), (size, Some(due)));
            }
        }
    }
}
