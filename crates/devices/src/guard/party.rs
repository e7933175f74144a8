//! What the connections of one credential share: what it may read, and the news of its refusals.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use hearthgate_gateway::{Credential, Epoch, Gateway, Ruling};
use hearthgate_types::DeviceId;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::json;
use tokio::sync::broadcast;

use crate::broker::View;

/// The topic on which the guard itself tells a client of its refusals.
pub(super) const REFUSED_TOPIC: &str = "hearthgate/refused";
/// A reader that falls further behind misses some.
const NOTICES: usize = 16;
/// Stand-ins are without number.
const READS_KEPT: usize = 4096;

#[derive(Default)]
pub(super) struct Parties(Mutex<HashMap<Credential, Weak<Party>>>);

pub(super) struct Party {
    pub(super) credential: Credential,
    pub(super) notices: broadcast::Sender<Arc<str>>,
    reads: Mutex<(Epoch, FxHashMap<DeviceId, bool>)>,
}

impl Parties {
    pub(super) fn join(&self, credential: Credential) -> Arc<Party> {
        let mut parties = self.0.lock();
        parties.get(&credential).and_then(Weak::upgrade).unwrap_or_else(|| {
            let notices = broadcast::Sender::new(NOTICES);
            let party = Arc::new(Party { credential: credential.clone(), notices, reads: Mutex::default() });
            // Anonymous clients are strangers to one another.
            if credential != Credential::Anonymous {
                parties.insert(credential, Arc::downgrade(&party));
            }
            party
        })
    }

    pub(super) fn forget_absent(&self) {
        self.0.lock().retain(|_, party| party.strong_count() > 0);
    }
}

impl Party {
    /// The policy is asked once for each device and epoch, however many messages and connections there are.
    pub(super) fn may_read(&self, gateway: &Gateway, view: &View, device: &DeviceId) -> bool {
        let (epoch, reads) = &mut *self.reads.lock();
        if *epoch != view.epoch || reads.len() >= READS_KEPT {
            *epoch = view.epoch;
            reads.clear();
        }
        reads.get(device).copied().unwrap_or_else(|| {
            let may = gateway.may_read(&view.snapshot, &self.credential, device);
            reads.insert(device.clone(), may);
            may
        })
    }

    /// Tells whoever listens why something on `topic` was stopped, and gives the same in words.
    pub(super) fn tell(&self, topic: &str, ruling: &Ruling) -> String {
        let (outcome, record, intent, reason, words) = match ruling {
            Ruling::Allowed(_) => return String::new(),
            Ruling::Refused(it) => ("deny", it.record, Some(&it.intent), &it.reason, it.intent.to_string()),
            Ruling::Held { hold, .. } => {
                let words = format!("held for approval as hold {}", hold.id);
                ("hold", Some(hold.id), hold.intents.first(), &hold.reason, words)
            }
        };
        if self.notices.receiver_count() > 0 {
            let notice = json!({
                "topic": format!("{topic:.256}"),
                "outcome": outcome,
                "device": intent.map(|intent| &intent.device),
                "action": intent.map(|intent| intent.order.action()),
                "reason": reason,
                "record": record,
            });
            let _ = self.notices.send(notice.to_string().into());
        }
        format!("{words}: {reason}")
    }
}
