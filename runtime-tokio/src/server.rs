//! The server's event loops, as tasks.

use std::ops::ControlFlow;

use lanternfish_runtime::server::{self, Error, Handle, Settings, Worker};

use crate::TokioReactor;

/// Starts a server inside the current runtime, as one task for each worker.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), lanternfish_tokio::ServerError> {
/// let mut settings = lanternfish_tokio::Settings::default();
/// settings.udp.set_port(0);
/// settings.http.set_port(0);
/// let server = lanternfish_tokio::spawn(settings)?;
/// println!("relaying on {}", server.udp_addr());
/// server.shut_down();
/// server.stopped().await
/// # }
/// ```
///
/// # Panics
///
/// Outside a tokio runtime that has I/O and time enabled.
pub fn spawn(settings: Settings) -> Result<Handle, Error> {
    let (handle, workers) = server::start(settings, || Ok(TokioReactor::new()))?;
    for worker in workers {
        // Each wait yields, so the runtime's budget would only cut a turn's bookkeeping short.
        tokio::spawn(tokio::task::unconstrained(run(worker)));
    }
    Ok(handle)
}

async fn run(mut worker: Worker<TokioReactor>) {
    let mut ready = Vec::new();
    while let ControlFlow::Continue(deadline) = worker.turn(&ready) {
        worker.reactor().wait(deadline, &mut ready).await;
    }
}
