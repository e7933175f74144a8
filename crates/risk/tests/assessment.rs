//! What a household can count on.
#![cfg(test)]

use hearthgate_risk::{Agent, History, Model, Sighting, Training, assess};
use jiff::Timestamp;

const LAPTOP: u64 = 1;
const PHONE: u64 = 2;
const STRANGER: &str = "203.0.113.9";

/// In the early evening of that day.
fn sighting(day: u16, browser: u64, address: &str) -> Sighting {
    let minute_of_day = 18 * 60 + day * 37 % 180;
    Sighting {
        time: Timestamp::from_second(i64::from(day) * 86_400 + i64::from(minute_of_day) * 60).unwrap(),
        minute_of_day,
        weekday: (day % 7 + 1) as u8,
        address: address.parse().unwrap(),
        browser_key: Some(browser),
        agent: match browser {
            PHONE => Agent::new("Safari", "iPhone", "mobile"),
            _ => Agent::new("Firefox", "Linux", "desktop"),
        },
        country: None,
    }
}

/// One sign-in a day: by DHCP, from a privacy address, and from a phone at home and on its carrier.
fn routine(day: u16) -> Sighting {
    match day % 4 {
        0 => sighting(day, LAPTOP, &format!("192.168.1.{}", 20 + day % 200)),
        1 => sighting(day, LAPTOP, &format!("2001:db8:0:1:{:x}::{day:x}", day.wrapping_mul(7919))),
        2 => sighting(day, PHONE, &format!("192.168.1.{}", 20 + day % 200)),
        _ => sighting(day, PHONE, &format!("100.70.{}.9", day * 59 % 256)),
    }
}

fn history(days: u16) -> History {
    let mut history = History::default();
    (0..days).for_each(|day| history.add_completed(routine(day)));
    history
}

fn trained(history: &History) -> Model {
    Model::train(std::slice::from_ref(history), 1).unwrap()
}

fn reasons(model: Option<&Model>, history: &History, sighting: &Sighting) -> Vec<String> {
    let assessment = assess(model, history, sighting, &[]);
    assert_eq!(assessment.unusual, !assessment.reasons.is_empty());
    assessment.reasons
}

#[test]
fn browser_without_a_known_key_is_never_familiar() {
    let mut keyless = history(100);
    keyless.completed.iter_mut().for_each(|sighting| sighting.browser_key = None);
    for history in [History::default(), history(1), history(100), keyless] {
        let model = Model::train(std::slice::from_ref(&history), 1);
        for browser_key in [None, Some(99)] {
            let found = reasons(model.as_ref(), &history, &Sighting { browser_key, ..routine(100) });
            assert_eq!(found, ["This browser has not signed in before"]);
        }
    }
}

#[test]
fn known_browser_at_home_stays_familiar_through_dhcp_and_privacy_addresses() {
    for day in (4..300).step_by(7).filter(|day| day % 4 != 3) {
        let history = history(day);
        let model = Model::train(std::slice::from_ref(&history), day.into());
        assert_eq!(reasons(model.as_ref(), &history, &routine(day)), [""; 0], "day {day}");
    }
}

#[test]
fn forest_vouches_for_a_roaming_phone_but_not_for_its_stolen_cookie() {
    let history = history(120);
    let model = trained(&history);
    let roaming = || (123..223).step_by(4).map(routine);
    let challenged = |model| roaming().filter(|it| assess(model, &history, it, &[]).unusual).count();
    assert_eq!(challenged(None), 25);
    assert!(challenged(Some(&model)) <= 8, "{:?}", assess(Some(&model), &history, &routine(123), &[]));
    let found = reasons(Some(&model), &history, &sighting(120, PHONE, STRANGER));
    assert_eq!(found, ["203.0.113.9 is on a network that this account has not used before"]);
}

#[test]
fn cookie_in_another_kind_of_browser_is_unusual() {
    let moved = Sighting { browser_key: Some(PHONE), ..routine(8) };
    let found = reasons(None, &history(8), &moved);
    assert_eq!(found, ["Firefox on Linux holds a cookie that was given to another kind of browser"]);
}

#[test]
fn stated_hours_come_before_learnt_ones() {
    let (night, evening) = (Sighting { minute_of_day: 190, ..routine(100) }, routine(100));
    assert_eq!(reasons(None, &history(100), &night), ["03:10 is outside the usual hours"]);
    assert_eq!(reasons(None, &history(10), &night), [""; 0], "ten sign-ins are no habit");
    let stated = ["12:00-13:00".parse().unwrap(), "22:00-06:00".parse().unwrap()];
    for history in [history(4), history(100)] {
        assert!(!assess(None, &history, &night, &stated).unusual);
        assert!(assess(None, &history, &evening, &stated).unusual);
    }
}

#[test]
fn new_hour_becomes_usual_by_repetition_also_across_midnight() {
    let mut history = history(100);
    for night in 0..3 {
        assert!(assess(None, &history, &Sighting { minute_of_day: 10, ..routine(104) }, &[]).unusual, "{night}");
        history.add_completed(Sighting { minute_of_day: 1430, ..routine(100 + night) });
    }
    assert!(!assess(None, &history, &Sighting { minute_of_day: 10, ..routine(104) }, &[]).unusual);
}

#[test]
fn disowned_sign_in_marks_its_browser_but_not_the_home() {
    let (mut history, intruder) = (history(40), sighting(40, 7, "192.168.1.250"));
    history.add_completed(intruder.clone());
    assert_eq!(reasons(None, &history, &intruder), [""; 0]);
    history.disown(intruder.time);
    assert_eq!((history.completed.len(), &history.hostile), (40, &vec![intruder.clone()]));
    assert!(reasons(None, &history, &intruder)[0].contains("reported as someone else's"));
    assert_eq!(reasons(None, &history, &routine(44)), [""; 0]);
}

#[test]
fn reported_cookie_stays_unusual_however_often_it_signs_in() {
    let mut history = history(40);
    history.add_hostile(sighting(40, LAPTOP, STRANGER));
    (41..80).for_each(|day| history.add_completed(routine(day)));
    assert!(assess(Some(&trained(&history)), &history, &routine(80), &[]).unusual);
}

#[test]
fn hostile_attempts_cannot_teach_it_to_accept_them() {
    let clean = history(120);
    let attack = sighting(120, PHONE, STRANGER);
    let score = |model: &Model| model.score(&clean.completed, &attack);
    let before = score(&trained(&clean));
    // The attack itself, a look-alike of the victim that would lift the threshold, and a decoy to crowd out the rest.
    let floods: [fn(u16) -> Sighting; 3] = [
        |day| sighting(day, PHONE, STRANGER),
        routine,
        |day| Sighting { browser_key: None, minute_of_day: 200, ..sighting(day, LAPTOP, "198.51.100.1") },
    ];
    for (kind, flood) in floods.into_iter().enumerate() {
        let mut poisoned = clean.clone();
        (0..5000).for_each(|attempt| poisoned.add_hostile(flood(attempt % 120)));
        let model = trained(&poisoned);
        assert!(score(&model) > before - 0.05, "flood {kind}: {} from {before}", score(&model));
        // The clean history keeps the rules on reported browsers out of it: the forest must hold by itself.
        assert!(assess(Some(&model), &clean, &attack, &[]).unusual, "flood {kind}");
    }
}

#[test]
fn confirmed_attacks_make_their_like_more_suspect() {
    let attack = |day| Sighting { browser_key: Some(PHONE), ..sighting(day, LAPTOP, "192.168.1.250") };
    let (clean, mut warned) = (history(120), history(120));
    (10..120).for_each(|day| warned.add_hostile(attack(day)));
    let [before, after] = [&clean, &warned].map(|history| trained(history).score(&clean.completed, &attack(120)));
    assert!(after > before + 0.1, "{before} {after}");
}

#[test]
fn mimicry_training_exposes_a_stolen_cookie() {
    let histories = [history(120)];
    let margin = |training| {
        let model = Model::train_against(training, &histories, 1).unwrap();
        let score = |sighting| model.score(&histories[0].completed, &sighting);
        score(sighting(123, PHONE, STRANGER)) - score(routine(123))
    };
    let (before, after) = (margin(Training::Naive), margin(Training::Mimicry));
    assert!(after > 0.4 && after > before + 0.2, "{before} {after}");
}

#[test]
fn model_needs_history_and_depends_only_on_it_and_the_seed() {
    assert_eq!(Model::train(&[], 1), None);
    assert_eq!(Model::train(&[history(23)], 1), None);
    assert_eq!(Model::train(&vec![history(4); 50], 1), None);
    let model = trained(&history(24));
    assert_eq!(model, trained(&history(24)));
    assert_ne!(Some(&model), Model::train(&[history(24)], 2).as_ref());
    assert_eq!(assess(Some(&model), &history(3), &routine(4), &[]).score, None);
    let importance = model.importance();
    assert!((importance.iter().map(|(_, share)| share).sum::<f64>() - 1.0).abs() < 1e-9);
    assert!(importance.is_sorted_by(|one, other| one.1 >= other.1));
}

#[test]
fn history_keeps_the_latest_arrivals_and_survives_storage() {
    let mut history = history(400);
    history.add_completed(routine(0));
    assert_eq!(history.completed.len(), History::KEPT);
    assert_eq!((history.completed.first(), history.completed.last()), (Some(&routine(145)), Some(&routine(0))));
    assert_eq!(serde_json::from_str::<History>(&serde_json::to_string(&history).unwrap()).unwrap(), history);
}
