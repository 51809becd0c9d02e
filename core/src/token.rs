//! The secret that takes a seat back, which changes each time that it is used.

use std::num::NonZeroU32;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// The first `N` bytes of the SHA-256 of some parts.
pub(crate) fn digest<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let hash = parts
        .iter()
        .fold(Sha256::new(), Sha256::chain_update)
        .finalize();
    std::array::from_fn(|index| hash[index])
}

/// A token or, with a salt, only its digest.
#[derive(Clone, Copy)]
pub(crate) struct Token<const N: usize> {
    pub bytes: [u8; N],
    pub salt: Option<NonZeroU32>,
}

impl<const N: usize> Token<N> {
    fn plain(bytes: [u8; N]) -> Self {
        Self { bytes, salt: None }
    }

    /// The form that may be stored. `salt` must differ from one seat to the next.
    pub fn hashed(self, salt: NonZeroU32) -> Self {
        match self.salt {
            Some(_) => self,
            None => Self {
                bytes: digest(&[&salt.get().to_le_bytes(), &self.bytes]),
                salt: Some(salt),
            },
        }
    }

    fn is(self, shown: [u8; N]) -> bool {
        let shown = Self::plain(shown);
        let shown = self.salt.map_or(shown, |salt| shown.hashed(salt));
        self.bytes.ct_eq(&shown.bytes).into()
    }
}

/// A token and the last `KEPT` that it replaced. The answer that holds a new token may be lost, so
/// the old ones work until their owner is known to have the new one.
#[derive(Clone, Copy)]
pub(crate) struct RotatingToken<const N: usize, const KEPT: usize = 1> {
    pub current: Token<N>,
    /// The latest first.
    pub previous: [Option<Token<N>>; KEPT],
    pub is_confirmed: bool,
}

impl<const N: usize, const KEPT: usize> RotatingToken<N, KEPT> {
    /// `shown` is the token that this one was given for.
    pub fn new(current: [u8; N], shown: Option<[u8; N]>) -> Self {
        let mut previous = [None; KEPT];
        previous[0] = shown.map(Token::plain);
        Self {
            current: Token::plain(current),
            previous,
            is_confirmed: false,
        }
    }

    pub fn rotate(&mut self, next: [u8; N]) {
        if std::mem::take(&mut self.is_confirmed) {
            self.previous = [None; KEPT];
        }
        self.previous.rotate_right(1);
        self.previous[0] = Some(std::mem::replace(&mut self.current, Token::plain(next)));
    }

    /// Replaces a token that never reached its owner, and keeps those before it.
    pub fn replace_unseen(&mut self, next: [u8; N]) {
        self.current = Token::plain(next);
    }

    /// Unknown after it has been stored, until its owner shows it to [`Self::learn`].
    pub fn current(&self) -> Option<[u8; N]> {
        self.current.salt.is_none().then_some(self.current.bytes)
    }

    pub fn learn(&mut self, shown: [u8; N]) {
        if self.is_current(shown) {
            self.current = Token::plain(shown);
        }
    }

    pub fn is_current(&self, shown: [u8; N]) -> bool {
        self.current.is(shown)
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

    /// The owner has the current token. Returns whether that spends any other.
    #[inline]
    pub fn confirm(&mut self) -> bool {
        !std::mem::replace(&mut self.is_confirmed, true) && self.previous[0].is_some()
    }

    fn replaced(&self, shown: [u8; N]) -> bool {
        self.previous.iter().flatten().any(|it| it.is(shown))
    }
}
