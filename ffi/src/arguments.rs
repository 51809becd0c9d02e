//! Checks on what C passes in. Each takes the argument's name, for the error.

use std::ffi::{CStr, c_char};
use std::io;

use lanternfish_core::rooms::wire::Uuid;
use lanternfish_core::{Frame, Seed};

use crate::status::{Outcome, invalid};

pub(crate) fn required<T>(value: Option<T>, name: &str) -> Outcome<T> {
    value.ok_or_else(|| invalid(format_args!("{name} is null")))
}

pub(crate) unsafe fn slice<'a, T>(data: *const T, length: usize, name: &str) -> Outcome<&'a [T]> {
    match length {
        0 => Ok(&[]),
        _ if length > isize::MAX as usize / size_of::<T>() => {
            Err(invalid(format_args!("{name} has an impossible length")))
        }
        _ => required(
            (!data.is_null()).then(|| std::slice::from_raw_parts(data, length)),
            name,
        ),
    }
}

pub(crate) unsafe fn optional_text<'a>(
    text: *const c_char,
    name: &str,
) -> Outcome<Option<&'a str>> {
    let text = (!text.is_null()).then(|| utf8(CStr::from_ptr(text).to_bytes(), name));
    text.transpose()
}

pub(crate) unsafe fn text<'a>(text: *const c_char, name: &str) -> Outcome<&'a str> {
    required(optional_text(text, name)?, name)
}

pub(crate) unsafe fn player_id(id: *const c_char, name: &str) -> Outcome<Uuid> {
    let id = text(id, name)?.parse();
    id.map_err(|_| invalid(format_args!("{name} is not a player's id")))
}

/// An enum arrives as a number, since C can pass any. `values` are in the order of its variants.
pub(crate) fn choice<T, const N: usize>(given: u32, values: [T; N], name: &str) -> Outcome<T> {
    let value = values.into_iter().nth(given as usize);
    value.ok_or_else(|| invalid(format_args!("{name} is not one of its enum's values")))
}

/// A later version may give these fields a meaning, so a program must not get away with junk in them.
pub(crate) fn check_reserved(reserved: &[u64], name: &str) -> Outcome {
    match reserved.iter().all(|&word| word == 0) {
        true => Ok(()),
        false => Err(invalid(format_args!(
            "{name} was not zeroed, or needs a newer Lanternfish"
        ))),
    }
}

pub(crate) fn frame(is_text: bool, data: &[u8]) -> Outcome<Frame<'_>> {
    match is_text {
        true => utf8(data, "a text frame").map(Frame::Text),
        false => Ok(Frame::Binary(data)),
    }
}

pub(crate) unsafe fn seed(given: *const u8) -> Outcome<Seed> {
    let mut seed = Seed::default();
    match given.cast::<Seed>().as_ref() {
        Some(given) => seed = *given,
        None => getrandom::fill(&mut seed).map_err(|error| io::Error::other(error.to_string()))?,
    }
    Ok(seed)
}

fn utf8<'a>(bytes: &'a [u8], name: &str) -> Outcome<&'a str> {
    str::from_utf8(bytes).map_err(|_| invalid(format_args!("{name} is not UTF-8")))
}
