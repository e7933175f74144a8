//! What a browser says that it is.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use woothee::parser::Parser;
use woothee::woothee::VALUE_UNKNOWN;

/// Real browsers have named themselves well before this.
const READ_BYTES: usize = 512;

/// A kind of browser, without versions, so that an update does not make it a stranger. An unknown part is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    /// Such as `Firefox`.
    pub browser: SmolStr,
    /// Such as `Linux`.
    pub system: SmolStr,
    /// `desktop`, `mobile` or `other`.
    pub class: SmolStr,
}

impl Agent {
    /// Reads a `User-Agent` header. Every word comes from a fixed list, so none of the sender's text is kept.
    pub fn parse(user_agent: &str) -> Self {
        let start = &user_agent[..user_agent.floor_char_boundary(READ_BYTES)];
        let Some(found) = Parser::new().parse(start) else { return Self::new("", "", "other") };
        let browser = if found.name == VALUE_UNKNOWN { "" } else { found.name };
        let system = match found.os {
            VALUE_UNKNOWN => "",
            "Mac OSX" => "macOS",
            system if system.starts_with("Windows") => "Windows",
            system => system,
        };
        let class = match found.category {
            "pc" => "desktop",
            "smartphone" | "mobilephone" => "mobile",
            _ => "other",
        };
        Self::new(browser, system, class)
    }

    /// An agent with these parts.
    pub fn new(browser: &str, system: &str, class: &str) -> Self {
        Self { browser: browser.into(), system: system.into(), class: class.into() }
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.browser.is_empty() { "Unknown browser" } else { &self.browser })?;
        if self.system.is_empty() { Ok(()) } else { write!(f, " on {}", self.system) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_browsers_are_named_without_versions() {
        let webkit = "AppleWebKit/605.1.15 (KHTML, like Gecko)";
        for (platform, rest, shown, class) in [
            ("X11; Linux x86_64; rv:140.0", "Gecko/20100101 Firefox/140.0", "Firefox on Linux", "desktop"),
            ("Windows NT 10.0; Win64; x64", "Chrome/141.0.0.0 Safari/537.36 Edg/141.0", "Edge on Windows", "desktop"),
            ("Linux; Android 10; K", "Chrome/141.0.0.0 Mobile Safari/537.36", "Chrome on Android", "mobile"),
            ("Macintosh; Intel Mac OS X 10_15_7", "Version/26.0 Safari/605.1.15", "Safari on macOS", "desktop"),
            ("iPhone; CPU iPhone OS 18_6 like Mac OS X", "Version/26.0 Safari/604.1", "Safari on iPhone", "mobile"),
        ] {
            let agent = Agent::parse(&format!("Mozilla/5.0 ({platform}) {webkit} {rest}"));
            assert_eq!((agent.to_string().as_str(), agent.class.as_str()), (shown, class));
        }
    }

    #[test]
    fn senders_text_is_never_kept() {
        for header in ["", "<script>", "Mozilla/5.0 (Windows Call 555 0100 now; x)", &"€".repeat(100_000)] {
            let shown = Agent::parse(header).to_string();
            assert!(["Unknown browser", "Unknown browser on Windows"].contains(&shown.as_str()), "{shown}");
        }
    }
}
