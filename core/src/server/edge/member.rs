//! What only members send: checked as far as a connection can, then made a command to the room.

use unicode_normalization::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;

use super::Connection;
use crate::rooms::wire::{
    Activity, ClientMessage, ErrorCode, Json, MAX_REQUEST_DEPTH, Request, validate_json,
};
use crate::server::Context;
use crate::server::messages::{Body, Checked, Command, Refusal, ensure};
use crate::{Config, Frame};

/// In characters as a reader counts them.
const MAX_NAME_LEN: usize = 32;
/// Room for that many of the longest emoji.
const MAX_NAME_BYTES: usize = 1200;
const MAX_REASON_BYTES: usize = 256;
/// More than the message around a checkpoint takes.
const ENVELOPE_BYTES: usize = 256;

/// The longest message that can be accepted. Only a checkpoint may be over `max_message_size`.
pub(crate) fn longest_message(config: &Config, from_member: bool) -> usize {
    let checkpoint = config.security.max_checkpoint_bytes + ENVELOPE_BYTES;
    (config.security.max_message_size).max(if from_member { checkpoint } else { 0 })
}

impl Connection {
    /// Reads a message that is too long for anything but a checkpoint.
    #[cold]
    pub(super) fn read_checkpoint(
        &self,
        cx: &Context<'_, '_>,
        frame: Frame<'_>,
    ) -> Checked<ClientMessage> {
        let message = match frame {
            Frame::Text(text) if self.profile.has_crossplay() => text.parse().ok(),
            _ => None,
        };
        let limit = cx.config.security.max_message_size;
        let too_large = || {
            Refusal::new(
                ErrorCode::MessageTooLarge,
                format!("a message is at most {limit} bytes"),
            )
        };
        let is_checkpoint = |message: &ClientMessage| {
            matches!(
                message,
                ClientMessage::SetRoomState { .. }
                    | ClientMessage::Request {
                        request: Request::SaveCheckpoint(_),
                        ..
                    }
            )
        };
        message.filter(is_checkpoint).ok_or_else(too_large)
    }

    pub(super) fn check_member(&self) -> Checked {
        ensure!(
            self.profile.has_crossplay(),
            InvalidInput,
            "that message needs the crossplay capability"
        );
        Ok(())
    }

    pub(super) fn heartbeat(&mut self, id: u32, activity: Activity) -> Checked<Body<'static>> {
        self.check_member()?;
        let body = self.act(Command::Heartbeat(id, activity))?;
        self.is_paused = activity != Activity::Active;
        Ok(body)
    }

    pub(super) fn request(
        &mut self,
        cx: &Context<'_, '_>,
        id: u32,
        request: Request,
    ) -> Checked<Body<'static>> {
        match &request {
            Request::SaveCheckpoint(state) => self.check_checkpoint(cx, state)?,
            Request::Kick {
                reason: Some(reason),
                ..
            }
            | Request::Ban {
                reason: Some(reason),
                ..
            } => check_reason(Some(reason))?,
            _ => {}
        }
        self.act(Command::Request(id, Box::new(request)))
    }

    pub(super) fn check_checkpoint(&mut self, cx: &Context<'_, '_>, state: &Json) -> Checked {
        let (len, limit) = (
            state.as_str().len(),
            cx.config.security.max_checkpoint_bytes,
        );
        ensure!(
            len <= limit,
            MessageTooLarge,
            "a checkpoint is at most {limit} bytes"
        );
        ensure!(
            validate_json(state.as_str(), MAX_REQUEST_DEPTH).is_ok(),
            InvalidInput,
            "a checkpoint is nested at most {MAX_REQUEST_DEPTH} deep"
        );
        self.spend_bytes(cx, len)
    }
}

/// Checks a member's name, and removes the spaces around it.
pub(super) fn normalise_name(name: &mut String) -> Checked {
    *name = name.trim().into();
    ensure!(
        name.len() <= MAX_NAME_BYTES && name.graphemes(true).count() <= MAX_NAME_LEN,
        InvalidPlayerName,
        "a name is at most {MAX_NAME_LEN} characters"
    );
    let breaks_line = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    ensure!(
        !name.contains(breaks_line),
        InvalidPlayerName,
        "a name cannot contain line breaks or control characters"
    );
    ensure!(
        !name.contains(|c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')),
        InvalidPlayerName,
        "a name cannot contain characters that change the direction of text"
    );
    ensure!(
        name.contains(is_visible),
        InvalidPlayerName,
        "a name cannot be blank"
    );
    Ok(())
}

fn is_visible(c: char) -> bool {
    let is_filler = matches!(
        c,
        '\u{ad}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{206f}'
            | '\u{2800}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}' | '\u{e0000}'..='\u{e0fff}'
    );
    !(is_filler || c.is_whitespace() || is_combining_mark(c))
}

pub(crate) fn check_reason(reason: Option<&str>) -> Checked {
    let fits = reason.is_none_or(|reason| reason.len() <= MAX_REASON_BYTES);
    ensure!(
        fits,
        InvalidInput,
        "a reason is at most {MAX_REASON_BYTES} bytes"
    );
    Ok(())
}
