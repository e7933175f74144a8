//! A holder's secret and credentials, and the choice of what to show.

use std::collections::BTreeSet;

use hearthgate_types::{Object, Problem};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::bbs::{self, Commitment, Occasion, Secret};
use crate::issuer::{Credential, GRANTS};
use crate::presentation::proof_header;
use crate::{Application, Ask, Call, Card, Disclosed, Grant, Issued, Part, Presentation, Site, Version};

/// A home whose clock is further off could be probing for credentials of other times.
const SKEW: SignedDuration = SignedDuration::from_mins(5);

/// One holder's secret, and the credentials over it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wallet {
    version: Version,
    secret: Secret,
    pockets: Vec<Pocket>,
}

/// What a wallet has of one issuer.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pocket {
    card: Card,
    commitment: Commitment,
    blinding: Secret,
    credentials: Vec<Credential>,
}

/// A credential, and the attributes to show of it.
struct Choice<'a> {
    pocket: &'a Pocket,
    credential: &'a Credential,
    shown: Object,
}

impl Wallet {
    /// An empty wallet with a new secret.
    pub fn generate() -> Self {
        Self { version: Version, secret: Secret::for_holder(), pockets: Vec::new() }
    }

    /// The application to an issuer. It is the same each time.
    pub fn apply(&mut self, card: &Card) -> Result<Application, Problem> {
        let commitment = match self.pockets.iter().find(|pocket| pocket.card.id() == card.id()) {
            Some(pocket) => pocket.commitment,
            None => {
                let (commitment, blinding) = bbs::commit(&self.secret).map_err(|it| Problem::new("the secret", it))?;
                self.pockets.push(Pocket { card: card.clone(), commitment, blinding, credentials: Vec::new() });
                commitment
            }
        };
        Ok(Application { version: Version, issuer: card.id().clone(), commitment })
    }

    /// Checks what an issuer sent, and keeps it in place of all that it sent before.
    pub fn accept(&mut self, issued: Issued, now: Timestamp) -> Result<(), String> {
        let pocket = self.pockets.iter_mut().find(|pocket| *pocket.card.id() == issued.issuer);
        let Pocket { card, blinding, credentials, .. } = pocket.ok_or("this wallet has not applied to that issuer")?;
        if issued.credentials.len() > 2 * GRANTS {
            return Err(format!("there are more than {} credentials", 2 * GRANTS));
        }
        for Credential { attributes, site, terms, signature } in &issued.credentials {
            card.check_values(attributes)?;
            bbs::verify_signature(signature, &card.statement(terms, site.as_ref(), attributes), &self.secret, blinding)
                .map_err(|flaw| format!("a credential is damaged, or is for another wallet: {flaw}"))?;
        }
        if !issued.credentials.iter().any(|credential| credential.terms.period >= card.period_at(now)) {
            return Err("the credentials have expired; ask the issuer to renew them".into());
        }
        *credentials = issued.credentials;
        Ok(())
    }

    /// What it holds, each with its issuer and with `until` at the end of its last period.
    pub fn contents(&self) -> Vec<(&Card, Grant)> {
        let mut all = Vec::<(&Card, Grant)>::new();
        for Pocket { card, credentials, .. } in &self.pockets {
            for Credential { attributes, site, terms, .. } in credentials {
                let until = Some(card.end_of(terms.period));
                let grant = Grant { attributes: attributes.clone(), site: site.clone(), day: terms.day, until };
                all.retain(|(other, old)| other.id() != card.id() || Grant { until, ..old.clone() } != grant);
                all.push((card, grant));
            }
        }
        all
    }

    /// What it would disclose to a home for one attribute.
    pub fn preview(&self, ask: &Ask, attribute: &str) -> Result<Disclosed, Problem> {
        Ok(self.choose(ask, attribute)?.disclosed())
    }

    /// Signs a call to the home `site`, and discloses these attributes and no others.
    /// `site` must be what the connection proves, not what the home says.
    pub fn present(
        &self,
        site: &Site,
        ask: &Ask,
        attributes: &BTreeSet<SmolStr>,
        call: &Call,
        now: Timestamp,
    ) -> Result<Presentation, Problem> {
        ask.check(site, now)?;
        let mut choices = Vec::<Choice<'_>>::new();
        for attribute in attributes {
            let choice = self.choose(ask, attribute)?;
            match choices.iter_mut().find(|earlier| earlier.credential == choice.credential) {
                Some(earlier) => earlier.shown.extend(choice.shown),
                None => choices.push(choice),
            }
        }
        if !(1..=Presentation::CREDENTIALS).contains(&choices.len()) {
            let cause = format!("it takes 1 to {} credentials, not {}", Presentation::CREDENTIALS, choices.len());
            return Err(Problem::new("the presentation", cause));
        }
        let all: Vec<_> = choices.iter().map(Choice::disclosed).collect();
        let signs = call.digest(site, &ask.nonce);
        let header = proof_header(&signs, all.iter());
        let prove = |(Choice { pocket, credential, shown }, disclosed): (&Choice<'_>, Disclosed)| {
            let statement = pocket.card.statement(&credential.terms, credential.site.as_ref(), &credential.attributes);
            let places = pocket.card.places(shown);
            let occasion = Occasion { audience: site.as_bytes(), header: &header, disclosed: &places };
            let proved = bbs::prove(&credential.signature, &statement, &self.secret, &pocket.blinding, &occasion);
            let (proof, pseudonym) = proved.map_err(|flaw| Problem::new("a credential in the wallet", flaw))?;
            Ok(Part { disclosed, pseudonym, proof })
        };
        let credentials = choices.iter().zip(all).map(prove).collect::<Result<_, Problem>>()?;
        Ok(Presentation { audience: site.clone(), nonce: ask.nonce, signs, credentials })
    }

    /// The narrowest credential that gives this home an attribute now. One for another site is never shown.
    fn choose(&self, ask: &Ask, attribute: &str) -> Result<Choice<'_>, Problem> {
        let fault = |cause: &str| Problem::new(format_args!("attribute {attribute:.64}"), cause);
        let asked: Vec<_> = ask.issuers.iter().filter(|asked| asked.attributes.contains(attribute)).collect();
        if asked.is_empty() {
            return Err(fault("this home does not ask for it"));
        }
        let mut lapsed = None;
        let mut choices = Vec::new();
        for pocket in self.pockets.iter().filter(|pocket| asked.iter().any(|asked| asked.id == *pocket.card.id())) {
            for credential in &pocket.credentials {
                let is_for_here = credential.site.as_ref().is_none_or(|site| *site == ask.audience);
                let Some(value) = credential.attributes.get(attribute).filter(|_| is_for_here) else { continue };
                match credential.terms.check(&pocket.card, ask.time, ask.day) {
                    Ok(()) => {
                        choices.push(Choice { pocket, credential, shown: [(attribute.into(), value.clone())].into() })
                    }
                    // Of a grant's two periods, the one that has not begun explains nothing.
                    Err(crate::Fault::Early(_)) => {}
                    Err(cause) => lapsed = Some(cause.to_string()),
                }
            }
        }
        let best =
            choices.into_iter().max_by_key(|it| (it.credential.site.is_some(), it.credential.terms.day.is_some()));
        best.ok_or_else(|| {
            fault(lapsed.as_deref().unwrap_or("the wallet has no credential for it that counts at this home"))
        })
    }
}

impl Choice<'_> {
    fn disclosed(&self) -> Disclosed {
        Disclosed {
            issuer: self.pocket.card.id().clone(),
            attributes: self.shown.clone(),
            terms: self.credential.terms,
            for_this_site: self.credential.site.is_some(),
        }
    }
}

impl Ask {
    /// Fails if the home is not the `site` that the connection proves, or is wrong about the time.
    pub fn check(&self, site: &Site, now: Timestamp) -> Result<(), Problem> {
        if self.audience != *site {
            let cause = format!("it says that it is {}, and the connection proves {site}", self.audience);
            return Err(
                Problem::new("the home", cause).hint("check the address and --authority; it may be posing as another")
            );
        }
        // Time zones run from 12 hours behind UTC to 14 ahead.
        let date =
            |hours| TimeZone::UTC.to_datetime(now.checked_add(SignedDuration::from_hours(hours)).unwrap_or(now)).date();
        if now.duration_until(self.time).abs() > SKEW || !(date(-13)..=date(15)).contains(&self.day) {
            let cause = format!("its clock says {:.0} and its date is {}, but it is {now:.0}", self.time, self.day);
            return Err(Problem::new("the home", cause));
        }
        Ok(())
    }
}
