//! How every call ends: a code, a message, and never a panic.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use lanternfish_core::rooms::ClientError;
use lanternfish_core::{ConfigError, crossplay, neon};

/// The outcome of a call. Errors are negative.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(C)]
pub enum Lf {
    /// It is done.
    Ok = 0,
    /// A poll or a lookup found nothing.
    None = 1,
    /// An argument is null, out of range or malformed, or the call does not suit this handle.
    ErrorArgument = -1,
    /// The buffer is too small. Its `length` is set, and a poll keeps its item for the next call.
    ErrorBuffer = -2,
    /// The client is not in the session or room that this needs: not yet, not now or no longer.
    ErrorState = -3,
    /// The message is over its limit.
    ErrorTooLarge = -4,
    /// Too much is waiting to be sent. Try again later.
    ErrorBacklog = -5,
    /// The system failed, or the server cannot be reached or trusted. Free the handle.
    ErrorIo = -6,
    /// The handle is inside another call: on another thread, or the one that made this callback.
    ErrorBusy = -7,
    /// A bug in Lanternfish. The handle can only be freed.
    ErrorPanic = -8,
}

pub(crate) struct Failure(pub Lf, pub String);

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Why this thread's last failed call failed. It is never NULL, and lasts until another fails.
#[unsafe(no_mangle)]
pub extern "C" fn lf_last_error() -> *const c_char {
    let message = LAST_ERROR.try_with(|message| message.borrow().as_ptr());
    message.unwrap_or(c"".as_ptr())
}

/// The version of this header, as 1,000,000 × major + 1,000 × minor + patch.
pub const LF_VERSION: u32 = 1000;

/// The library's version, in the form of `LF_VERSION`.
#[unsafe(no_mangle)]
pub extern "C" fn lf_version() -> u32 {
    LF_VERSION
}

/// Runs a call that may find nothing.
pub(crate) fn find(body: impl FnOnce() -> Outcome<bool>) -> Lf {
    let panicked = |_| Err(Failure(Lf::ErrorPanic, "Lanternfish panicked".into()));
    match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked) {
        Ok(true) => Lf::Ok,
        Ok(false) => Lf::None,
        Err(Failure(status, message)) => {
            let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
            // A thread that is ending has nowhere to keep it.
            let _ = LAST_ERROR.try_with(|last| last.replace(message));
            status
        }
    }
}

/// Runs a call.
pub(crate) fn call(body: impl FnOnce() -> Outcome) -> Lf {
    find(|| body().map(|()| true))
}

pub(crate) fn invalid(problem: impl Display) -> Failure {
    Failure(Lf::ErrorArgument, problem.to_string())
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        invalid(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let status = match error.kind() {
            io::ErrorKind::InvalidInput => Lf::ErrorArgument,
            io::ErrorKind::NotConnected => Lf::ErrorState,
            _ => Lf::ErrorIo,
        };
        Self(status, error.to_string())
    }
}

impl From<neon::SendError> for Failure {
    fn from(error: neon::SendError) -> Self {
        let status = match error {
            neon::SendError::ReservedType => Lf::ErrorArgument,
            neon::SendError::TooLarge => Lf::ErrorTooLarge,
            neon::SendError::Backlog => Lf::ErrorBacklog,
            _ => Lf::ErrorState,
        };
        Self(status, error.to_string())
    }
}

impl From<crossplay::SendError> for Failure {
    fn from(error: crossplay::SendError) -> Self {
        let status = match error {
            crossplay::SendError::NoSuchChannel => Lf::ErrorArgument,
            crossplay::SendError::TooLarge => Lf::ErrorTooLarge,
            crossplay::SendError::Backlog => Lf::ErrorBacklog,
            _ => Lf::ErrorState,
        };
        Self(status, error.to_string())
    }
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        let status = match error {
            ClientError::Json(_) | ClientError::NotAnObject(_) => Lf::ErrorArgument,
            ClientError::TooLarge | ClientError::RequestTooLarge { .. } => Lf::ErrorTooLarge,
            ClientError::Backlog => Lf::ErrorBacklog,
            _ => Lf::ErrorState,
        };
        Self(status, error.to_string())
    }
}
