//! Issues and renews the certificates of devices and services.

use std::collections::BTreeSet;
use std::path::Path;

use hearthgate_contracts::Change;
use hearthgate_contracts::certificates::Scope;
use hearthgate_contracts::certificates::holders::{self, Certificate, Holder, Key, Renewal};
use hearthgate_types::{Bytes, EntityId, Problem, Source};
use jiff::Timestamp;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_ED25519, PublicKeyData, SubjectPublicKeyInfo};
use rustls::pki_types::CertificateSigningRequestDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::{FromDer, X509CertificationRequest};

use crate::keys::create_file;
use crate::{Authority, Committed, Credential, Gateway, Home, HomeError, Refusal};

const REQUEST_BYTES: usize = 16 * 1024;

/// A public key to certify, with its private key if that was made here.
pub struct Applicant {
    key: Key,
    private_key: Option<String>,
}

/// What a new holder may do, and for how long.
pub struct Rights {
    /// What it is good for.
    pub scopes: BTreeSet<Scope>,
    /// The one subject that it may ask as.
    pub subject: Option<EntityId>,
    /// When its first certificate stops working.
    pub expires: Timestamp,
    /// Until when it may renew by itself.
    pub renew_until: Option<Timestamp>,
}

impl Applicant {
    /// Takes the public key from a certificate signing request. Its names and extensions count for nothing.
    pub fn from_request(source: &Source) -> Result<Self, Problem> {
        let fault = |cause| Problem::new(&source.name, cause);
        if source.text.len() > REQUEST_BYTES {
            return Err(fault("a certificate signing request takes at most 16 KiB"));
        }
        let malformed = || fault("it is not a certificate signing request in PEM");
        let der = CertificateSigningRequestDer::from_pem_slice(source.text.as_bytes()).map_err(|_| malformed())?;
        let (_, request) = X509CertificationRequest::from_der(&der).map_err(|_| malformed())?;
        let key = SubjectPublicKeyInfo::from_der(request.certification_request_info.subject_pki.raw).ok();
        let key = key.as_ref().and_then(supported).ok_or_else(|| {
            fault("its key is neither Ed25519 nor ECDSA P-256")
                .hint("make one with `openssl genpkey -algorithm ed25519`")
        })?;
        request.verify_signature().map_err(|_| fault("it is not signed by its own key"))?;
        Ok(key.into())
    }

    /// Makes a key pair. It is on P-256, which more small TLS libraries have than Ed25519.
    pub fn generate() -> Result<Self, Problem> {
        let pair = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).ok();
        let made = pair.and_then(|pair| Some(Self { key: supported(&pair)?, private_key: Some(pair.serialize_pem()) }));
        made.ok_or_else(|| Problem::new("the new key", "the system cannot make one"))
    }

    /// Writes the certificate, and the private key if it was made here, to new files. Only its owner can read the key.
    pub fn save(&self, pem: &str, certificate: &Path, private_key: &Path) -> Result<(), HomeError> {
        if let Some(secret) = &self.private_key {
            create_file(private_key, secret, 0o600)?;
        }
        Ok(create_file(certificate, pem, 0o644)?)
    }
}

impl From<Key> for Applicant {
    fn from(key: Key) -> Self {
        Self { key, private_key: None }
    }
}

impl Home {
    /// Gives a new holder its first certificate.
    pub fn issue_certificate(
        &mut self,
        by: &str,
        name: &str,
        applicant: &Applicant,
        Rights { scopes, subject, expires, renew_until }: Rights,
    ) -> Result<(Certificate, Committed), HomeError> {
        let created = self.clock().now();
        let current = Authority::load(self.dir())?.client(name, applicant.key, created, expires)?;
        let holder = Holder {
            name: name.into(),
            scopes,
            subject,
            created,
            lifetime_seconds: current.lifetime_seconds(),
            renew_until,
            current: current.clone(),
            earlier: Vec::new(),
        };
        Ok((current, self.commit(by, Change::IssueCertificate(Box::new(holder)))?))
    }

    /// Gives a holder another certificate. Those that it has go on working.
    pub fn renew_certificate(
        &mut self,
        by: &str,
        name: &str,
        applicant: &Applicant,
        expires: Timestamp,
        renew_until: Option<Timestamp>,
    ) -> Result<(Certificate, Committed), HomeError> {
        let certificate = Authority::load(self.dir())?.client(name, applicant.key, self.clock().now(), expires)?;
        let renewal = Renewal { name: name.into(), certificate: certificate.clone(), renew_until };
        Ok((certificate, self.commit(by, Change::RenewCertificate(Box::new(renewal)))?))
    }

    fn renew_proved(&mut self, proved: Bytes<32>, key: Key) -> Result<Certificate, HomeError> {
        let (now, all) = (self.clock().now(), holders::all(&self.reader().state()?)?);
        let holder = all.into_iter().find(|holder| holder.certificates().any(|it| it.hash == proved));
        let holder = holder.ok_or_else(|| Problem::new("the certificate", "it is revoked"))?;
        // The device is trying again, because the answer was lost.
        if holder.has_just_renewed(now) && holder.current.key == key {
            return Ok(holder.current);
        }
        let signed = Authority::load(self.dir())?.client(&holder.name, key, now, holder.own_renewal_ends(now)?)?;
        let (by, certificate) =
            (format!("certificate:{}", holder.name), Certificate { renews: Some(proved), ..signed });
        let renewal = Renewal { name: holder.name, certificate: certificate.clone(), renew_until: None };
        self.commit(&by, Change::RenewCertificate(Box::new(renewal)))?;
        Ok(certificate)
    }
}

impl Gateway {
    /// Renews the caller's own certificate, as far as the owner has allowed.
    pub async fn renew(&self, credential: &Credential, applicant: &Applicant) -> Result<Certificate, Refusal> {
        let Credential::Certificate(proved) = credential.lasting() else {
            return Err(Refusal::Forbidden("only a certificate can renew itself".into()));
        };
        if let Credential::Signed(signed) = credential {
            self.spend(signed).await?;
        }
        let (home, key) = (self.home.clone(), applicant.key);
        match tokio::task::spawn_blocking(move || home.lock().renew_proved(proved, key)).await {
            Ok(Err(HomeError::Invalid(problems))) => Err(Refusal::Forbidden(problems.to_string())),
            Ok(renewed) => Ok(renewed?),
            Err(_) => Err(Refusal::Unavailable),
        }
    }
}

fn supported(key: &impl PublicKeyData) -> Option<Key> {
    match key.algorithm() {
        it if it == &PKCS_ED25519 => Some(Key::Ed25519(Bytes(key.der_bytes().try_into().ok()?))),
        it if it == &PKCS_ECDSA_P256_SHA256 => Some(Key::P256(Bytes(key.der_bytes().try_into().ok()?))),
        _ => None,
    }
}
