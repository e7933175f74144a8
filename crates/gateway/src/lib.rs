//! A home, and the path that each request takes through it.
//!
//! [`Home`] is the folder: settings, keys and the ledger. [`Gateway`] runs on one, and decides.

mod accounts;
mod audit;
mod authority;
mod backup;
mod caller;
mod certificates;
mod clock;
mod command;
mod consortium;
mod counts;
mod endings;
mod error;
mod flood;
mod founding;
mod gateway;
mod hold;
mod home;
mod household;
mod keys;
pub mod learning;
mod live;
mod metrics;
mod model;
mod proofs;
mod recorder;
pub mod records;
mod removal;
mod replay;
mod report;
mod reserve;
mod restore;
mod rotation;
pub mod settings;
mod signed;
mod snapshot;
pub mod starter;
mod tls;
mod upkeep;
mod view;
mod visits;

pub use accounts::{
    AccountError, Accounts, Admitted, Amendment, Evidence, Invitation, Notice, Overview, PasskeyAnswer, Profile,
    Session, SessionId, Shown, Visitor,
};
pub use audit::Audit;
pub use authority::{Authority, Identity};
pub use backup::BackedUp;
pub use caller::Credential;
pub use certificates::{Applicant, Rights};
pub use clock::Clock;
pub use command::{Allowed, Command, Refused, Ruling};
pub use consortium::{Joined, Network, Outside, Pending, Progress, Reading, Run, Status};
pub use error::{HomeError, Refusal};
pub use gateway::Gateway;
pub use hold::{Approver, Delivery, Hold};
pub use home::{Committed, Home, Lease};
pub use household::{
    Activity, Charts, Control, Device, DeviceDetails, Entrance, GuestPass, Household, Offer, Offers, PREVIEW_RECORDS,
    Person, Record, Roster, Story,
};
pub use model::{Adopt, Models, Scoring, Trained};
pub use proofs::{read_keys, read_proof};
pub use recorder::Recorded;
pub use removal::Erased;
pub use replay::{Difference, Differences};
pub use restore::{Restored, Unchanged};
pub use settings::{HttpSettings, Settings};
pub use signed::{Signature, Signed};
pub use snapshot::Snapshot;
pub use tls::Tls;
pub use view::Epoch;
pub use visits::{Arrival, Presented, Turned, Visited, recheck};
