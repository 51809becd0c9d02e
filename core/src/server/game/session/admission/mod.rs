//! How a client gets a seat in a session that has a Neon host. The host decides, but its answer does
//! not say whom it is for. So the relay asks about one client at a time, between two pings.
//!
//! ```text
//! client                relay                          host
//!   │ CONNECT_REQUEST     │                              │
//!   ├────────────────────►│ `enqueue`: limits, repeats   │
//!   │                     │ `queue`: waits its turn      │
//!   │                     │ `ask_host`: PING, the request, PING
//!   │                     ├─────────────────────────────►│
//!   │                     │   PONG, CONNECT_ACCEPT, PONG │
//!   │                     │◄─────────────────────────────┤
//!   │                     │ `match_answer`: the pongs' numbers show whose answer it is
//!   │ CONNECT_ACCEPT, PING│ `apply_answer`: a seat, a denial or another attempt
//!   │◄────────────────────┤                              │
//!   │ PONG                │                              │
//!   ├────────────────────►│ the client's address is proved
//! ```

mod apply_answer;
mod ask_host;
mod enqueue;
pub(super) mod match_answer;
pub(super) mod queue;
