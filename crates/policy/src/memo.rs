//! The last conversion of a record that many requests share.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use cedar_policy_core::ast::Value;
use cedar_policy_core::validator::types::Attributes;
use hearthgate_types::Object;

use crate::convert::{Converter, Misfit};

/// For one declaration of one record. The home's facts stay the same for a second, and Cedar parses their time slowly.
#[derive(Default)]
pub(crate) struct Memo(ArcSwapOption<(Object, Value)>);

impl Memo {
    /// As [`Converter::record`].
    pub(crate) fn record(
        &self,
        converter: &mut Converter,
        members: &Object,
        declared: Option<&Attributes>,
    ) -> Result<Value, Misfit> {
        if let Some((_, value)) = self.0.load().as_deref().filter(|(known, _)| known == members) {
            return Ok(value.clone());
        }
        let rounded = converter.rounded;
        let value = converter.record(members, declared)?;
        // A fraction must be tried both ways for every request.
        if converter.rounded == rounded {
            self.0.store(Some(Arc::new((members.clone(), value.clone()))));
        }
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use hearthgate_types::{EntityId, Facts, Json, Request, Source};

    use super::*;
    use crate::{Engine, RuleFiles, Rules};

    #[test]
    fn each_request_sees_its_own_facts_and_a_fraction_is_always_tried_both_ways() {
        let schema = "entity U; action a appliesTo { principal: U, resource: U, context: { home: { socPct: Long } } };";
        let policy = "permit (principal, action, resource) when { context.home.socPct == 30 };";
        let files = RuleFiles { schema: Some(Source::new("s", schema)), policies: vec![Source::new("p", policy)] };
        let engine = Engine::new(Rules::check(&files).unwrap().into(), &[]).unwrap();
        let request = Request::new(EntityId::new("U", "u"), "a", EntityId::new("U", "v"), Object::new());
        let allows = |charge| {
            let home = Arc::new(Object::from([("socPct".into(), Json::Float(charge))]));
            engine.decide(&request, &Facts { home, ..Facts::default() }).allowed()
        };
        let charges = [30.0, 30.0, 31.0, 30.5, 30.5, 29.5, 29.5, 30.0];
        assert_eq!(charges.map(allows), charges.map(|charge| charge == 30.0));
    }
}
