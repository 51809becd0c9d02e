//! Each adapter with its real engine, through a real server.

mod replicon;
mod rollback;
mod without_dtls;
