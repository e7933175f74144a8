//! What the ledger holds, as tables.

use std::io::Write;

use anyhow::ensure;
use hearthgate_chain::quorum;
use hearthgate_contracts::consortium::governance::{self, MOTIONS};
use hearthgate_contracts::consortium::signers::{self, Registered, Role};
use hearthgate_contracts::consortium::{COMMON, anchors, homes, limits, terms};
use hearthgate_contracts::{Rows, Under, issuers, policies};
use serde_json::{Value, json};

use super::Out;
use super::access::{Client, height, local, objects};
use super::wording::describe;
use crate::now;

/// So many homes are read at a time, which keeps a reply within its limit.
const HOMES_A_READ: usize = 250;

#[derive(clap::Args)]
pub(crate) struct Status {}

#[derive(clap::Subcommand)]
pub(crate) enum Listing {
    /// The organisations, with their keys
    Members,
    /// Their users
    Users,
    /// The gateways, with their trust and their audits
    Homes,
    /// The devices that homes share
    Devices,
    /// The motions that wait for approval
    Motions,
    /// The tariffs and signals
    Resources,
    /// The limits that span homes, and what each has given out
    Limits,
    /// How the fast route and the audits work
    Parameters,
    /// The issuers of private credentials that every home trusts
    Issuers,
    /// The text of the shared policy
    Policy,
    /// The text of its schema
    Schema,
}

impl Status {
    pub(super) fn run(self, client: &Client, out: &mut Out) -> anyhow::Result<()> {
        let view = client.view(&[COMMON])?;
        let (common, name, time) = (&view.rows, &client.genesis.name, view.time);
        let (you, members) = (client.identity(common)?, governance::members(common)?.len());
        let of = if you.role == Role::User { format!(" of {}", you.member) } else { String::new() };
        let who = format!("{name} has {members} members. You are the {} {}{of}.", you.role, you.name);
        if let Some(fabric) = &client.genesis.fabric {
            let endorsers: Vec<_> = fabric.endorsers.iter().map(|it| it.msp.as_str()).collect();
            let (channel, needed) = (&fabric.channel, fabric.majority());
            let status = json!({
                "name": name, "time": time, "members": members, "you": you,
                "channel": channel, "endorsers": endorsers, "quorum": needed,
            });
            let endorsers = endorsers.join(", ");
            let text = format!(
                "{who}\nThe Fabric channel {channel} answers. {needed} of its endorsers must agree: {endorsers}."
            );
            return client.print(out, &status, &text);
        }
        let (survey, height) = (client.runtime.block_on(client.uplink()?.survey()), height(&view).unwrap_or_default());
        let (answering, needed) = (survey.iter().filter(|(_, header)| header.is_ok()).count(), quorum(survey.len()));
        let changing = governance::validators(common)? != client.uplink()?.succession().validators();
        let row = |(validator, header): (hearthgate_chain::Validator, Result<hearthgate_chain::Header, String>)| {
            let (block, problem) = (header.as_ref().ok().map(|header| header.height), header.err());
            [json!(validator.member), json!(validator.address), json!(block), json!(validator.key), json!(problem)]
        };
        let (columns, all) = (["member", "address", "block", "key", "problem"], survey.len());
        let validators: Vec<_> = survey.into_iter().map(row).collect();
        let status = json!({
            "name": name, "height": height, "time": time, "members": members, "you": you,
            "quorum": needed, "validators_changing": changing, "validators": objects(columns, validators.clone()),
        });
        let change = if changing { " They change when this epoch ends." } else { "" };
        let text = format!(
            "{who}\nBlock {height} is final, from {}.\n\
             {answering} of {all} validators answer, and {needed} must agree.{change}\n\n",
            local(time)
        );
        client.print(out, &status, &text)?;
        if client.json { Ok(()) } else { client.table(out, columns, validators) }
    }
}

impl Listing {
    pub(super) fn run(self, client: &Client, out: &mut Out) -> anyhow::Result<()> {
        let common = client.common()?;
        let (terms, you) = (terms::current(&common)?, client.identity(&common)?);
        let open = !matches!(self, Self::Homes | Self::Devices | Self::Motions | Self::Limits);
        ensure!(open || you.role == Role::Member, "only a member's key can list these, and yours is a user's");
        match self {
            Self::Members => {
                let members = governance::members(&common)?.into_iter();
                client.table(out, ["name", "key"], members.map(|(name, key)| [json!(name), json!(key)]).collect())
            }
            Self::Users => {
                let row = |user: &Registered| {
                    [
                        json!(user.claims.name),
                        json!(user.claims.member),
                        standing(user),
                        client.time(user.claims.expires),
                    ]
                };
                client.table(
                    out,
                    ["name", "member", "state", "until"],
                    signers::users(&common)?.iter().map(row).collect(),
                )
            }
            Self::Homes => list_homes(client, &terms.parameters, out),
            Self::Devices => {
                let (gateways, state) = gateways(client, homes::devices_prefix)?;
                let mut table = Vec::new();
                for Registered { claims, .. } in gateways {
                    table.extend(homes::devices(&state, &claims.name)?.into_iter().map(|(name, device)| {
                        [
                            json!(claims.name),
                            json!(name),
                            json!(device.kind),
                            json!(device.rating),
                            json!(claims.member),
                        ]
                    }));
                }
                client.table(out, ["home", "device", "kind", "rated_w", "member"], table)
            }
            Self::Motions => {
                let needed = governance::quorum(governance::members(&common)?.len());
                let proposals = governance::proposals(&client.read(&[MOTIONS])?)?.into_iter();
                let table = proposals.filter(|(_, it)| it.expires > now()).map(|(id, it)| {
                    let what = describe(&it.motion, &common)?;
                    anyhow::Ok([
                        json!(id),
                        json!(it.by),
                        json!(it.approvals),
                        json!(needed),
                        client.time(it.expires),
                        json!(what),
                    ])
                });
                client.table(
                    out,
                    ["id", "by", "approvals", "needs", "lapses", "motion"],
                    table.collect::<Result<_, _>>()?,
                )
            }
            Self::Resources => {
                let table = terms.resources.iter().map(|(name, it)| [json!(name), json!(it.to_string())]);
                client.table(out, ["name", "is"], table.collect())
            }
            Self::Limits => {
                let totals = limits::totals(&client.read(&[limits::TOTALS])?)?;
                let granted =
                    |limit: &str| totals.iter().find(|(name, _)| name == limit).map_or(0, |(_, watts)| watts.0);
                let table = terms.limits.iter().map(|(name, watts)| [json!(name), json!(watts), json!(granted(name))]);
                client.table(out, ["name", "limit_w", "granted_w"], table.collect())
            }
            Self::Parameters => {
                let parameters = json!(terms.parameters);
                let table =
                    parameters.as_object().into_iter().flatten().map(|(name, value)| [json!(name), value.clone()]);
                client.table(out, ["name", "value"], table.collect())
            }
            Self::Issuers => {
                let issuers = issuers::all(&Under(&common, COMMON))?.into_iter();
                let table =
                    issuers.map(|it| [json!(it.card.name()), json!(it.card.id().to_string()), json!(it.vouches)]);
                client.table(out, ["name", "id", "vouches_for"], table.collect())
            }
            Self::Policy | Self::Schema => {
                let rules = policies::current(&Under(&common, COMMON))?;
                let files = if matches!(self, Self::Policy) { rules.policies } else { Vec::from_iter(rules.schema) };
                if client.json {
                    return client.print(out, &files, "");
                }
                // It is printed to be edited and proposed again, so tabs stay tabs.
                let shown = |c: &char| !c.is_control() || matches!(c, '\n' | '\t');
                Ok(files.iter().try_for_each(|file| {
                    writeln!(out, "{}", file.text.trim_end().chars().filter(shown).collect::<String>())
                })?)
            }
        }
    }
}

/// Every gateway by name, with the rows under one more prefix of each.
pub(super) fn gateways(client: &Client, more: fn(&str) -> String) -> anyhow::Result<(Vec<Registered>, Rows)> {
    let signers = signers::all(&client.read(&[signers::PREFIX])?)?.into_iter();
    let mut names: Vec<_> = signers.filter(|signer| signer.role == Role::Gateway).map(|signer| signer.name).collect();
    names.sort();
    names.dedup();
    let mut state = Rows::new();
    for some in names.chunks(HOMES_A_READ) {
        let prefixes = some.iter().flat_map(|name| [signers::place(Role::Gateway, name), more(name)]);
        state.extend(client.read(&prefixes.collect::<Vec<_>>())?);
    }
    let gateways = names.iter().filter_map(|name| homes::gateway(&state, name).transpose());
    Ok((gateways.collect::<Result<_, _>>()?, state))
}

fn list_homes(client: &Client, parameters: &terms::Parameters, out: &mut Out) -> anyhow::Result<()> {
    let (gateways, state) = gateways(client, anchors::place)?;
    let mut table = Vec::new();
    for gateway in &gateways {
        let claims = &gateway.claims;
        let Some(anchor) = anchors::anchor(&state, &claims.name)? else { continue };
        let (trust, audited) = (anchor.trust(parameters, now()), anchor.all.clean + anchor.all.mismatched);
        let [name, member, limit] = [json!(claims.name), json!(claims.member), json!(claims.limit)];
        table.push([
            name,
            member,
            standing(gateway),
            limit,
            json!(trust),
            json!(anchor.size),
            json!(audited),
            json!(anchor.finding),
        ]);
    }
    client.table(out, ["name", "member", "state", "limit", "trust", "anchored", "audited", "finding"], table)
}

fn standing(holder: &Registered) -> Value {
    json!(match holder.revoked {
        Some(_) => "revoked",
        None if holder.stands(now()) => "registered",
        None => "expired",
    })
}
