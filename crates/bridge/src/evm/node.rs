//! A node's JSON-RPC, as far as Besu and other nodes agree on it.
//!
//! Transactions are signed here, of the legacy type, with an explicit price and the chain's id. Nothing asks for the
//! `finalized` block, for logs or for a receipt's revert reason.

use std::collections::BTreeMap;
use std::env;
use std::thread::sleep;
use std::time::{Duration, Instant};

use alloy::consensus::{SignableTransaction, TxLegacy};
use alloy::primitives::{Address, B256, Bytes, TxKind, U64, U128};
use alloy::signers::SignerSync;
use alloy::signers::local::PrivateKeySigner;
use anyhow::{anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use ureq::http::Method;

use crate::remote::{Remote, Security, excerpt};

const TOKEN: &str = "HEARTHGATE_EVM_TOKEN";
const POLL: Duration = Duration::from_millis(200);
/// How often the pool is asked whether it still holds a transaction.
const POOL_POLL: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(90);
/// Far more than deploying takes, so that a node cannot make a transaction cost anything it likes.
const MOST_GAS: u64 = 5_000_000;

pub(super) struct Node {
    pub(super) remote: Remote,
    chain_id: u64,
}

/// Who signs and pays.
pub(super) struct Account {
    pub(super) key: PrivateKeySigner,
    /// In wei.
    pub(super) max_gas_price: u64,
}

/// What a transaction is to do.
pub(super) struct Step {
    /// Read before the state that called for this step. Of all tries with one nonce, at most one takes effect.
    pub(super) nonce: u64,
    /// None deploys a contract.
    pub(super) to: Option<Address>,
    pub(super) input: Bytes,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Receipt {
    status: U64,
    gas_used: U64,
}

impl Node {
    pub(super) fn new(option: &str, url: &str, security: &Security, chain_id: u64) -> anyhow::Result<Self> {
        let token = env::var(TOKEN).ok().filter(|token| !token.trim().is_empty());
        let authorization = token.map(|token| format!("Bearer {}", token.trim()));
        Ok(Self { remote: Remote::new(option, url, security, authorization)?, chain_id })
    }

    pub(super) fn check_chain(&self) -> anyhow::Result<()> {
        let (name, wanted, found) = (&self.remote.name, self.chain_id, self.number("eth_chainId", json!([]))?);
        ensure!(found == wanted, "{name}: its chain id is {found}, not {wanted}");
        Ok(())
    }

    pub(super) fn code(&self, address: Address) -> anyhow::Result<Bytes> {
        self.ask("eth_getCode", json!([address, "latest"]))
    }

    pub(super) fn call(&self, to: Address, input: Bytes) -> anyhow::Result<Bytes> {
        self.ask("eth_call", json!([{ "to": to, "data": input }, "latest"]))
    }

    /// How many of the account's transactions are in blocks.
    pub(super) fn nonce(&self, account: Address) -> anyhow::Result<u64> {
        self.number("eth_getTransactionCount", json!([account, "latest"]))
    }

    /// Returns once the step's nonce is used, and gives the gas if it was this try that used it. It may have been one
    /// from before a restart, so the caller looks at the chain again.
    pub(super) fn transact(&self, account: &Account, step: &Step) -> anyhow::Result<Option<u64>> {
        let (address, started) = (account.key.address(), Instant::now());
        let taken = || anyhow::Ok(self.number("eth_getTransactionCount", json!([address, "pending"]))? > step.nonce);
        // Nodes word it differently that they have this transaction already, or another with its nonce.
        let send = || match self.send(account, step) {
            Err(_) if taken()? => Ok(None),
            sent => sent.map(Some),
        };
        let (mut hash, mut asked) = (send()?, Instant::now());
        while self.nonce(address)? <= step.nonce {
            if started.elapsed() > PATIENCE {
                let cause =
                    "no block has taken the transaction in 90 s; the chain has stopped, or wants a higher price";
                return Err(self.remote.outage(format_args!("{cause} than max_gas_price")));
            }
            if asked.elapsed() > POOL_POLL {
                if !taken()? {
                    tracing::info!("the node has dropped the transaction; sending it again");
                    hash = send()?;
                }
                asked = Instant::now();
            }
            sleep(POLL);
        }
        let Some(hash) = hash else { return Ok(None) };
        match self.ask("eth_getTransactionReceipt", json!([hash]))? {
            Some(Receipt { status: U64::ZERO, .. }) => bail!("{}: the transaction {hash} failed", self.remote.name),
            receipt => Ok(receipt.map(|receipt| receipt.gas_used.to())),
        }
    }

    fn send(&self, account: &Account, Step { nonce, to, input }: &Step) -> anyhow::Result<B256> {
        let (from, most) = (account.key.address(), u128::from(account.max_gas_price));
        // A free network is told 0, whatever it suggests. Elsewhere the price may rise by an eighth in one block.
        let asked = if most == 0 { 0 } else { self.ask::<U128>("eth_gasPrice", json!([]))?.to::<u128>() };
        let gas = self.number("eth_estimateGas", json!([{ "from": from, "to": to, "data": input }, "latest"]))?;
        let transaction = TxLegacy {
            chain_id: Some(self.chain_id),
            nonce: *nonce,
            gas_price: most.min(asked.saturating_add(asked / 8)),
            gas_limit: MOST_GAS.min(gas.saturating_add(gas / 4)),
            to: to.map_or(TxKind::Create, TxKind::Call),
            input: input.clone(),
            ..TxLegacy::default()
        };
        let (signature, mut raw) = (account.key.sign_hash_sync(&transaction.signature_hash())?, Vec::new());
        let price = transaction.gas_price;
        transaction.into_signed(signature).rlp_encode(&mut raw);
        self.answer("eth_sendRawTransaction", json!([Bytes::from(raw)]))?.map_err(|cause| {
            self.remote.outage(format_args!(
                "it refuses a transaction from {from} at a gas price of {price}: {cause}\n  \
                 hint: the account must be permitted; where gas is not free, fund it and set max_gas_price"
            ))
        })
    }

    fn number(&self, method: &str, parameters: Value) -> anyhow::Result<u64> {
        Ok(self.ask::<U64>(method, parameters)?.to())
    }

    /// A node that is starting, or whose pool is full, refuses for a while.
    fn ask<T: DeserializeOwned>(&self, method: &str, parameters: Value) -> anyhow::Result<T> {
        self.answer(method, parameters)?.map_err(|cause| self.remote.outage(format_args!("{method} fails: {cause}")))
    }

    /// The result, or the node's own words for why there is none.
    fn answer<T: DeserializeOwned>(&self, method: &str, parameters: Value) -> anyhow::Result<Result<T, String>> {
        #[derive(serde::Deserialize)]
        struct Refusal {
            message: String,
        }
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": parameters });
        let (name, (status, body)) =
            (&self.remote.name, self.remote.send(Method::POST, "", request.to_string().as_bytes())?);
        ensure!(status != 401, "{name}: it wants a token, and {TOKEN} is not set or is wrong");
        let foreign = || anyhow!("{name}: its answer to {method}, {status}, is not an EVM node's: {}", excerpt(&body));
        // A tree of JSON would take many times the memory.
        let reply: BTreeMap<&str, &RawValue> = serde_json::from_slice(&body).map_err(|_| foreign())?;
        match (reply.get("error").and_then(|error| serde_json::from_str(error.get()).ok()), reply.get("result")) {
            (Some(Refusal { message }), _) => Ok(Err(excerpt(message.as_bytes()))),
            (None, Some(result)) => serde_json::from_str(result.get()).map(Ok).map_err(|_| foreign()),
            (None, None) => Err(foreign()),
        }
    }
}
