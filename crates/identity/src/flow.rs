//! The states of a sign-in. Each set of factors that can sign someone in is one variant of [`Proof`].

use serde::{Deserialize, Serialize};

/// What a sign-in starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum First {
    /// The account's password.
    Password,
    /// A passkey whose authenticator verified the person, by a PIN or a fingerprint.
    Passkey,
}

/// What can follow a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Second {
    /// A code from an authenticator app.
    Totp,
    /// A passkey.
    Passkey,
    /// A recovery code.
    RecoveryCode,
}

/// How someone who is signed in proved who they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Proof {
    /// A password, on a familiar sign-in.
    Password,
    /// A password, and an owner's word that it was them.
    PasswordAndApproval,
    /// A password and a second factor.
    PasswordAnd(Second),
    /// A verified passkey, which is two factors in one.
    Passkey,
    /// The link of a guest's pass, by someone who has no account.
    PassLink,
}

/// How far a sign-in has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// The password was right, and a second factor is needed.
    AwaitingFactor,
    /// The password was right, the account has no second factor, and an owner must approve.
    AwaitingApproval,
    /// An owner has approved, and the browser has not come back yet.
    Approved,
    /// It is complete.
    SignedIn(Proof),
}

/// Something that may move a sign-in on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// A second factor was verified.
    Factor(Second),
    /// An owner approved.
    Approval,
    /// The browser that waited came back.
    Return,
}

impl Stage {
    /// The stage after the first factor. No risk leads to a refusal: there is always a way on.
    pub fn after(first: First, challenged: bool, has_second_factor: bool) -> Self {
        match (first, challenged, has_second_factor) {
            (First::Passkey, ..) => Self::SignedIn(Proof::Passkey),
            (First::Password, false, _) => Self::SignedIn(Proof::Password),
            (First::Password, true, true) => Self::AwaitingFactor,
            (First::Password, true, false) => Self::AwaitingApproval,
        }
    }

    /// The stage after a step, if the step can be taken here. Approval never stands in for a factor that the account has.
    pub fn then(self, step: Step) -> Option<Self> {
        match (self, step) {
            (Self::SignedIn(Proof::Passkey), Step::Factor(_)) => Some(self),
            (Self::AwaitingFactor | Self::SignedIn(_), Step::Factor(second)) => {
                Some(Self::SignedIn(Proof::PasswordAnd(second)))
            }
            (Self::AwaitingApproval, Step::Approval) => Some(Self::Approved),
            (Self::Approved, Step::Return) => Some(Self::SignedIn(Proof::PasswordAndApproval)),
            _ => None,
        }
    }

    /// The proof, if the sign-in is complete.
    pub fn proof(self) -> Option<Proof> {
        match self {
            Self::SignedIn(proof) => Some(proof),
            _ => None,
        }
    }
}

impl Proof {
    /// Its factors, as `context.auth.factors` names them.
    pub fn factors(self) -> &'static [&'static str] {
        match self {
            Self::Password => &["password"],
            Self::PasswordAndApproval => &["password", "approval"],
            Self::PasswordAnd(Second::Totp) => &["password", "totp"],
            Self::PasswordAnd(Second::Passkey) => &["password", "passkey"],
            Self::PasswordAnd(Second::RecoveryCode) => &["password", "recoveryCode"],
            Self::Passkey => &["passkey"],
            Self::PassLink => &["link"],
        }
    }

    /// Whether it is enough for administration: two factors, or a verified passkey.
    pub fn is_strong(self) -> bool {
        matches!(self, Self::PasswordAnd(_) | Self::Passkey)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every stage that some order of these steps reaches.
    fn reachable(start: Stage, steps: &[Step]) -> Vec<Stage> {
        let mut found = vec![start];
        while let Some(next) = found
            .iter()
            .flat_map(|stage| steps.iter().filter_map(|&step| stage.then(step)))
            .find(|it| !found.contains(it))
        {
            found.push(next);
        }
        found
    }

    #[test]
    fn nothing_but_a_second_factor_makes_a_password_strong() {
        for (challenged, has_second) in [(false, false), (false, true), (true, false), (true, true)] {
            let stages =
                reachable(Stage::after(First::Password, challenged, has_second), &[Step::Approval, Step::Return]);
            assert!(!stages.iter().any(|stage| stage.proof().is_some_and(Proof::is_strong)));
        }
    }

    #[test]
    fn challenged_password_never_signs_in_alone_and_always_has_a_way_on() {
        for (has_second, way) in [(true, Step::Factor(Second::Totp)), (false, Step::Approval)] {
            let start = Stage::after(First::Password, true, has_second);
            assert_eq!(reachable(start, &[Step::Return]), [start]);
            assert!(reachable(start, &[way, Step::Return]).iter().any(|stage| stage.proof().is_some()));
        }
        assert_eq!(Stage::AwaitingFactor.then(Step::Approval), None);
    }
}
