//! `hearthgate account`.

use std::io::Write;

use anyhow::bail;
use hearthgate_gateway::{Home, SessionId};
use hearthgate_identity::Stage;
use hearthgate_types::EntityId;
use qrcode::QrCode;
use qrcode::render::unicode::Dense1x2;

use crate::output::{self, Out};
use crate::place::Place;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print a one-time link, and its QR code, with which a registered user makes their account
    Invite(Link),
    /// Remove a user's password, factors and sessions, and print a link that sets them anew
    Recover(Link),
    /// List the accounts
    List,
    /// List the sessions, and the sign-ins that wait
    Sessions,
    /// Let in a sign-in that waits for approval
    Approve(Which),
    /// End a session, or a sign-in that waits
    Revoke {
        #[command(flatten)]
        which: Which,
        /// It was not its user's doing: forget its browser, and let the forest learn from it
        #[arg(long)]
        hostile: bool,
    },
    /// List the last week's unusual sign-ins
    Notices,
    /// Print how much each feature counts in judging a sign-in
    Importance,
}

#[derive(clap::Args)]
pub(crate) struct Link {
    user: String,
    /// The gateway's address, as their browser reaches it [default: from hearthgate.toml]
    #[arg(long)]
    url: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Which {
    /// The id that `account sessions` or the waiting page shows
    id: String,
}

impl Command {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let mut home = place.open()?;
        let zone = home.zone().clone();
        match self {
            Self::Invite(link) => link.print(&home.invite(&place.by, &EntityId::user(&*link.user))?, &home, out)?,
            Self::Recover(link) => link.print(&home.recover(&place.by, &EntityId::user(&*link.user))?, &home, out)?,
            Self::List => {
                let rows = home.profiles()?.into_iter().map(|it| {
                    let counts =
                        [it.passkeys.len(), it.recovery_codes, it.sessions.len()].map(|count| count.to_string());
                    let [passkeys, codes, sessions] = counts;
                    [it.user.id.into(), if it.totp { "yes" } else { "no" }.into(), passkeys, codes, sessions]
                });
                output::table(out, ["user", "app", "passkeys", "recovery codes", "sessions"], rows)?;
            }
            Self::Sessions => {
                let rows = home.sessions()?.into_iter().map(|it| {
                    let state = match it.stage {
                        Stage::AwaitingFactor => "asked for a second factor".into(),
                        Stage::AwaitingApproval => "waits for approval".into(),
                        Stage::Approved => "approved".into(),
                        Stage::SignedIn(proof) => proof.factors().join("+"),
                    };
                    let from = format!("{} at {}", it.sighting.agent, it.sighting.address);
                    [
                        format!("{:.8}", it.id),
                        it.user.id.into(),
                        state,
                        output::local(it.sighting.time, &zone),
                        from,
                        it.reasons.join("; "),
                    ]
                });
                output::table(out, ["id", "user", "state", "since", "from", "unusual"], rows)?;
            }
            Self::Approve(which) => {
                home.approve_sign_in(&place.by, &which.find(&home)?)?;
                writeln!(out, "Approved.")?;
            }
            Self::Revoke { which, hostile } => {
                home.end_session(&place.by, &which.find(&home)?, hostile)?;
                writeln!(out, "Ended.")?;
            }
            Self::Notices => {
                let rows =
                    home.notices()?.into_iter().map(|notice| [output::local(notice.time, &zone), notice.to_string()]);
                output::table(out, ["time", "notice"], rows)?;
            }
            Self::Importance => match home.sign_in_importance()? {
                Some(shares) => {
                    let rows = shares.into_iter().map(|(name, share)| [format!("{:.1}%", share * 100.0), name.into()]);
                    output::table(out, ["share", "feature"], rows)?;
                }
                None => writeln!(out, "There are too few sign-ins for a forest yet. A new browser is simply unusual.")?,
            },
        }
        Ok(())
    }
}

impl Link {
    /// The link alone goes to standard output.
    fn print(&self, secret: &str, home: &Home, out: &mut Out) -> anyhow::Result<()> {
        let base = self.url.clone().unwrap_or_else(|| home.settings().http.browser_url(home.settings().http.listen));
        let link = format!("{}/join/{secret}", base.trim_end_matches('/'));
        let code = QrCode::new(&link)?.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build();
        output::note(format_args!("{code}\nThis link works once, for three days:"));
        Ok(writeln!(out, "{link}")?)
    }
}

impl Which {
    fn find(&self, home: &Home) -> anyhow::Result<SessionId> {
        let wanted = self.id.trim().to_lowercase();
        let mut found = home
            .sessions()?
            .into_iter()
            .map(|session| session.id)
            .filter(|id| wanted.len() >= 8 && id.0.starts_with(&wanted));
        match (found.next(), found.next()) {
            (Some(id), None) => Ok(id),
            _ => bail!("no one session has the id {wanted:?}; see `hearthgate account sessions`"),
        }
    }
}
