//! Why a presentation is refused.

use hearthgate_types::quoted;
use jiff::Timestamp;
use jiff::civil::Date;
use smol_str::SmolStr;

use crate::{Flaw, Presentation, Site};

/// Why a presentation is refused. Its text is for the holder.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// It is past the limit, and was not read.
    #[error("the presentation is larger than {} bytes", Presentation::BYTES)]
    Oversized,
    /// It cannot be read, or its parts do not go together.
    #[error("the presentation is malformed: {0}")]
    Malformed(String),
    /// It was made for another home.
    #[error("the presentation is for another audience; this home is {0}")]
    OtherAudience(Site),
    /// It was made for another request.
    #[error("the presentation signs another method, path or body")]
    OtherCall,
    /// Its credentials show different pseudonyms.
    #[error("the credentials belong to different holders")]
    Pooled,
    /// A credential's issuer is not listed.
    #[error("this home does not trust the issuer {}", quoted(.0))]
    UnknownIssuer(SmolStr),
    /// A credential's issuer is listed, but not for an attribute that it discloses.
    #[error("the issuer {issuer} is not trusted for the attribute {}", quoted(.attribute))]
    NotVouched {
        /// Its name.
        issuer: SmolStr,
        /// The attribute.
        attribute: SmolStr,
    },
    /// A credential's period is over. One that is revoked ends like this too.
    #[error("the credential from {issuer} expired at {at}: it is revoked, or must be renewed")]
    Expired {
        /// Its issuer's name.
        issuer: SmolStr,
        /// The end of its period.
        at: Timestamp,
    },
    /// A credential's period has not begun.
    #[error("the credential from {0} is not valid yet")]
    Early(SmolStr),
    /// A credential is for one day, and that is not today.
    #[error("the credential from {issuer} is for {day}, not for today")]
    OtherDay {
        /// Its issuer's name.
        issuer: SmolStr,
        /// Its day.
        day: Date,
    },
    /// A proof is ill formed or false.
    #[error("the proof of the credential from {issuer} is refused: {flaw}")]
    Proof {
        /// Its issuer's name.
        issuer: SmolStr,
        /// What is wrong with it.
        flaw: Flaw,
    },
}
