//! Rows of the ledger with all that it takes to check them from the genesis file.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::{ChainError, Finality, Genesis, Hash, Header, Row, Section, Succession, decode, encode};

const WHAT: &str = "the proof";
const FIRST_WORDS: &str = "hearthgate proof ";
const VERSION: u32 = 1;

/// A self-contained proof of some of the state. As a file it is a line with its version, and then base64.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    /// The id of the genesis.
    pub ledger: Hash,
    /// The changes of validators before the block.
    pub handovers: Vec<Finality>,
    /// The block.
    pub finality: Finality,
    /// Rows of the state after it.
    #[serde(deserialize_with = "crate::counted")]
    pub sections: Vec<Section>,
}

/// What a proof has been checked to show.
#[derive(Clone, Copy, Debug)]
pub struct Proven<'a>(&'a Proof);

impl Proof {
    /// Checks the proof, offline.
    pub fn check(&self, genesis: &Genesis) -> Result<Proven<'_>, ChainError> {
        if self.ledger != genesis.id() {
            return Err(ChainError::OtherLedger);
        }
        let mut succession = Succession::new(genesis);
        self.handovers.iter().try_for_each(|handover| succession.follow(handover))?;
        let header = succession.check(&self.finality)?;
        self.sections.iter().try_for_each(|section| section.check(&header.state).map(drop))?;
        Ok(Proven(self))
    }
}

impl<'a> Proven<'a> {
    /// The final block, with its height and time.
    pub fn header(self) -> &'a Header {
        &self.0.finality.header
    }

    /// The prefixes that are covered, each with all its rows.
    pub fn sections(self) -> &'a [Section] {
        &self.0.sections
    }

    /// Every row, section by section.
    pub fn rows(self) -> impl Iterator<Item = &'a Row> {
        self.sections().iter().flat_map(|section| &section.rows)
    }

    /// Whether the proof speaks for `key`, so that a missing row means that there is none.
    pub fn covers(self, key: &[u8]) -> bool {
        self.sections().iter().any(|section| key.starts_with(&section.prefix))
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{FIRST_WORDS}{VERSION}")?;
        encode(self).chunks(57).try_for_each(|line| writeln!(formatter, "{}", BASE64_STANDARD.encode(line)))
    }
}

impl FromStr for Proof {
    type Err = ChainError;

    fn from_str(text: &str) -> Result<Self, ChainError> {
        let mut words = text
            .trim_start_matches('\u{feff}')
            .trim_start()
            .strip_prefix(FIRST_WORDS)
            .unwrap_or_default()
            .split_whitespace();
        match words.next().and_then(|version| version.parse().ok()) {
            Some(VERSION) => {}
            Some(version) if version > VERSION => return Err(ChainError::Newer { what: WHAT, version }),
            _ => return Err(ChainError::malformed(WHAT, format!("it should start with \"{FIRST_WORDS}{VERSION}\""))),
        }
        let bytes = BASE64_STANDARD.decode(words.collect::<String>());
        decode(WHAT, &bytes.map_err(|_| ChainError::malformed(WHAT, "its text is damaged or cut short"))?)
    }
}
