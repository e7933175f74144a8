//! The file of Mosquitto's dynamic-security plugin.

use std::collections::BTreeMap;

use hearthgate_types::{Json, Problem, Problems, Source, quoted};
use serde::Deserialize;

use super::{Access, Rule, Rules, widened};
use crate::filter;

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    #[serde(rename = "defaultACLAccess")]
    defaults: BTreeMap<String, bool>,
    clients: Vec<Client>,
    groups: Vec<Group>,
    roles: Vec<Role>,
    #[serde(rename = "anonymousGroup")]
    anonymous_group: Option<String>,
}

#[derive(Deserialize)]
struct Client {
    username: String,
    clientid: Option<String>,
    #[serde(default)]
    disabled: bool,
    #[serde(default)]
    roles: Vec<Held>,
    #[serde(default)]
    groups: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    groupname: String,
    #[serde(default)]
    roles: Vec<Held>,
    #[serde(default)]
    clients: Vec<Client>,
}

#[derive(Deserialize)]
struct Held {
    rolename: String,
    priority: Option<i64>,
}

#[derive(Deserialize)]
struct Role {
    rolename: String,
    allowwildcardsubs: Option<bool>,
    #[serde(default)]
    acls: Vec<Acl>,
}

#[derive(Deserialize)]
struct Acl {
    acltype: String,
    topic: String,
    #[serde(default)]
    priority: i64,
    #[serde(default)]
    allow: bool,
}

/// The broker consults a client's own roles, then its groups, then the defaults.
const OWN: i64 = 2;
const GROUP: i64 = 1;
const DEFAULT: i64 = 0;

pub(super) fn read(source: &Source) -> Result<Rules, Problems> {
    let file = parse(source)?;
    let mut rules = Rules::default();
    let mut roles = BTreeMap::new();
    for (index, role) in file.roles.iter().enumerate() {
        if roles.insert(&role.rolename, (index, role_rules(source, role, &mut rules.left_out)?)).is_some() {
            return Err(Problem::new(&source.name, format_args!("the role {:?} is given twice", role.rolename)).into());
        }
    }
    if let Some(group) = &file.anonymous_group {
        rules
            .left_out
            .push(Problem::new(format_args!("{}: group {group:?}", source.name), "anonymous clients get nothing"));
    }
    let mut memberships: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    let mut groups = BTreeMap::new();
    for (index, group) in file.groups.iter().enumerate() {
        groups.entry(&group.groupname).or_insert(index);
        for client in &group.clients {
            memberships.entry(&client.username).or_default().push(index);
        }
    }
    for client in &file.clients {
        let (user, place) = (&client.username, format!("{}: client {:?}", source.name, client.username));
        if client.disabled {
            rules.left_out.push(Problem::new(place, "it is disabled"));
            continue;
        }
        if rules.users.insert(user.clone(), Vec::new()).is_some() {
            return Err(Problem::new(place, "it is given twice").into());
        }
        if client.clientid.as_ref().is_some_and(|id| !id.is_empty()) {
            rules.left_out.push(Problem::new(&place, "only the broker holds it to its client id"));
        }
        // Groups all rank alike, so a denial in any of them stands against the others.
        let joined = memberships.get(user.as_str()).map_or(&[][..], Vec::as_slice);
        let mut holders = vec![((OWN, 0), &client.roles, true)];
        holders.extend(joined.iter().map(|&index| ((GROUP, index), &file.groups[index].roles, true)));
        for claimed in &client.groups {
            if let Some(&index) = groups.get(&claimed.groupname).filter(|index| joined.binary_search(index).is_err()) {
                let cause = format!("the group {:?} does not list it, so only its denials count", claimed.groupname);
                rules.left_out.push(Problem::new(&place, cause));
                holders.push(((GROUP, index), &file.groups[index].roles, false));
            }
        }
        for (holder, held, grants) in holders {
            for Held { rolename, priority } in held {
                let Some((index, listed)) = roles.get(rolename) else {
                    rules.left_out.push(Problem::new(&place, format_args!("there is no role {rolename:?}")));
                    continue;
                };
                for rule in listed.iter().filter(|rule| grants || !rule.allow) {
                    let standing = [&[holder, (priority.unwrap_or(-1), *index)], &rule.standing[..]].concat();
                    rules.add(user, Rule { standing, ..rule.clone() })?;
                }
            }
        }
        let defaults = [
            ("publishClientSend", Access::Publish),
            ("subscribe", Access::Subscribe),
            ("publishClientReceive", Access::Receive),
        ];
        for (key, access) in defaults.into_iter().filter(|(key, _)| file.defaults.get(*key) == Some(&true)) {
            let place = format!("{}: defaultACLAccess.{key}", source.name);
            rules.add(user, Rule { place, access, allow: true, filter: "#".into(), standing: vec![(DEFAULT, 0)] })?;
        }
    }
    Ok(rules)
}

/// Its errors show no excerpt and no value, since the file holds password hashes.
fn parse(source: &Source) -> Result<File, Problem> {
    let text = source.text.trim_start_matches('\u{feff}');
    let place = |error: &serde_json::Error| format!("{}:{}:{}", source.name, error.line(), error.column());
    let json =
        Json::parse_file(text.as_bytes()).map_err(|error| Problem { excerpt: None, ..source.json_problem(&error) })?;
    if json.get("clients").is_none() {
        return Err(Problem::new(&source.name, "it has no `clients`, so it is not a dynamic-security file"));
    }
    serde_json::from_str(text)
        .map_err(|error| Problem::new(place(&error), "a member is missing here, or has the wrong type"))
}

fn role_rules(source: &Source, role: &Role, left_out: &mut Vec<Problem>) -> Result<Vec<Rule>, Problem> {
    let role_place = format!("{}: role {:?}", source.name, role.rolename);
    let mut rules = Vec::new();
    if role.allowwildcardsubs == Some(false) {
        left_out.push(Problem::new(&role_place, "a policy cannot forbid wildcards, so its holders get no `read`"));
        let (place, standing) = (role_place.clone(), vec![(i64::MAX, 0)]);
        rules.push(Rule { place, access: Access::Subscribe, allow: false, filter: "#".into(), standing });
    }
    for (number, acl) in (1..).zip(&role.acls) {
        let place = format!("{role_place}, rule {number}");
        let (access, priority) = match acl.acltype.to_ascii_lowercase().as_str() {
            "publishclientsend" => (Access::Publish, acl.priority),
            "publishclientreceive" => (Access::Receive, acl.priority),
            "subscribepattern" => (Access::Subscribe, acl.priority),
            // The broker looks at literal rules before patterns, whatever their priorities.
            "subscribeliteral" => (Access::Subscribe, i64::MAX),
            "unsubscribepattern" | "unsubscribeliteral" => {
                left_out.extend((!acl.allow).then(|| Problem::new(place, "a policy cannot forbid unsubscribing")));
                continue;
            }
            _ => return Err(Problem::new(place, format_args!("{} is not a type of rule", quoted(&acl.acltype)))),
        };
        if !filter::is_well_formed(&acl.topic) {
            return Err(Problem::new(
                place,
                "the topic has a wildcard that is not a whole level, or a # before its end",
            ));
        }
        let placeholder = acl.topic.contains("%c") || acl.topic.contains("%u");
        if placeholder && acl.allow {
            left_out.push(Problem::new(place, "what %c and %u mean depends on the broker's version"));
            continue;
        }
        let filter = if placeholder { widened(&acl.topic) } else { acl.topic.clone() };
        rules.push(Rule { place, access, allow: acl.allow, filter, standing: vec![(priority, number)] });
    }
    Ok(rules)
}
