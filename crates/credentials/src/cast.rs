//! The parties of a technician's visit, for the demo, the lab and tests.

use std::collections::BTreeSet;

use hearthgate_types::Problem;
use jiff::Timestamp;
use jiff::civil::Date;
use smol_str::SmolStr;

use crate::{Grant, Issuer, Listing, Site, Wallet};

const CERTIFIED: &str = "certifiedInstaller";
const WORK_ORDER: &str = "workOrder";

/// The two issuers that the starter rules have in mind, with new keys.
pub struct Cast {
    /// It vouches for `certifiedInstaller`, and for a `name` that no home needs.
    pub trade_body: Issuer,
    /// It vouches for `workOrder`, and for a `staffNumber` that no home needs.
    pub utility: Issuer,
}

impl Cast {
    /// Both have periods of 12 hours.
    pub fn new() -> Result<Self, Problem> {
        Ok(Self {
            trade_body: Issuer::new("trade-body", [CERTIFIED.into(), "name".into()].into(), 12)?,
            utility: Issuer::new("utility", [WORK_ORDER.into(), "staffNumber".into()].into(), 12)?,
        })
    }

    /// What a technician discloses.
    pub fn attributes() -> BTreeSet<SmolStr> {
        [CERTIFIED.into(), WORK_ORDER.into()].into()
    }

    /// What a home trusts them for.
    pub fn listings(&self) -> [Listing; 2] {
        [(&self.trade_body, CERTIFIED), (&self.utility, WORK_ORDER)]
            .map(|(issuer, attribute)| Listing { card: issuer.card().clone(), vouches: [attribute.into()].into() })
    }

    /// The wallet of a newly certified technician, with a work order for each of these sites on that day.
    pub fn technician(&mut self, name: &str, sites: &[&Site], day: Date, now: Timestamp) -> Result<Wallet, Problem> {
        let mut wallet = Wallet::generate();
        let mut issue = |issuer: &mut Issuer, grant| {
            issuer.enrol(name, &wallet.apply(issuer.card())?, false, now)?;
            wallet.accept(issuer.issue(name, grant, now)?, now).map_err(|cause| Problem::new(name, cause))
        };
        let attributes = [(CERTIFIED.into(), true.into()), ("name".into(), name.into())].into();
        issue(&mut self.trade_body, Grant { attributes, ..Grant::default() })?;
        let number = 1000 + self.utility.holders().len() as i64;
        for &site in sites {
            let attributes = [(WORK_ORDER.into(), true.into()), ("staffNumber".into(), number.into())].into();
            issue(&mut self.utility, Grant { attributes, site: Some(site.clone()), day: Some(day), until: None })?;
        }
        Ok(wallet)
    }
}
