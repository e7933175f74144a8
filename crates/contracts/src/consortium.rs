//! The ledger that organisations share: who takes part, the shared policy, orders, checkpoints and audits.
//!
//! [`Contracts::execute`] is deterministic, like [`crate::execute`], and needs no block hash or height.
//! Validators hash its outcome, so no text in one may depend on the machine that made it.
//!
//! | Keys | Hold | Read by |
//! |---|---|---|
//! | `common/` | Members, their users, validators, the shared policy, resources and limits | Everyone |
//! | `home/NAME/` | A gateway, its devices, its last checkpoint and the orders that it was sent | That gateway |
//! | `order/MEMBER/` | A member's orders | That member's users |
//! | `learning/`, `rounds/` | Federated tasks | See [`learning`] |
//! | Any other | Signers, motions, what each limit has given out, and earlier terms | Members |

pub mod anchors;
mod call;
pub mod decisions;
mod envelope;
mod free_values;
pub mod governance;
pub mod homes;
pub mod learning;
pub mod limits;
pub mod orders;
pub mod signers;
mod stamps;
pub mod terms;
mod work;

pub use call::{Answer, Call};
pub use envelope::{ENVELOPE_BYTES, Envelope, Inadmissible, Verified};
pub use governance::{found, validators};
use hearthgate_types::quoted;
use jiff::Timestamp;
pub use signers::{admit, may_read};

use self::signers::{Role, Signer};
use self::terms::Judges;
use self::work::Work;
use crate::{Rejection, State, Writes};

/// The part of the state that every participant may read, and that each gateway keeps a replica of.
pub const COMMON: &str = "common/";

/// What the host vouches for while a transaction runs.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// The block's time.
    pub time: Timestamp,
    /// Random bytes that the sender could not know when it signed.
    ///
    /// A host has none if a sender can try a transaction and drop it, and so could try for an audit that suits it.
    /// A checkpoint then draws nothing, and the host passes each row that it reads through [`anchors::draw`].
    pub beacon: Option<[u8; 32]>,
}

/// What a transaction did.
#[derive(Debug)]
pub struct Executed {
    /// The keys that it sets or removes.
    pub writes: Writes,
    /// Its [`Answer`].
    pub outcome: Vec<u8>,
    /// The [`decisions::Minimal`] entry to keep for good, if it was a full evaluation.
    pub entry: Option<Vec<u8>>,
}

/// Runs transactions. It keeps parsed policies between them, and nothing that changes a result.
#[derive(Default)]
pub struct Contracts {
    judges: Judges,
}

impl Contracts {
    /// Runs one transaction. A call that is refused uses up its stamp, and changes nothing else.
    pub fn execute(&self, state: &dyn State, verified: &Verified, moment: Moment) -> Result<Executed, Inadmissible> {
        let (signer, stamps) = signers::authorise(state, verified, moment.time)?;
        let mut work = Work::new(state, moment, verified);
        let answer = match self.dispatch(&mut work, &signer, verified.call()) {
            Ok(answer) => answer,
            Err(Rejection::State(error)) => return Err(error.into()),
            Err(refusal) => {
                work = Work::new(state, moment, verified);
                Answer::Refused(refusal.to_string())
            }
        };
        let Work { mut writes, entry, .. } = work;
        stamps.save(&mut writes);
        Ok(Executed { writes, outcome: crate::state::encode("the outcome", &answer)?, entry })
    }

    fn dispatch(&self, work: &mut Work<'_>, signer: &Signer, call: &Call) -> Result<Answer, Rejection> {
        let (name, member) = (&signer.name, &signer.member);
        let what = match (signer.role, call) {
            (_, Call::Nothing) => String::new(),
            (_, Call::Register(registration)) => signers::register(work, registration)?,
            (_, Call::Accuse(accusation)) => anchors::accuse(work, accusation)?,
            (_, Call::Learning(step)) => learning::take(work, signer, step)?,
            (Role::Member, Call::Revoke(role, whom)) => signers::revoke(work, member, *role, whom)?,
            (Role::Member, Call::Propose(motion)) => governance::propose(work, member, motion)?,
            (Role::Member, Call::Approve(id)) => governance::approve(work, member, id)?,
            (Role::Member, Call::Set(setting)) => governance::steward(work, member, setting)?,
            (Role::Member | Role::User, Call::Order(order)) => orders::send(work, signer, order)?,
            (Role::Gateway, Call::Leave) => signers::revoke(work, member, Role::Gateway, name)?,
            (Role::Gateway, Call::Share(devices)) => homes::share(work, name, devices)?,
            (Role::Gateway, Call::Report(report)) => orders::report(work, name, report)?,
            (Role::Gateway, Call::SubmitPrediction(checkpoint)) => anchors::submit(work, name, checkpoint)?,
            (Role::Gateway, Call::Open(openings)) => anchors::open(work, &self.judges, name, openings)?,
            (Role::Gateway, Call::FullEvaluateRequest(ask)) => {
                return decisions::evaluate(work, &self.judges, name, ask).map(Answer::Verdict);
            }
            (role, _) => return Err(refuse(name, format_args!("a {role} cannot make this call"))),
        };
        Ok(Answer::Done(what))
    }
}

/// Proven rows, as a state that this module's readers take.
pub fn rows<'a>(proven: impl Iterator<Item = &'a hearthgate_chain::Row>) -> crate::Rows {
    proven.map(|(key, value)| (String::from_utf8_lossy(key).into_owned(), value.clone())).collect()
}

/// Refuses a name of a member, user, home, limit or order that could not be part of a key.
pub fn check_name(name: &str) -> Result<(), hearthgate_types::Problem> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.is_empty() || name.len() > 64 || !name.bytes().all(plain) {
        let cause = "a name in a consortium takes 1 to 64 of the letters a to z, digits, dots, dashes and underscores";
        return Err(hearthgate_types::Problem::new(quoted(&name), cause));
    }
    Ok(())
}

fn refuse(place: impl std::fmt::Display, cause: impl std::fmt::Display) -> Rejection {
    hearthgate_types::Problem::new(format_args!("{:.200}", place.to_string()), cause).into()
}
