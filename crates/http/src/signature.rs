//! Reads an RFC 9421 signature from a request, and rebuilds the text that it signs.

use std::collections::HashSet;

use axum::http::header::HOST;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Uri};
use hearthgate_gateway::Signature;
use sfv::{BareItem, Dictionary, FieldType, InnerList, ListEntry, Parser};
use sha2::{Digest, Sha256, Sha512};

pub(crate) const INPUT: &str = "signature-input";
const DIGEST: &str = "content-digest";
const COMPONENTS: usize = 32;
const NONCE_BYTES: usize = 256;

/// Where a request was sent, as its sender wrote that.
pub(crate) struct Target {
    scheme: String,
    /// As it stands in the address.
    authority: String,
    path: String,
    query: Option<String>,
}

/// One signature of a request, not yet checked.
pub(crate) struct Offered {
    input: InnerList,
    bytes: Vec<u8>,
}

/// What a signature says the body is: an RFC 9530 `Content-Digest`.
#[derive(Clone)]
pub(crate) struct ContentDigest {
    sha256: Option<Vec<u8>>,
    sha512: Option<Vec<u8>>,
}

impl Target {
    /// Behind a proxy it is `public_url` with the request's path, whatever headers the proxy sets.
    pub(crate) fn of(head: &Parts, scheme: &str, public_url: Option<&str>) -> Result<Self, String> {
        let host = head.headers.get(HOST).and_then(|host| host.to_str().ok());
        let base = public_url.map(String::from).or_else(|| Some(format!("{scheme}://{}", host?)));
        let base = base.and_then(|base| base.parse::<Uri>().ok()).unwrap_or_default();
        // A path in the Host header would let a signature for one path pass for another.
        let bare = public_url.is_some() || base.authority().map(|it| it.as_str()) == host;
        let (Some(scheme), Some(authority), true) = (base.scheme_str(), base.authority(), bare) else {
            return Err("the Host header, or the gateway's public_url, is malformed".into());
        };
        Ok(Self {
            scheme: scheme.to_ascii_lowercase(),
            authority: authority.to_string(),
            path: format!("{}{}", base.path().trim_end_matches('/'), head.uri.path()),
            query: head.uri.query().map(|query| format!("?{query}")),
        })
    }

    fn path_and_query(&self) -> String {
        format!("{}{}", self.path, self.query.as_deref().unwrap_or_default())
    }

    fn component(&self, name: &str) -> Option<String> {
        let usual_port = if self.scheme == "https" { ":443" } else { ":80" };
        Some(match name {
            "@target-uri" => format!("{}://{}{}", self.scheme, self.authority, self.path_and_query()),
            "@scheme" => self.scheme.clone(),
            "@authority" => self.authority.strip_suffix(usual_port).unwrap_or(&self.authority).to_ascii_lowercase(),
            "@request-target" => self.path_and_query(),
            "@path" => self.path.clone(),
            "@query" => self.query.clone().unwrap_or_else(|| "?".into()),
            _ => return None,
        })
    }
}

impl Offered {
    /// The signature whose `keyid` is known. A proxy may have added others.
    pub(crate) fn pick(headers: &HeaderMap, known: impl Fn(&str) -> bool) -> Result<Self, String> {
        let mut ours = dictionary(headers, INPUT)?.into_iter().filter_map(|(label, entry)| match entry {
            ListEntry::InnerList(input) if input.params.get("keyid").and_then(text).is_some_and(&known) => {
                Some((label, input))
            }
            _ => None,
        });
        let (label, input) =
            ours.next().ok_or("the signature's keyid names a certificate that is unknown or revoked")?;
        if ours.next().is_some() {
            // Each would have a nonce of its own, so the request could be accepted once for each.
            return Err("the request has more than one signature with a certificate of this home".into());
        }
        let bytes = byte_sequence(&dictionary(headers, "signature")?, label.as_str());
        Ok(Self {
            input,
            bytes: bytes.ok_or_else(|| format!("the header signature has no member {:.64}", label.as_str()))?,
        })
    }

    /// Refuses a signature that would leave part of the request open to change. Gives the body's digest.
    pub(crate) fn check_coverage(
        &self,
        head: &Parts,
        target: &Target,
        has_body: bool,
    ) -> Result<Option<ContentDigest>, String> {
        let covers = |name| self.input.items.iter().any(|item| text(&item.bare_item) == Some(name));
        let whole_path = covers("@target-uri") || covers("@request-target");
        for (name, met) in [
            ("@method", false),
            ("@authority", covers("@target-uri")),
            ("@path", whole_path),
            ("@query", whole_path || target.query.is_none()),
            (DIGEST, !has_body),
        ] {
            if !met && !covers(name) {
                return Err(format!("the signature must cover {name}"));
            }
        }
        covers(DIGEST).then(|| ContentDigest::read(&head.headers)).transpose()
    }

    /// The signature base of section 2.5.
    pub(crate) fn base(&self, head: &Parts, target: &Target) -> Result<String, String> {
        if self.input.items.len() > COMPONENTS {
            return Err(format!("a signature covers at most {COMPONENTS} components"));
        }
        let (mut base, mut seen) = (String::new(), HashSet::new());
        for item in &self.input.items {
            let id = item.serialize();
            let unsupported = || format!("the signature covers {id:.64}, which is not supported");
            let name =
                text(&item.bare_item).filter(|name| item.params.is_empty() && *name == name.to_ascii_lowercase());
            let value = match name.ok_or_else(unsupported)? {
                name if !seen.insert(name) => return Err(format!("the signature covers {id:.64} twice")),
                "@method" => head.method.to_string(),
                name if name.starts_with('@') => target.component(name).ok_or_else(unsupported)?,
                name => field(&head.headers, name)?,
            };
            base += &format!("{id}: {value}\n");
        }
        let parameters = vec![ListEntry::InnerList(self.input.clone())].serialize().unwrap_or_default();
        Ok(format!("{base}\"@signature-params\": {parameters}"))
    }

    /// The signature with its parameters, for the gateway to check.
    pub(crate) fn over<'a>(&'a self, base: &'a str) -> Result<Signature<'a>, String> {
        let integer = |item: &BareItem| item.as_integer().map(i64::from);
        let nonce = self.parameter("nonce", text)?.filter(|nonce| (1..=NONCE_BYTES).contains(&nonce.len()));
        Ok(Signature {
            keyid: self.parameter("keyid", text)?.unwrap_or_default(),
            algorithm: self.parameter("alg", text)?,
            created: self.parameter("created", integer)?.ok_or("the signature needs the parameter created")?,
            expires: self.parameter("expires", integer)?,
            nonce: nonce.ok_or_else(|| format!("the signature needs a nonce of 1 to {NONCE_BYTES} characters"))?,
            base: base.as_bytes(),
            bytes: &self.bytes,
        })
    }

    fn parameter<'a, T>(&'a self, name: &str, read: impl Fn(&'a BareItem) -> Option<T>) -> Result<Option<T>, String> {
        let wrong = || format!("the signature's parameter {name} has the wrong type");
        self.input.params.get(name).map(|item| read(item).ok_or_else(wrong)).transpose()
    }
}

impl ContentDigest {
    fn read(headers: &HeaderMap) -> Result<Self, String> {
        let digests = dictionary(headers, DIGEST)?;
        match ["sha-256", "sha-512"].map(|name| byte_sequence(&digests, name)) {
            [None, None] => Err("the header content-digest needs sha-256 or sha-512".into()),
            [sha256, sha512] => Ok(Self { sha256, sha512 }),
        }
    }

    pub(crate) fn fits(&self, body: &[u8]) -> bool {
        self.sha256.as_ref().is_none_or(|digest| digest[..] == Sha256::digest(body)[..])
            && self.sha512.as_ref().is_none_or(|digest| digest[..] == Sha512::digest(body)[..])
    }
}

/// All the lines of a header, as one value.
fn field(headers: &HeaderMap, name: &str) -> Result<String, String> {
    let lines: Result<Vec<_>, _> = headers.get_all(name).iter().map(|line| line.to_str().map(str::trim)).collect();
    match lines {
        Ok(lines) if lines.is_empty() => Err(format!("the header {name:.64} is missing")),
        Ok(lines) => Ok(lines.join(", ")),
        Err(_) => Err(format!("the header {name:.64} is not ASCII")),
    }
}

fn dictionary(headers: &HeaderMap, name: &str) -> Result<Dictionary, String> {
    Parser::new(&field(headers, name)?).parse().map_err(|error| format!("the header {name} is malformed: {error}"))
}

fn byte_sequence(dictionary: &Dictionary, key: &str) -> Option<Vec<u8>> {
    match dictionary.get(key)? {
        ListEntry::Item(item) => item.bare_item.as_byte_sequence().map(Vec::from),
        ListEntry::InnerList(_) => None,
    }
}

fn text(item: &BareItem) -> Option<&str> {
    item.as_string().map(|text| text.as_str())
}

#[cfg(test)]
mod tests;
