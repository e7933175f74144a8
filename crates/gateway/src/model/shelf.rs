//! Where models and habits are stored: among the database's kept values, outside the log.

use hearthgate_model::{Card, Habits, Model};
use hearthgate_store::{Reader, StoreError, Writer};
use hearthgate_types::{EntityId, Problem};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::HomeError;

const SHELF: &str = "model/shelf";
const CARDS: &str = "model/card/";
const TREES: &str = "model/trees/";
/// Each subject owns theirs, so it goes when they are removed.
const HABITS: &str = "habits/";
const VERSIONS_KEPT: usize = 10;

/// Which version is in use, and how far the stored habits go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Shelf {
    pub(super) current: Option<u32>,
    pub(super) pinned: bool,
    pub(super) last_id: u32,
    pub(super) tried: Option<Timestamp>,
    /// The stored habits hold the entries before this one.
    pub(super) through: u64,
    pub(super) erasures: u64,
}

impl Shelf {
    pub(super) fn read(reader: &Reader) -> Result<Self, HomeError> {
        reader.kept(SHELF)?.map_or(Ok(Self::default()), |text| decode(&text))
    }

    pub(super) fn write(self, writer: &mut Writer<'_>) -> Result<(), HomeError> {
        Ok(writer.keep(SHELF, "", None, &encode(&self)?)?)
    }

    /// Adds a version and makes it the one in use.
    pub(super) fn add(&mut self, writer: &mut Writer<'_>, model: &Model, card: &Card) -> Result<(), HomeError> {
        writer.keep(&key(TREES, card.id), "", None, &encode(model)?)?;
        writer.keep(&key(CARDS, card.id), "", None, &encode(card)?)?;
        (self.current, self.last_id) = (Some(card.id), card.id);
        for old in cards(writer.reader())?.iter().skip(VERSIONS_KEPT) {
            [TREES, CARDS].into_iter().try_for_each(|prefix| writer.discard(&key(prefix, old.id)))?;
        }
        Ok(())
    }
}

/// Newest first.
pub(super) fn cards(reader: &Reader) -> Result<Vec<Card>, HomeError> {
    reader.kept_under(CARDS, Some(""))?.iter().rev().map(|(_, text)| decode(text)).collect()
}

pub(super) fn model(reader: &Reader, id: u32) -> Result<Model, HomeError> {
    let gone = || Problem::new("the model", format_args!("version {id} is no longer kept"));
    Ok(Model::parse(&reader.kept(&key(TREES, id))?.ok_or_else(gone)?)?)
}

pub(super) fn habits(reader: &Reader) -> Result<Habits, HomeError> {
    let habits = Habits::default();
    for (key, text) in reader.kept_under(HABITS, None)? {
        habits.restore(decode(&key[HABITS.len()..])?, decode(&text)?);
    }
    Ok(habits)
}

/// Replaces everyone's.
pub(super) fn keep_habits(writer: &mut Writer<'_>, habits: Habits) -> Result<(), HomeError> {
    writer.reader().kept_under(HABITS, None)?.iter().try_for_each(|(key, _)| writer.discard(key))?;
    for (id, subject) in habits.into_subjects() {
        writer.keep(&format!("{HABITS}{}", encode(&id)?), &id.to_string(), None, &encode(&subject)?)?;
    }
    Ok(())
}

/// Removes a person's habits, once they or their records are gone. A running gateway then drops its own copy,
/// and a training that is under way starts again.
pub(crate) fn forget(writer: &mut Writer<'_>, person: &EntityId) -> Result<(), HomeError> {
    writer.discard_owned(&person.to_string(), HABITS)?;
    let shelf = Shelf::read(writer.reader())?;
    Shelf { erasures: shelf.erasures + 1, ..shelf }.write(writer)
}

fn key(prefix: &str, id: u32) -> String {
    format!("{prefix}{id:010}")
}

fn encode(value: &impl Serialize) -> Result<String, HomeError> {
    Ok(serde_json::to_string(value).map_err(|error| StoreError::Io(error.into()))?)
}

fn decode<T: DeserializeOwned>(text: &str) -> Result<T, HomeError> {
    let damaged = |error| Problem::new("the model", format_args!("what is stored cannot be read: {error}"));
    Ok(serde_json::from_str(text).map_err(damaged)?)
}
