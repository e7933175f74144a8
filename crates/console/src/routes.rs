//! Which path shows what. A test walks each of them as every role, and fails for one that it does not know.

use std::sync::LazyLock;

use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::Redirect;
use axum::routing::{MethodRouter, get, post};
use sha2::{Digest, Sha256};

use crate::{Console, account, events, navigation, people, sign_in};

const STYLE: &str = include_str!("../assets/style.css");
const SCRIPT: &str = include_str!("../assets/pages.js");

/// Pages name the style and the script with this, so a browser keeps them until an upgrade changes them.
pub(crate) static ASSETS_VERSION: LazyLock<String> =
    LazyLock::new(|| format!("{:.12x}", Sha256::new().chain_update(STYLE).chain_update(SCRIPT).finalize()));

pub(crate) fn all() -> Vec<(&'static str, MethodRouter<Console>)> {
    vec![
        ("/", get(|| async { Redirect::to("/account") })),
        ("/style.css", asset("text/css; charset=utf-8", STYLE)),
        ("/pages.js", asset("text/javascript; charset=utf-8", SCRIPT)),
        ("/signin", get(sign_in::page).post(sign_in::submit)),
        ("/challenge", post(sign_in::challenge)),
        ("/confirm", get(sign_in::confirm_page).post(sign_in::confirm)),
        ("/join/{secret}", get(sign_in::join_page).post(sign_in::join)),
        ("/signout", post(sign_in::sign_out)),
        ("/account", get(account::page).post(account::submit)),
        ("/account/challenge", post(account::challenge)),
        ("/events", get(events::stream)),
        ("/more", get(navigation::more)),
        ("/people", get(people::page).post(people::submit)),
    ]
}

fn asset(content_type: &'static str, text: &'static str) -> MethodRouter<Console> {
    get(move || async move { ([(CONTENT_TYPE, content_type), (CACHE_CONTROL, "max-age=31536000, immutable")], text) })
}
