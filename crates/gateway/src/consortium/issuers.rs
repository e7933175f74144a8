//! The issuers of private credentials that the consortium lists.

use hearthgate_contracts::consortium::COMMON;
use hearthgate_contracts::{Under, issuers};
use hearthgate_credentials::Listing;
use jiff::Timestamp;

use super::Seat;
use super::replica::Replica;
use crate::{Home, HomeError};

impl Seat {
    /// The issuers that count now. On a stale replica none does, as the consortium may have struck one off.
    pub(crate) fn issuers(&self, now: Timestamp) -> Vec<Listing> {
        let replica = self.peer.replica().filter(|it| it.is_fresh(now) && it.gateway.stands(now));
        replica.map(|replica| replica.issuers().to_vec()).unwrap_or_default()
    }
}

impl Home {
    /// The consortium's issuers as the gateway last heard of them, however long ago.
    pub fn consortium_issuers(&self) -> Result<Vec<Listing>, HomeError> {
        let replica = Seat::load(self, &self.reader().state()?, None)?.and_then(|seat| seat.peer.replica());
        Ok(replica.map(|replica| replica.issuers().to_vec()).unwrap_or_default())
    }
}

impl Replica {
    fn issuers(&self) -> &[Listing] {
        self.issuers.get_or_init(|| {
            let listed = issuers::all(&Under(&*self.rows, COMMON));
            listed
                .inspect_err(|error| tracing::error!(%error, "the consortium's issuers do not count"))
                .unwrap_or_default()
        })
    }
}
