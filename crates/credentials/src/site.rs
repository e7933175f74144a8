//! The name of a home, as the audience of a presentation.

use std::fmt;
use std::str::FromStr;

use hearthgate_types::quoted;
use serde::{Deserialize, Serialize};

use crate::{fingerprint, is_fingerprint};

const AUTHORITY: &str = "site:";
const HTTPS: &str = "https://";

/// A home, named by what TLS proves about it: its own authority, or its public address.
///
/// A wallet works the name out from the connection and never takes a home's word for it. A home that
/// could pose as another would learn the holder's pseudonym there, and could pass the presentation on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Site(String);

impl Site {
    /// The home whose authority has this certificate, in DER.
    pub fn of_authority(der: &[u8]) -> Self {
        Self(format!("{AUTHORITY}{}", fingerprint(der)))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl FromStr for Site {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().trim_end_matches('/').to_ascii_lowercase();
        let is_address = |rest: &str| (1..=200).contains(&rest.len()) && rest.bytes().all(|it| it.is_ascii_graphic());
        if lower.strip_prefix(AUTHORITY).is_some_and(is_fingerprint)
            || lower.strip_prefix(HTTPS).is_some_and(is_address)
        {
            return Ok(Self(lower.strip_suffix(":443").unwrap_or(&lower).into()));
        }
        Err(format!("{} is not a site; `hearthgate visit site` prints a home's", quoted(&text)))
    }
}

impl TryFrom<String> for Site {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
