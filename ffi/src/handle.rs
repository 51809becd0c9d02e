//! The life of an opaque handle.

use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, TryLockError};

use crate::arguments::required;
use crate::status::{Failure, Lf, Outcome, call};

/// Where a call writes a result.
pub(crate) type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// What C holds a pointer to. Its lock is never waited for: it catches overlapping calls, and
/// remembers a panic.
pub(crate) trait Handle {
    type State: Send;

    fn state(&self) -> &Mutex<Self::State>;
}

pub(crate) fn enter<H: Handle>(handle: Option<&H>) -> Outcome<MutexGuard<'_, H::State>> {
    let state = required(handle, "the handle")?.state();
    state.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => {
            Failure(Lf::ErrorBusy, "the handle is inside another call".into())
        }
        TryLockError::Poisoned(_) => Failure(Lf::ErrorPanic, "an earlier call panicked".into()),
    })
}

/// Gives C a new handle, or null if that fails.
pub(crate) fn create<H>(out: Out<'_, *mut H>, make: impl FnOnce() -> Outcome<H>) -> Lf {
    call(|| {
        let out = required(out, "the place for the handle")?.write(std::ptr::null_mut());
        *out = Box::into_raw(Box::new(make()?));
        Ok(())
    })
}

pub(crate) unsafe fn free<H: Handle>(handle: *mut H) -> Lf {
    call(|| match enter(handle.as_ref()).map(drop) {
        _ if handle.is_null() => Ok(()),
        Err(busy @ Failure(Lf::ErrorBusy, _)) => Err(busy),
        _ => {
            drop(Box::from_raw(handle));
            Ok(())
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Handle for Mutex<()> {
        type State = ();

        fn state(&self) -> &Self {
            self
        }
    }

    #[test]
    fn a_panic_becomes_an_error_and_leaves_a_handle_that_can_only_be_freed() {
        let handle = Box::leak(Box::new(Mutex::new(())));
        let panicking = || enter(Some(&*handle)).map(|_inside| panic!("a bug"));
        assert_eq!(call(panicking), Lf::ErrorPanic);
        assert_eq!(call(|| enter(Some(&*handle)).map(drop)), Lf::ErrorPanic);
        // SAFETY: it came from a box, and is not used again.
        assert_eq!(unsafe { free(handle) }, Lf::Ok);
    }
}
