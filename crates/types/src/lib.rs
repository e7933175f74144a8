//! The words that every other crate shares: requests, decisions, ids and limits.

mod backoff;
mod batch;
mod binding;
mod bytes;
pub mod cells;
mod decision;
mod device;
mod entity;
pub mod files;
mod json;
pub mod limits;
mod order;
mod plain;
mod problem;
mod request;
mod scored;
pub mod terminal;
mod version;
mod when;
mod window;

pub use backoff::Backoff;
pub use batch::{Answer, Batch};
pub use binding::{Binding, Dialect};
pub use bytes::Bytes;
pub use decision::{Facts, Outcome, RecordIndex, Verdict};
pub use device::{DeviceId, DeviceKind, Watts};
pub use entity::EntityId;
pub use json::{Json, Object};
pub use order::{Intent, Order};
pub use problem::{Problem, Problems, Source, quoted};
pub use request::{Action, BadRequest, Party, Request, Target};
pub use scored::Scored;
pub use version::Versioned;
pub use when::{Direction, When};
pub use window::{Days, Hours};
