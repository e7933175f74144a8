//! Requests signed with a certificate's key: who signed, and that each counts once.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, ED25519, UnparsedPublicKey, VerificationAlgorithm};
use hearthgate_contracts::certificates::holders::Key;
use hearthgate_store::Nonce;
use hearthgate_types::Bytes;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::caller::hash;
use crate::recorder::{Terms, Unrecorded};
use crate::{Credential, Gateway, Refusal};

/// How far `created` may be from the gateway's clock, either way.
const WINDOW_SECONDS: u64 = 120;

/// The nonces of the requests under way, which may not be on disk yet. Each has a connection, so they are few.
pub(crate) type UnderWay = Arc<Mutex<FxHashSet<Nonce>>>;

/// A signature over a request, as RFC 9421 has it.
#[derive(Debug)]
pub struct Signature<'a> {
    /// The name of a certificate.
    pub keyid: &'a str,
    /// The algorithm, if the signer names one.
    pub algorithm: Option<&'a str>,
    /// When it was made, in Unix seconds.
    pub created: i64,
    /// When the signer wants it to lapse.
    pub expires: Option<i64>,
    /// What makes it unique.
    pub nonce: &'a str,
    /// What is signed. It must cover all the fields above.
    pub base: &'a [u8],
    /// The signature itself.
    pub bytes: &'a [u8],
}

/// A request whose signature is right, timely and not seen before. Its nonce goes to disk with
/// its first record. Whoever answers it calls [`Gateway::spend`] first, in case there was none.
#[derive(Debug)]
pub struct Signed {
    pub(crate) certificate: Bytes<32>,
    nonce: Nonce,
    spent: AtomicBool,
    under_way: UnderWay,
}

impl Gateway {
    /// Checks a signature. Nothing is stored for one that is wrong, so a stranger cannot fill the disk.
    pub async fn verify(&self, signature: &Signature<'_>) -> Result<Arc<Signed>, Refusal> {
        self.check(signature).await.inspect_err(|_| _ = self.metrics.unauthenticated.inc())
    }

    /// Puts a request's nonce on disk, unless one of its records has taken it there.
    pub async fn spend(&self, signed: &Signed) -> Result<(), Refusal> {
        if let Some(nonce) = signed.unspent() {
            self.recorder.record::<()>(Terms { nonce: Some(nonce), ..Terms::default() }, Vec::new()).await?;
            signed.set_spent();
        }
        Ok(())
    }

    async fn check(&self, signature: &Signature<'_>) -> Result<Arc<Signed>, Refusal> {
        let (snapshot, now) = (self.latest.fresh().await?, self.clock.now());
        if signature.created.abs_diff(now.as_second()) > WINDOW_SECONDS {
            return Err(Refusal::Unknown(
                "the signature's `created` is more than 120 seconds from the gateway's clock",
            ));
        }
        if signature.expires.is_some_and(|expires| expires < now.as_second()) {
            return Err(Refusal::Unknown("the signature has expired"));
        }
        let holder = snapshot.holder(signature.keyid).ok_or(Credential::UNKNOWN_CERTIFICATE)?;
        // A key may be in several certificates. The one that lasts longest speaks for it.
        let certificate = holder.certificates().filter(|it| signature.is_by(&it.key)).max_by_key(|it| it.expires);
        let wrong = Refusal::Unknown("the signature does not fit this request and the certificate's key");
        let certificate = certificate.ok_or(wrong)?.hash;
        snapshot.identify(&Credential::Certificate(certificate), None, now)?;

        let short = |text: &str| {
            let Bytes(digest) = hash(text.as_bytes());
            std::array::from_fn(|at| digest[at])
        };
        let nonce = Nonce { signer: short(signature.keyid), value: short(signature.nonce), created: signature.created };
        // The recorder has the last word. A replay is stopped here too, before it counts towards anyone's rates.
        if !self.under_way.lock().insert(nonce) {
            return Err(Unrecorded::Replayed.into());
        }
        let signed = Signed { certificate, nonce, spent: AtomicBool::new(false), under_way: self.under_way.clone() };
        let home = self.home.clone();
        let spent = tokio::task::spawn_blocking(move || home.lock().reader().is_spent(&nonce)).await;
        if spent.map_err(|_| Refusal::Unavailable)?? { Err(Unrecorded::Replayed.into()) } else { Ok(Arc::new(signed)) }
    }
}

impl Signature<'_> {
    /// Whether this key made it. The key decides the algorithm; the signer's word can only refuse.
    pub fn is_by(&self, key: &Key) -> bool {
        let algorithm: &dyn VerificationAlgorithm = match key {
            Key::Ed25519(_) => &ED25519,
            Key::P256(_) => &ECDSA_P256_SHA256_FIXED,
        };
        self.algorithm.is_none_or(|named| named == key.algorithm())
            && UnparsedPublicKey::new(algorithm, key.bytes()).verify(self.base, self.bytes).is_ok()
    }
}

impl Signed {
    pub(crate) fn unspent(&self) -> Option<Nonce> {
        (!self.spent.load(Ordering::Acquire)).then_some(self.nonce)
    }

    pub(crate) fn set_spent(&self) {
        self.spent.store(true, Ordering::Release);
    }
}

impl Drop for Signed {
    fn drop(&mut self) {
        self.under_way.lock().remove(&self.nonce);
    }
}

impl PartialEq for Signed {
    fn eq(&self, other: &Self) -> bool {
        self.nonce == other.nonce
    }
}

impl Eq for Signed {}

impl Hash for Signed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nonce.hash(state);
    }
}
