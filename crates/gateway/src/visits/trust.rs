//! Whose word counts now, who is barred, and the tokens that presentations were traded for.

use std::collections::BTreeSet;
use std::sync::Arc;

use hearthgate_contracts::{State, StateError, issuers};
use hearthgate_credentials::{Disclosed, Listing};
use hearthgate_types::{Bytes, EntityId, Facts, Json, Object};
use jiff::Timestamp;
use parking_lot::RwLock;
use smol_str::{SmolStr, format_smolstr};

use super::{Presented, Turned};
use crate::caller::Caller;
use crate::{Refusal, Snapshot};

/// A holder's newest tokens work, up to this many,
const TOKENS_EACH: usize = 4;
/// and a home has at most this many.
const TOKENS: usize = 256;

/// A snapshot's part for visits.
pub(crate) struct Trust {
    own: Vec<Listing>,
    barred: BTreeSet<String>,
    /// Oldest first, by the hash of each secret. They are not in the ledger, so each snapshot hands them on.
    tokens: Arc<RwLock<Vec<(Bytes<32>, Presented)>>>,
}

impl Trust {
    pub(crate) fn load(state: &dyn State, old: Option<&Self>) -> Result<Self, StateError> {
        let tokens = old.map(|old| old.tokens.clone()).unwrap_or_default();
        Ok(Self { own: issuers::all(state)?, barred: issuers::barred(state)?.into_iter().collect(), tokens })
    }

    pub(super) fn check_bar(&self, holder: &EntityId) -> Result<(), Refusal> {
        if self.barred.contains(holder.id.as_str()) {
            Err(Refusal::Unknown("this pseudonym is barred here"))
        } else {
            Ok(())
        }
    }

    pub(super) fn keep_token(&self, hash: Bytes<32>, presented: Presented, now: Timestamp) -> Result<(), Turned> {
        let mut tokens = self.tokens.write();
        tokens.retain(|(_, it)| it.ends > now);
        let own = tokens.iter().enumerate().filter(|(_, (_, it))| it.holder == presented.holder);
        if let Some(oldest) = own.rev().nth(TOKENS_EACH - 1).map(|(at, _)| at) {
            tokens.remove(oldest);
        }
        if tokens.len() >= TOKENS {
            return Err(Refusal::Busy("too many tokens for presentations are in use").into());
        }
        tokens.push((hash, presented));
        Ok(())
    }
}

impl Snapshot {
    /// The issuers that the home itself lists.
    pub fn own_issuers(&self) -> &[Listing] {
        &self.trust.own
    }

    /// The issuers that count now because the home's consortium lists them.
    pub fn consortium_issuers(&self, now: Timestamp) -> Vec<Listing> {
        self.seat.as_ref().map(|seat| seat.issuers(now)).unwrap_or_default()
    }

    /// The barred pseudonyms.
    pub fn barred(&self) -> &BTreeSet<String> {
        &self.trust.barred
    }

    /// All the issuers that count now, the home's own first.
    pub(super) fn issuers(&self, now: Timestamp) -> Vec<Listing> {
        [self.trust.own.clone(), self.consortium_issuers(now)].concat()
    }

    /// The caller with a token that the ledger does not know.
    pub(crate) fn visitor_with_token(&self, hash: &Bytes<32>, now: Timestamp) -> Result<Arc<Caller>, Refusal> {
        let tokens = self.trust.tokens.read();
        let (_, presented) =
            tokens.iter().find(|it| it.0 == *hash).ok_or(Refusal::Unknown("the token is unknown or revoked"))?;
        self.visitor(presented, &["presentation", "token"], now)
    }

    /// The caller behind a presentation, unless they are barred or an issuer's word has stopped counting.
    pub(crate) fn visitor(
        &self,
        presented: &Presented,
        factors: &[&str],
        now: Timestamp,
    ) -> Result<Arc<Caller>, Refusal> {
        let Presented { holder, record, ends, disclosed } = presented;
        self.trust.check_bar(holder)?;
        let listed = self.issuers(now);
        if disclosed.iter().any(|it| it.voucher(&listed).is_err()) {
            return Err(Refusal::Unknown("an issuer of the presented credentials is no longer trusted"));
        }
        let names = |is: &dyn Fn(&Disclosed, &SmolStr) -> bool| {
            let names = disclosed.iter().flat_map(|it| it.attributes.keys().filter(move |name| is(it, name)));
            Json::List(names.cloned().map(Json::Text).collect())
        };
        let is_own = |it: &Disclosed, name: &SmolStr| {
            self.trust.own.iter().any(|own| *own.card.id() == it.issuer && own.vouches.contains(name))
        };
        let shown = Object::from([
            ("attributes".into(), Json::Object(disclosed.iter().flat_map(|it| it.attributes.clone()).collect())),
            ("forThisSite".into(), names(&|it, _| it.for_this_site)),
            ("forToday".into(), names(&|it, _| it.terms.day.is_some())),
            ("byConsortium".into(), names(&|it, name| !is_own(it, name))),
        ]);
        let mut auth = Facts::auth(factors, false);
        Arc::make_mut(&mut auth).insert("presented".into(), Json::Object(shown));
        Ok(Arc::new(Caller::visiting(format_smolstr!("visit:{record}"), holder.clone(), auth, *ends)))
    }
}
