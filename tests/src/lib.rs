//! What the socket tests share: a test is written once, and runs against every way to serve.
//!
//! ```
//! lanternfish_tests::on_every_driver(|setup| {
//!     let server = setup.start();
//!     assert_eq!(server.get("/health").body, "OK");
//! });
//! ```

mod certificate;
mod http;
#[cfg(target_os = "linux")]
pub mod network;
pub mod official;
mod place;
mod program;
mod server;
mod serving;

pub use certificate::Certificate;
pub use http::Reply;
pub use place::socket_towards;
pub use program::Program;
pub use server::{
    Driver, Setup, TestServer, WebSocket, on_every_driver, on_every_udp_path, on_xdp,
};
pub use serving::{Serving, find, lines};

use std::thread;
use std::time::{Duration, Instant};

/// How long a test waits for something that must happen.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// Returns once `condition` holds. Panics, naming `what`, if it does not within [`PATIENCE`].
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(2));
    }
}
