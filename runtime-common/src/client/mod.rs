//! The core's clients, joined to sockets.
