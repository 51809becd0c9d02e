//! Encryption, in memory and on a virtual clock.

mod dtls_handshake;
mod dtls_limits;
mod dtls_records;
mod identity;
mod support;
mod tls;
mod trust;
