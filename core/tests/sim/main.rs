//! The simulator, and the faults that it has found.
