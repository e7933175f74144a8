//! Passwords, by NIST SP 800-63B-4: long, not guessable, and with no rules about kinds of character.

use argon2::Argon2;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use unicode_normalization::UnicodeNormalization;
use zxcvbn::Score;

/// The fewest characters. A familiar sign-in takes the password alone, so a second factor does not lower this.
pub const SHORTEST: usize = 15;
/// The most characters.
pub const LONGEST: usize = 256;

/// Says why a new password is not accepted. `name` is the user's.
pub fn check(password: &str, name: &str) -> Result<(), String> {
    let password = normal(password);
    match password.chars().count() {
        length if length < SHORTEST => {
            return Err(format!("A password needs at least {SHORTEST} characters. A few words work well."));
        }
        length if length > LONGEST => return Err(format!("A password can have at most {LONGEST} characters.")),
        _ => {}
    }
    let estimate = zxcvbn::zxcvbn(&password, &[name, "hearthgate"]);
    if estimate.score() < Score::Three {
        return Err("That password is too easy to guess: it is common, repeats itself or is built on your name.".into());
    }
    Ok(())
}

/// Hashes with Argon2id at OWASP's parameters: 19 MiB, two passes, one lane. `salt` must be random.
pub fn hash(password: &str, salt: [u8; 16]) -> Result<String, String> {
    let hashed = Argon2::default().hash_password_with_salt(normal(password).as_bytes(), &salt);
    hashed.map(|hash| hash.to_string()).map_err(|error| error.to_string())
}

/// Checks a password. It does the same work with no account or an empty password, so its time names no user.
pub fn verify(password: &str, stored: Option<&str>) -> bool {
    match stored {
        Some(stored) => Argon2::default().verify_password(normal(password).as_bytes(), stored).is_ok(),
        None => std::hint::black_box(hash(password, [0; 16])).is_ok_and(|_| false),
    }
}

fn normal(password: &str) -> String {
    password.nfc().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn password_is_the_same_however_its_accents_are_typed() {
        let stored = hash("caf\u{e9} under the old bridge", [1; 16]).unwrap();
        assert!(stored.starts_with("$argon2id$v=19$m=19456,t=2,p=1$"), "{stored}");
        assert!(verify("cafe\u{301} under the old bridge", Some(&stored)));
        assert!(!verify("", Some(&stored)) && !verify("", None));
    }

    #[test]
    fn long_and_unguessable_is_all_that_is_asked() {
        assert_eq!(check("kettle lantern river oak", "ada"), Ok(()));
        assert_eq!(
            check(&"kettle lantern river oak, then a much longer tale of seven quiet herons"[..64], "ada"),
            Ok(())
        );
        for bad in ["Sh0rt!x7#Qp", "passwordpassword", "aaaaaaaaaaaaaaaaaaaa", "1234567890123456", "hearthgate123456"] {
            assert!(check(bad, "ada").is_err(), "{bad}");
        }
    }
}
