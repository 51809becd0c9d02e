//! Containers in which no single call does work in proportion to their size, and whose
//! observable order never depends on a hash.

mod index;
mod shards;
mod slab;
mod sparse;
mod table;
mod timers;

pub(crate) use index::Index;
pub(crate) use slab::{Key, Slab};
pub(crate) use sparse::{Empty, Sparse};
pub(crate) use table::Table;
pub(crate) use timers::Timers;

/// How many inputs are prefetched together.
pub(crate) const PREFETCH: usize = 32;

/// What one step of a prefetch has found.
pub(crate) type Step<T> = smallvec::SmallVec<[T; PREFETCH]>;
