//! Checks a presentation: first all that costs nothing, and only then its proofs.

use std::collections::BTreeSet;

use hearthgate_types::{EntityId, Object};
use jiff::ZonedDateTime;
use serde::{Deserialize, Serialize};

use crate::bbs::{self, Occasion};
use crate::presentation::proof_header;
use crate::{Call, Card, Disclosed, Fault, Listing, Part, Presentation, Site, fingerprint};

/// The Cedar type of a holder.
pub const PSEUDONYM: &str = "Pseudonym";

/// A presentation with all that is needed to verify it, now or years later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Evidence {
    /// The request that it signs.
    pub call: Call,
    /// The presentation.
    pub presentation: Presentation,
    /// The issuer of each of its credentials.
    pub issuers: Vec<Card>,
}

/// What verified evidence shows. Only [`Evidence::verify`] makes one.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Proved {
    /// The holder, as this audience always sees them and no other does.
    pub holder: EntityId,
    /// All the disclosed attributes.
    pub attributes: Object,
}

impl Presentation {
    /// Refuses whatever can be refused without curve arithmetic. The nonce is the caller's to check.
    pub fn screen(
        self,
        audience: &Site,
        call: Call,
        trusted: &[Listing],
        now: &ZonedDateTime,
    ) -> Result<Evidence, Fault> {
        if self.audience != *audience {
            return Err(Fault::OtherAudience(audience.clone()));
        }
        let mut issuers = Vec::new();
        for Part { disclosed, .. } in &self.credentials {
            let card = disclosed.voucher(trusted)?;
            disclosed.terms.check(card, now.timestamp(), now.date())?;
            issuers.push(card.clone());
        }
        let evidence = Evidence { call, presentation: self, issuers };
        evidence.check_form().map(|_| evidence)
    }
}

impl Disclosed {
    /// Its issuer, if that is trusted for every attribute here. An issuer may be listed more than once.
    pub fn voucher<'a>(&self, trusted: &'a [Listing]) -> Result<&'a Card, Fault> {
        let listings = || trusted.iter().filter(|listing| *listing.card.id() == self.issuer);
        let card = &listings().next().ok_or_else(|| Fault::UnknownIssuer(self.issuer.clone()))?.card;
        match self.attributes.keys().find(|name| !listings().any(|listing| listing.vouches.contains(*name))) {
            Some(attribute) => Err(Fault::NotVouched { issuer: card.name().clone(), attribute: attribute.clone() }),
            None => Ok(card),
        }
    }
}

impl Evidence {
    /// Verifies the proofs, at one pairing check each. It stops at the first that is false.
    pub fn verify(&self) -> Result<Proved, Fault> {
        let proved = self.check_form()?;
        let Presentation { audience, signs, credentials, .. } = &self.presentation;
        let header = proof_header(signs, credentials.iter().map(|part| &part.disclosed));
        for (Part { disclosed, pseudonym, proof }, card) in self.parts() {
            let site = disclosed.for_this_site.then_some(audience);
            let shown = card.excerpt(&disclosed.terms, site, disclosed.attributes.values());
            let places = card.places(&disclosed.attributes);
            let occasion = Occasion { audience: audience.as_bytes(), header: &header, disclosed: &places };
            bbs::verify_proof(proof, pseudonym, &shown, card.attributes().len(), &occasion)
                .map_err(|flaw| Fault::Proof { issuer: card.name().clone(), flaw })?;
        }
        Ok(proved)
    }

    /// Each credential with its issuer.
    pub fn parts(&self) -> impl Iterator<Item = (&Part, &Card)> {
        self.presentation.credentials.iter().zip(&self.issuers)
    }

    /// What it would show, if its proofs held.
    fn check_form(&self) -> Result<Proved, Fault> {
        let Presentation { audience, nonce, signs, credentials } = &self.presentation;
        let most = Presentation::CREDENTIALS;
        let first =
            credentials.first().filter(|_| credentials.len() <= most && credentials.len() == self.issuers.len());
        let first = first.ok_or_else(|| Fault::Malformed(format!("it must have 1 to {most} credentials")))?;
        if *signs != self.call.digest(audience, nonce) {
            return Err(Fault::OtherCall);
        }
        let mut names = BTreeSet::new();
        for (Part { disclosed, pseudonym, proof }, card) in self.parts() {
            if disclosed.issuer != *card.id() {
                return Err(Fault::UnknownIssuer(disclosed.issuer.clone()));
            }
            card.check_values(&disclosed.attributes).map_err(Fault::Malformed)?;
            if let Some(name) = disclosed.attributes.keys().find(|name| !names.insert(*name)) {
                return Err(Fault::Malformed(format!("it discloses {name} twice")));
            }
            bbs::screen_proof(proof, pseudonym, card.attributes().len() - disclosed.attributes.len())
                .map_err(|flaw| Fault::Proof { issuer: card.name().clone(), flaw })?;
            if *pseudonym != first.pseudonym {
                return Err(Fault::Pooled);
            }
        }
        // The library reads one encoding of each point, so one holder has one name.
        let holder = EntityId::new(PSEUDONYM, fingerprint(&first.pseudonym.0));
        Ok(Proved { holder, attributes: credentials.iter().flat_map(|it| it.disclosed.attributes.clone()).collect() })
    }
}
