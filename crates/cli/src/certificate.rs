//! `hearthgate certificate`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use hearthgate_contracts::Change;
use hearthgate_contracts::certificates::holders::{self, Certificate};
use hearthgate_gateway::{Applicant, Committed, Home, Rights};
use hearthgate_types::{Direction, Source};
use jiff::{SignedDuration, Timestamp};

use crate::output::{self, Out};
use crate::place::{Place, when};
use crate::token::{Terms, columns};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Certify a device's or service's key and write NAME.crt. Without --csr, make the key too, as NAME.key
    Issue {
        #[command(flatten)]
        order: Order,
        #[command(flatten)]
        terms: Terms,
    },
    /// Write a new NAME.crt, for the same key unless you give another. Earlier ones work until they expire
    Renew {
        #[command(flatten)]
        order: Order,
        /// Make a new key, as NAME.key
        #[arg(long, conflicts_with = "csr")]
        new_key: bool,
        /// When it stops working [default: it lasts as long as the last one that you gave]
        #[arg(long, value_name = "TIME", alias = "until")]
        expires: Option<String>,
    },
    /// Stop accepting the certificates of this name
    #[command(alias = "remove")]
    Revoke {
        name: String,
        /// Keep the newest
        #[arg(long)]
        earlier: bool,
    },
    /// List the certificates
    List,
    /// Print one name's rights and certificates
    Show {
        name: String,
        /// Print only its newest certificate, in PEM
        #[arg(long)]
        pem: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct Order {
    name: String,
    /// A certificate signing request in PEM, for an Ed25519 or P-256 key. Only its public key is used
    #[arg(long, value_name = "FILE")]
    csr: Option<PathBuf>,
    /// Let it renew by itself over the API, for certificates that end by this time
    #[arg(long, value_name = "TIME")]
    renew_until: Option<String>,
    /// The folder for the files
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
}

impl Command {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let mut home = place.open()?;
        match self {
            Self::Issue { order, terms } => {
                let (scopes, subject, expires) = terms.read(&home)?;
                let rights = Rights { scopes, subject, expires, renew_until: order.renew_until(&home)? };
                order.fill(None, out, |applicant| {
                    Ok(home.issue_certificate(&place.by, &order.name, applicant, rights)?)
                })
            }
            Self::Renew { order, new_key, expires } => {
                let holder = holders::get(&home.reader().state()?, &order.name)?;
                let expires = match expires {
                    Some(text) => when(&home, "--expires", &text, Direction::Future)?.end,
                    None => home.clock().now().checked_add(SignedDuration::from_secs(holder.lifetime_seconds))?,
                };
                let until = order.renew_until(&home)?;
                order.fill((!new_key).then(|| holder.current.key.into()), out, |applicant| {
                    Ok(home.renew_certificate(&place.by, &order.name, applicant, expires, until)?)
                })
            }
            Self::Revoke { name, earlier } => {
                let change = if earlier { Change::RevokeEarlierCertificates } else { Change::RevokeCertificate };
                place.commit(&mut home, change(name.into()), out)
            }
            Self::List => list(&home, out),
            Self::Show { name, pem } => {
                let holder = holders::get(&home.reader().state()?, &name)?;
                if pem { Ok(write!(out, "{}", holder.current.pem)?) } else { output::json(out, &holder) }
            }
        }
    }
}

impl Order {
    fn renew_until(&self, home: &Home) -> anyhow::Result<Option<Timestamp>> {
        self.renew_until.as_ref().map(|text| Ok(when(home, "--renew-until", text, Direction::Future)?.end)).transpose()
    }

    /// Certifies the request's key, or else `known`, or else a new one, and writes the files.
    fn fill(
        &self,
        known: Option<Applicant>,
        out: &mut Out,
        certify: impl FnOnce(&Applicant) -> anyhow::Result<(Certificate, Committed)>,
    ) -> anyhow::Result<()> {
        holders::check_name(&self.name)?;
        let paths = ["crt", "key"].map(|ending| self.out.join(format!("{}.{ending}", self.name)));
        let (applicant, written) = match (&self.csr, known) {
            (Some(path), _) => (Applicant::from_request(&Source::read(path)?)?, &paths[..1]),
            (None, Some(known)) => (known, &paths[..1]),
            (None, None) => (Applicant::generate()?, &paths[..]),
        };
        // The ledger must not get a certificate whose key there is nowhere to put.
        check_writable(&self.out, written)?;
        let (certificate, made) = certify(&applicant)?;
        output::committed(out, &made)?;
        applicant.save(&certificate.pem, &paths[0], &paths[1])?;
        let written: Vec<_> = written.iter().map(|path| path.display().to_string()).collect();
        Ok(writeln!(out, "Wrote {}.", written.join(" and "))?)
    }
}

fn check_writable(folder: &Path, files: &[PathBuf]) -> anyhow::Result<()> {
    if let Some(path) = files.iter().find(|path| path.symlink_metadata().is_ok()) {
        bail!("{}: the file exists already; pick another folder with --out", path.display());
    }
    let probe = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    probe.map(drop).map_err(|error| anyhow!("{}: {error}", folder.display()))
}

fn list(home: &Home, out: &mut Out) -> anyhow::Result<()> {
    let now = home.clock().now();
    let rows = holders::all(&home.reader().state()?)?.into_iter().map(|holder| {
        let [scopes, subject, expires] = columns(home, &holder.scopes, holder.subject.as_ref(), holder.current.expires);
        let renews = holder.renew_until.filter(|until| *until > now).map(|until| output::local(until, home.zone()));
        let earlier = holder.earlier.iter().filter(|old| old.expires > now).count();
        [holder.name.into(), scopes, subject, expires, renews.unwrap_or("-".into()), earlier.to_string()]
    });
    Ok(output::table(out, ["name", "scopes", "asks as", "expires", "renews until", "earlier"], rows)?)
}
