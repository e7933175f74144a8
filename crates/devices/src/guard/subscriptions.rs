//! Subscriptions. One is refused only if it could bring nothing readable: each delivery has its own check.

use std::sync::Arc;

use hearthgate_gateway::Ruling;
use hearthgate_types::{Intent, Order};
use tokio::sync::broadcast;

use super::client::Need;
use super::party::REFUSED_TOPIC;
use super::relay::{End, Relay};
use crate::broker::{OWN_TOPICS, View};
use crate::wire::{Body, Fault, Packet, Properties, Suback, Subscribe, code, kind};

/// The filters that bring a client its refusals. `#` does not, so that they surprise no existing client.
const NOTICE_FILTERS: [&str; 3] = [REFUSED_TOPIC, "hearthgate/+", "hearthgate/#"];
/// Partly answered subscriptions that wait for the broker's part.
const SPLIT: usize = 16;
const UNREADABLE: &str = "the filter matches nothing that this user may read";

#[derive(Default)]
pub(super) struct Subscriptions {
    /// By packet id, the guard's own code for each filter, or nothing where the broker gives it.
    split: Vec<(u16, Vec<Option<u8>>)>,
    notice_filters: [bool; NOTICE_FILTERS.len()],
    pub(super) notices: Option<broadcast::Receiver<Arc<str>>>,
}

impl Subscriptions {
    pub(super) fn is_full(&self) -> bool {
        self.split.len() >= SPLIT
    }
}

impl Relay<'_> {
    /// Takes SUBSCRIBE or UNSUBSCRIBE.
    pub(super) async fn take_subscribe(&mut self, view: &View, packet: Packet<'_>) -> Result<(), End> {
        let version = self.client.version;
        let mut request = Subscribe::parse(packet, version)?;
        let (subscribes, mut codes, mut reason) = (request.kind == kind::SUBSCRIBE, Vec::new(), String::new());
        for (mut filter, options) in std::mem::take(&mut request.filters) {
            self.note_notice_filter(&filter, subscribes);
            let mut own = (subscribes && filter == REFUSED_TOPIC).then_some(code::SUCCESS);
            if subscribes && let Some(ruling) = self.rule_on_filter(view, &filter).await? {
                reason = self.client.party.tell(&filter, &ruling);
                own = Some(code::NOT_AUTHORISED);
            }
            codes.push(own);
            // A member that may not read a message would swallow it for the whole group.
            if let Some(group) = filter.strip_prefix("$share/") {
                filter = format!("$share/{}{group}", self.client.space).into();
            }
            request.filters.extend(own.is_none().then_some((filter, options)));
        }
        if request.filters.is_empty() {
            let reason = Body::reason(self.client.fitting(&reason));
            self.answer(request.id, &codes, &[], reason.as_properties());
            return Ok(());
        }
        if request.filters.len() < codes.len() {
            self.subscriptions.split.push((request.id, codes));
        }
        self.far.send(&request.encode(version));
        Ok(())
    }

    pub(super) fn take_suback(&mut self, packet: Packet<'_>) -> Result<(), Fault> {
        let answer = Suback::parse(packet, self.client.version)?;
        match self.subscriptions.split.iter().position(|(id, _)| *id == answer.id) {
            None => self.near.send(packet.raw),
            Some(at) => {
                let (id, own) = self.subscriptions.split.swap_remove(at);
                self.answer(id, &own, answer.codes, answer.properties);
            }
        }
        Ok(())
    }

    fn answer(&mut self, id: u16, own: &[Option<u8>], brokers: &[u8], properties: Properties<'_>) {
        let mut brokers = brokers.iter().copied();
        let codes: Vec<_> = own.iter().map(|own| own.or_else(|| brokers.next()).unwrap_or(code::FAILED)).collect();
        self.near.send(&Suback { id, properties, codes: &codes }.encode(self.client.version));
    }

    /// The refusal that stops a filter, if any does.
    async fn rule_on_filter(&mut self, view: &View, filter: &str) -> Result<Option<Ruling>, End> {
        let unshared = filter.strip_prefix("$share/").and_then(|rest| rest.split_once('/')).map_or(filter, |it| it.1);
        let open = unshared.starts_with(['+', '#']) && view.directory.reaches_unknown(unshared);
        if open || unshared.starts_with(OWN_TOPICS) {
            return Ok(None);
        }
        // One packet may have thousands of filters that each reach every device.
        tokio::task::coop::consume_budget().await;
        let (reach, gateway) = (view.directory.reach(filter), &self.post.broker.gateway);
        if self.client.login.as_ref().is_some_and(|login| reach.serves(login)) {
            return Ok(None);
        }
        let useful = reach.each_device().any(|device| self.client.party.may_read(gateway, view, device));
        let Some(device) = (!useful).then(|| reach.each_device().min()).flatten() else { return Ok(None) };
        let need = Need::Barred(Intent { device: device.clone(), order: Order::Read }, UNREADABLE);
        Ok(self.client.rule(self.post, &need, filter, &[]).await?.filter(|_| !need.is_observed(self.post)))
    }

    fn note_notice_filter(&mut self, filter: &str, subscribes: bool) {
        let Subscriptions { notice_filters, notices, .. } = &mut self.subscriptions;
        if let Some(at) = NOTICE_FILTERS.iter().position(|known| *known == filter) {
            notice_filters[at] = subscribes;
            let wanted = notice_filters.contains(&true);
            *notices = wanted.then(|| notices.take().unwrap_or_else(|| self.client.party.notices.subscribe()));
        }
    }
}
