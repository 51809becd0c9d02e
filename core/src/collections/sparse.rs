use std::ops::{Deref, DerefMut};

/// A value that most of its owners leave empty. It takes one pointer until it is first changed.
#[derive(Clone, Default)]
pub(crate) struct Sparse<T>(Option<Box<T>>);

/// What a [`Sparse`] reads as until it is changed.
pub(crate) trait Empty: Default + 'static {
    /// Equal to the default.
    const EMPTY: &'static Self;

    fn is_empty(&self) -> bool;
}

impl<T: Empty> From<T> for Sparse<T> {
    fn from(value: T) -> Self {
        Self((!value.is_empty()).then(|| Box::new(value)))
    }
}

impl<T: Empty> Deref for Sparse<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or(T::EMPTY)
    }
}

impl<T: Empty> DerefMut for Sparse<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.get_or_insert_default()
    }
}
