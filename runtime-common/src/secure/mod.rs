//! Certificates, TLS and DTLS.
