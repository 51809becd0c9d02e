//! The backend's API and webhooks, on real processes and against outside software.
#![cfg(all(feature = "outside", unix))]

mod access;
#[expect(dead_code)]
#[path = "../cluster/cluster.rs"]
mod cluster;
mod outside;
mod routes;
mod support;
mod webhooks;
