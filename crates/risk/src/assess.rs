//! The answer for one sign-in, with its reasons.

use hearthgate_types::Hours;

use crate::features::Comparison;
use crate::model::EARLIER;
use crate::{History, Model, Sighting};

/// With fewer sign-ins, an hour that none is near to is more likely chance than habit.
const HABIT_SIGN_INS: usize = 20;
/// A time is usual if one sign-in in so many was near it. One sleepless night does not make it so for good.
const RAREST_HABIT: usize = 50;

/// What was noticed about a sign-in.
#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    /// Whether to ask for more proof.
    pub unusual: bool,
    /// The forest's score from 0 to 1, if there is a model and the user has some history.
    pub score: Option<f64>,
    /// Why it is unusual, in plain words. Empty exactly when it is not.
    pub reasons: Vec<String>,
}

/// Compares a sign-in with its user's history, and with the hours that they stated, if any.
pub fn assess(model: Option<&Model>, history: &History, sighting: &Sighting, stated_hours: &[Hours]) -> Assessment {
    let (own, hostile) = (Comparison::new(&history.completed, sighting), Comparison::new(&history.hostile, sighting));
    let model = model.filter(|_| own.earlier >= EARLIER);
    let score = model.map(|model| model.forest.score(&own.row()));
    let mut reasons = Vec::new();

    if hostile.browser > 0 {
        reasons.push("This browser was used in a sign-in that was reported as someone else's".into());
    } else if own.browser == 0 {
        reasons.push("This browser has not signed in before".into());
    } else if own.cookie_moved() {
        reasons.push(format!("{} holds a cookie that was given to another kind of browser", sighting.agent));
    }
    // An intruder on the home's own network must not make that network suspect for everyone on it.
    if (hostile.address > 0 && own.browser_and_address == 0) || (hostile.network > 0 && own.network == 0) {
        reasons.push("A sign-in from this network was reported as someone else's".into());
    }

    let minute = sighting.minute_of_day;
    let usual_time = match stated_hours {
        [] => own.earlier < HABIT_SIGN_INS || own.time_of_day * RAREST_HABIT >= own.earlier,
        stated => stated.iter().any(|hours| hours.contains(minute)),
    };
    if !usual_time {
        reasons.push(format!("{:02}:{:02} is outside the usual hours", minute / 60, minute % 60));
    }

    // A known browser on a known network at a usual time is familiar, whatever the forest makes of it: a threshold
    // alone would challenge a fixed share of even the most regular household. Elsewhere the forest must vouch for it.
    let vouched = model.zip(score).is_some_and(|(model, score)| score <= model.threshold);
    if own.earlier > 0 && own.network == 0 && !vouched {
        reasons
            .push(format!("{} is on a network that this account has not used before", sighting.address.to_canonical()));
    }
    Assessment { unusual: !reasons.is_empty(), score, reasons }
}
