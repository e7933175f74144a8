//! What the registry holds of one entity.

use cedar_policy_core::ast::{self, Literal, PartialValue, ValueKind};
use hearthgate_types::EntityId;
use smol_str::SmolStr;

use crate::question::find;
use crate::{Engine, convert};

/// A registered entity. Nothing that a caller says of it is here.
#[derive(Clone, Copy)]
pub struct Stored<'a>(&'a ast::Entity);

impl Engine {
    /// Looks an entity up in the registry.
    pub fn stored(&self, entity: &EntityId) -> Option<Stored<'_>> {
        find(&self.registry.entities, &convert::uid(entity).ok()?).map(Stored)
    }
}

impl<'a> Stored<'a> {
    /// An attribute that is a string.
    pub fn text(self, name: &str) -> Option<SmolStr> {
        if let Literal::String(text) = self.literal(name)? { Some(text.clone()) } else { None }
    }

    /// An attribute that is a whole number.
    pub fn number(self, name: &str) -> Option<i64> {
        if let Literal::Long(number) = self.literal(name)? { Some(*number) } else { None }
    }

    /// The first, by name, of its direct groups of one type.
    pub fn parent(self, kind: &str) -> Option<SmolStr> {
        let parents = self.0.parents().filter(|parent| parent.entity_type().name().basename_as_ref().as_ref() == kind);
        parents.map(|parent| AsRef::<str>::as_ref(parent.eid())).min().map(SmolStr::new)
    }

    fn literal(self, name: &str) -> Option<&'a Literal> {
        let PartialValue::Value(value) = self.0.get(name)? else { return None };
        if let ValueKind::Lit(literal) = value.value_kind() { Some(literal) } else { None }
    }
}
