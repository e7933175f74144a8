//! Cedar policies: parsing, indexing, deciding and explaining.
//!
//! Cedar evaluates every condition. This crate picks the rules whose scope matches,
//! turns ordinary JSON into Cedar values, and combines the results so that an error
//! never allows.

mod cases;
mod convert;
mod engine;
mod entity;
mod explain;
mod index;
mod memo;
mod outline;
mod pass;
mod question;
mod registry;
mod rules;
mod schema;
mod scopes;
mod search;
mod statement;
mod stored;
mod syntax;

pub use cases::Case;
pub use engine::Engine;
pub use entity::Entity;
pub use explain::{Citation, Explanation, Miss};
pub use outline::Outline;
pub use pass::{Limit, Pass};
pub use registry::Registry;
pub use rules::{RuleFiles, Rules};
pub use schema::Schema;
pub use search::Found;
pub use stored::Stored;
