//! The secret that takes a seat back, which changes each time that it is used.

use subtle::ConstantTimeEq;

/// A token and the one that it replaced. The answer that holds a new token may be lost, so the old
/// one works until its owner is known to have the new one.
#[derive(Clone, Copy)]
pub(crate) struct RotatingToken<const N: usize> {
    current: [u8; N],
    previous: Option<[u8; N]>,
    is_confirmed: bool,
}

impl<const N: usize> RotatingToken<N> {
    /// `previous` is the token that was shown to get this one.
    pub fn new(current: [u8; N], previous: Option<[u8; N]>) -> Self {
        Self {
            current,
            previous,
            is_confirmed: false,
        }
    }

    pub fn current(&self) -> [u8; N] {
        self.current
    }

    pub fn is_current(&self, shown: [u8; N]) -> bool {
        self.current.ct_eq(&shown).into()
    }

    /// Whether `shown` was replaced, and still works.
    pub fn is_previous(&self, shown: [u8; N]) -> bool {
        !self.is_confirmed && self.replaced(shown)
    }

    pub fn is_spent(&self, shown: [u8; N]) -> bool {
        self.replaced(shown) && !self.accepts(shown)
    }

    pub fn accepts(&self, shown: [u8; N]) -> bool {
        self.is_current(shown) || self.is_previous(shown)
    }

    /// The owner has the current token, so the previous one is spent.
    #[inline]
    pub fn confirm(&mut self) {
        self.is_confirmed = true;
    }

    fn replaced(&self, shown: [u8; N]) -> bool {
        self.previous.is_some_and(|it| it.ct_eq(&shown).into())
    }
}
