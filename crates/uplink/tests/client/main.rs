//! The client against the real server, over a ledger whose blocks the test signs.

#![cfg(test)]

mod guards;
mod lies;
mod network;
mod proofs;
mod serving;
