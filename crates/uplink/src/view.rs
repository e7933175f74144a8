//! Verified rows of the shared state.

use hearthgate_chain::wire::{Part, Wanted};
use hearthgate_chain::{ChainError, Finality, Hash, Header, Proof, Row, Section};
use jiff::Timestamp;

use crate::trust::Trust;

/// All rows under some prefixes, as of one final block.
#[derive(Clone, Debug)]
pub struct View {
    proof: Proof,
    /// For each section: its fingerprint, and whether it differs from the view before.
    marks: Vec<(Hash, bool)>,
}

impl View {
    /// The block.
    pub fn header(&self) -> &Header {
        &self.proof.finality.header
    }

    /// The block's height.
    pub fn height(&self) -> u64 {
        self.header().height
    }

    /// The block's time. The rows are as old as this.
    pub fn time(&self) -> Timestamp {
        self.header().time()
    }

    /// The prefixes in the order asked, each with its rows.
    pub fn sections(&self) -> &[Section] {
        &self.proof.sections
    }

    /// Every row, section by section.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.sections().iter().flat_map(|section| &section.rows)
    }

    /// The sections that differ from the view that was watched from. After a read, that is all of them.
    pub fn changed(&self) -> impl Iterator<Item = &Section> {
        self.sections().iter().zip(&self.marks).filter_map(|(section, (_, changed))| changed.then_some(section))
    }

    /// The proof of all this, for checking offline or for [`crate::Uplink::resume`].
    pub fn proof(&self) -> &Proof {
        &self.proof
    }

    /// Checks a validator's answer to `wanted`. Rows that it left out as unchanged are taken from `before`.
    pub(crate) fn check(
        trust: &Trust,
        wanted: &[Wanted],
        before: Option<&Self>,
        finality: Finality,
        parts: Vec<Part>,
    ) -> Result<Self, ChainError> {
        trust.check(&finality)?;
        let root = &finality.header.state;
        let mut parts = parts.into_iter();
        let (mut sections, mut marks) = (Vec::new(), Vec::new());
        for Wanted { prefix, have } in wanted {
            let (fingerprint, section) = match (parts.next(), before.and_then(|view| view.held(prefix))) {
                (Some(Part::Changed(section)), _) if section.prefix == *prefix => (section.check(root)?, section),
                (Some(Part::Same(path)), Some((fingerprint, rows))) => {
                    path.check(prefix, &fingerprint, root)?;
                    (fingerprint, Section { prefix: prefix.clone(), rows: rows.to_vec(), path })
                }
                _ => return Err(ChainError::Unproven(prefix.clone())),
            };
            sections.push(section);
            marks.push((fingerprint, *have != Some(fingerprint)));
        }
        let handovers = trust.succession().handovers().to_vec();
        Ok(Self { proof: Proof { ledger: trust.ledger, handovers, finality, sections }, marks })
    }

    /// The fingerprint and the rows of `prefix`, if it is one of this view's.
    pub(crate) fn held(&self, prefix: &[u8]) -> Option<(Hash, &[Row])> {
        let index = self.sections().iter().position(|section| section.prefix == prefix)?;
        Some((self.marks[index].0, &self.sections()[index].rows))
    }
}
