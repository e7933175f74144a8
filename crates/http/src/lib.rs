//! The HTTP API: OpenID AuthZEN 1.0, the log's proofs, health and metrics.

mod call;
mod commands;
mod evaluation;
mod proofs;
mod reply;
mod routes;
mod search;
mod server;

pub use server::{ServeError, Server};
