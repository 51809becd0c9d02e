//! Counters indexed by a small enum.

use std::fmt;
use std::marker::PhantomData;

/// A closed set of names, fit to label a metric.
pub trait Label: Copy + 'static {
    /// Every value, in the order of [`Label::index`].
    const ALL: &'static [Self];

    /// The value's position in [`Label::ALL`].
    fn index(self) -> usize;

    /// The value's name, in snake case.
    fn name(self) -> &'static str;
}

/// Defines an enum that implements [`Label`] and `Display`.
#[doc(hidden)]
#[macro_export]
macro_rules! __labels {
    (
        $(#[$doc:meta])*
        $vis:vis enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $label:literal,)+ }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        #[non_exhaustive]
        $vis enum $name { $($(#[$variant_doc])* $variant,)+ }

        impl $crate::Label for $name {
            const ALL: &'static [Self] = &[$(Self::$variant,)+];

            #[inline]
            fn index(self) -> usize {
                self as usize
            }

            fn name(self) -> &'static str {
                match self { $(Self::$variant => $label,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str($crate::Label::name(*self))
            }
        }
    };
}
pub(crate) use __labels as labels;

/// One count for each value of `L`.
#[derive(Clone, Eq, PartialEq)]
pub struct CounterSet<L> {
    counts: Box<[u64]>,
    label: PhantomData<L>,
}

impl<L: Label> CounterSet<L> {
    /// Adds `amount` to one count.
    #[inline]
    pub fn add(&mut self, label: L, amount: u64) {
        self.counts[label.index()] += amount;
    }

    /// One count.
    pub fn get(&self, label: L) -> u64 {
        self.counts[label.index()]
    }

    /// The sum of all counts.
    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Every label with its count.
    pub fn iter(&self) -> impl Iterator<Item = (L, u64)> + '_ {
        L::ALL.iter().copied().zip(self.counts.iter().copied())
    }
}

impl<L: Label> Default for CounterSet<L> {
    fn default() -> Self {
        Self {
            counts: vec![0; L::ALL.len()].into(),
            label: PhantomData,
        }
    }
}

impl<L: Label> fmt::Debug for CounterSet<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = self.iter().filter(|&(_, count)| count > 0);
        f.debug_map()
            .entries(counted.map(|(label, count)| (label.name(), count)))
            .finish()
    }
}
