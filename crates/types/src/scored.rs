//! What a home's model made of a request.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Json;

/// A model's view of one request. It can hold a request or choose its route, and never grants one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scored {
    /// The model's version in its home.
    pub id: u32,
    /// The calibrated chance that the request is allowed in the end, to four places.
    pub confidence: f64,
    /// How it departs from its subject's habits, in words for a person.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub odd: Vec<SmolStr>,
}

impl Scored {
    /// Whether anything about it is anomalous.
    pub fn unusual(&self) -> bool {
        !self.odd.is_empty()
    }

    /// From 0 for routine to 1. Each odd thing takes three quarters off the confidence.
    pub fn score(&self) -> f64 {
        four_places(1.0 - self.confidence / 4_f64.powi(self.odd.len() as i32))
    }

    /// Rounds the confidence as a Cedar decimal would be.
    pub fn new(id: u32, confidence: f64, odd: Vec<SmolStr>) -> Self {
        Self { id, confidence: four_places(confidence), odd }
    }

    /// Its part of `context.risk`.
    pub fn facts(&self) -> [(SmolStr, Json); 2] {
        [
            (SmolStr::new_static("score"), Json::Float(self.score())),
            (SmolStr::new_static("unusual"), self.unusual().into()),
        ]
    }
}

fn four_places(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}
