//! The home's own certificate authority, for TLS without a public name.

use std::fs;
use std::path::{Path, PathBuf};

use hearthgate_types::{Bytes, Problem};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};

use crate::HomeError;
use crate::keys::{self, create_file, read_private};

const KEY: &str = "authority.key";

/// Signs the gateway's certificates.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
}

/// A certificate and its private key, in PEM.
pub struct Identity {
    /// The certificate.
    pub certificate: String,
    /// Its key.
    pub private_key: String,
    pub(crate) fingerprint: Bytes<32>,
}

impl Identity {
    /// Writes two new files. Only their owner can read the key's.
    pub fn save(&self, certificate: &Path, private_key: &Path) -> Result<(), HomeError> {
        create_file(private_key, &self.private_key, 0o600)?;
        create_file(certificate, &self.certificate, 0o644)
    }
}

impl Authority {
    /// The authority's certificate, which clients must trust.
    pub fn certificate_path(home: &Path) -> PathBuf {
        home.join("authority.crt")
    }

    /// Reads the authority of the home in this folder.
    pub fn load(home: &Path) -> Result<Self, HomeError> {
        let key = KeyPair::from_pem(&read_private(&home.join(keys::DIR).join(KEY))?).map_err(failed)?;
        let path = Self::certificate_path(home);
        let certificate = fs::read_to_string(&path).map_err(HomeError::file(&path))?;
        Ok(Self { issuer: Issuer::from_ca_cert_pem(&certificate, key).map_err(failed)? })
    }

    /// A server certificate for these host names and addresses, good for 90 days.
    pub fn server(&self, names: Vec<String>, now: Timestamp) -> Result<Identity, HomeError> {
        let mut params = params(names, "hearthgate", now, 90)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        self.sign(params)
    }

    pub(crate) fn client(&self, name: &str, now: Timestamp, expires: Timestamp) -> Result<Identity, HomeError> {
        let mut params = params(Vec::new(), name, now, now.duration_until(expires).as_hours() / 24 + 2)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        self.sign(params)
    }

    pub(crate) fn generate(home: &Path, now: Timestamp) -> Result<(), HomeError> {
        let name = format!("hearthgate home {:08x}", rand::random::<u32>());
        let mut params = params(Vec::new(), &name, now, 30 * 365)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate().map_err(failed)?;
        create_file(&home.join(keys::DIR).join(KEY), &key.serialize_pem(), 0o600)?;
        create_file(&Self::certificate_path(home), &params.self_signed(&key).map_err(failed)?.pem(), 0o644)
    }

    fn sign(&self, mut params: CertificateParams) -> Result<Identity, HomeError> {
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        let key = KeyPair::generate().map_err(failed)?;
        let certificate = params.signed_by(&key, &self.issuer).map_err(failed)?;
        let fingerprint = crate::caller::hash(certificate.der());
        Ok(Identity { certificate: certificate.pem(), private_key: key.serialize_pem(), fingerprint })
    }
}

/// Valid from the start of yesterday, for clients whose clocks are behind.
fn params(names: Vec<String>, common_name: &str, now: Timestamp, days: i64) -> Result<CertificateParams, Problem> {
    let day = |days| {
        let time = now.checked_add(SignedDuration::from_hours(24 * days)).map_err(failed)?;
        let date = TimeZone::UTC.to_datetime(time);
        Ok(rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8))
    };
    let mut params = CertificateParams::new(names).map_err(failed)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = (day(-1)?, day(days)?);
    Ok(params)
}

fn failed(error: impl std::fmt::Display) -> Problem {
    Problem::new("the home's certificate authority", error)
}
