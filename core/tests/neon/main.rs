//! The Neon relay, host and client on an in-memory network. `docs/neon.md` defines N1 to N11.

mod endpoints;
mod hosting;
mod joining;
mod keeping;
mod limits;
mod liveness;
mod net;
mod reconnecting;
mod reliable;
mod routing;
mod websocket;
mod wire;
