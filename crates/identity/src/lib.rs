//! What a person signs in with, and the steps that a sign-in goes through.
//!
//! Time and randomness are arguments, but for a passkey's challenge, which its library draws.

mod account;
mod flow;
pub mod passkey;
pub mod password;
mod recovery;
mod throttle;
mod totp;

pub use account::{Account, fold};
pub use flow::{First, Proof, Second, Stage, Step};
pub use recovery::RecoveryCodes;
pub use throttle::Throttle;
pub use totp::Totp;
