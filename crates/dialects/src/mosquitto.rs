//! Turns Mosquitto's rules about topics into a policy about devices.
//!
//! An action is granted only where a rule let the user take it on that device, and no denial that
//! could outrank the rule touches any of the device's topics. What is lost that way is listed.

mod acl_file;
mod dynamic;

use std::collections::{BTreeMap, BTreeSet};

use hearthgate_types::{DeviceId, DeviceKind, Dialect, EntityId, Order, Problem, Problems, Source, Watts};

use crate::class::stand_in;
use crate::unit::{Member, Unit};
use crate::{DOCUMENT_BYTES, Directory, filter, tasmota};

/// Rules, counted once for each user that they apply to.
const RULES: usize = 100_000;
const USERS: usize = 10_000;
/// Each becomes a policy, and one rule can give every user every device.
const GRANTS: usize = 100_000;

/// What a Mosquitto file comes to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Import {
    /// The users that it names. Their passwords stay with the broker.
    pub users: Vec<String>,
    /// What each may do.
    pub grants: Vec<Grant>,
    /// The grants as Cedar policies.
    pub policy: String,
    /// Each rule that was not carried over, or only in part, with its place and the reason.
    pub left_out: Vec<Problem>,
}

/// What one user may do to one device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// The MQTT user.
    pub user: String,
    /// The device, or a bridge's stand-in.
    pub device: DeviceId,
    /// The names of the actions.
    pub actions: BTreeSet<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Access {
    Publish,
    Subscribe,
    Receive,
}

/// A rule as it applies to one user.
#[derive(Clone, Debug)]
struct Rule {
    place: String,
    access: Access,
    allow: bool,
    filter: String,
    /// The priority and identity of what holds the rule, from the outside in: group, role, rule.
    standing: Vec<(i64, usize)>,
}

impl Rule {
    /// Whether the broker surely consults this rule first. A tie goes to the denial.
    fn outranks(&self, denial: &Self) -> bool {
        let mut pairs = self.standing.iter().zip(&denial.standing);
        pairs.find(|(own, other)| own != other).is_some_and(|(own, other)| own.0 > other.0)
    }
}

/// A file, read but not yet matched with devices.
#[derive(Debug, Default)]
struct Rules {
    users: BTreeMap<String, Vec<Rule>>,
    count: usize,
    left_out: Vec<Problem>,
}

impl Rules {
    fn add(&mut self, user: &str, rule: Rule) -> Result<(), Problem> {
        self.count += 1;
        if self.count > RULES {
            return Err(Problem::new(rule.place, format_args!("the users have more than {RULES} rules in all")));
        }
        self.users.entry(user.into()).or_default().push(rule);
        Ok(())
    }
}

/// `filter` with everything from its first placeholder on matching anything, for a denial.
fn widened(filter: &str) -> String {
    let fixed = filter.split('/').take_while(|level| !level.contains("%c") && !level.contains("%u"));
    fixed.chain(["#"]).collect::<Vec<_>>().join("/")
}

/// A device's topics, as far as an import cares.
struct Footprint {
    device: DeviceId,
    /// Filters for all of its topics.
    all: Vec<String>,
    /// Whoever could receive all of these saw its state.
    reports: Vec<String>,
    /// Whoever could publish on all of these could do anything to it.
    controls: Vec<String>,
    /// Single topics, each with an action that a message on it can take.
    commands: Vec<(String, &'static str)>,
}

impl Directory {
    /// Imports an `acl_file` or a dynamic-security file, telling them apart by their first character.
    pub fn import_mosquitto(&self, source: &Source) -> Result<Import, Problems> {
        if source.text.len() > DOCUMENT_BYTES {
            return Err(Problem::new(&source.name, format_args!("it is longer than {DOCUMENT_BYTES} bytes")).into());
        }
        let is_json = source.text.trim_start_matches('\u{feff}').trim_start().starts_with('{');
        let rules = if is_json { dynamic::read(source)? } else { acl_file::read(source)? };
        if rules.users.len() > USERS {
            return Err(Problem::new(&source.name, format_args!("it names more than {USERS} users")).into());
        }
        let footprints = self.footprints();
        let mut import = Import { left_out: rules.left_out, ..Import::default() };
        for (user, rules) in rules.users {
            let grant = |footprint: &Footprint| Grant {
                user: user.clone(),
                device: footprint.device.clone(),
                actions: footprint.actions(&rules),
            };
            let grants: Vec<_> = footprints.iter().map(grant).filter(|grant| !grant.actions.is_empty()).collect();
            for rule in rules.iter().filter(|rule| rule.allow) {
                import.left_out.extend(self.shortfall(&user, rule, &grants));
            }
            import.grants.extend(grants);
            if import.grants.len() > GRANTS {
                let cause = format!("it grants more than {GRANTS} pairs of a user and a device");
                return Err(Problem::new(&source.name, cause).hint("write rules for groups instead").into());
            }
            import.users.push(user);
        }
        let mut seen = BTreeSet::new();
        import.left_out.retain(|problem| seen.insert(problem.to_string()));
        import.policy = import.grants.iter().map(Grant::policy).collect::<Vec<_>>().join("\n");
        Ok(import)
    }

    /// What `rule` allowed that the grants do not.
    fn shortfall(&self, user: &str, rule: &Rule, grants: &[Grant]) -> Option<Problem> {
        let publishes = rule.access == Access::Publish;
        let wanted = if publishes { "administer" } else { "read" };
        let held: BTreeMap<_, _> = grants.iter().map(|grant| (&grant.device, &grant.actions)).collect();
        let reach = self.reach(&rule.filter);
        let mut lost = Vec::new();
        for device in reach.devices().into_iter().filter(|device| Some(*device) != reach.stand_in.as_ref()) {
            let actions = held.get(device).map(|actions| actions.iter().filter(|action| **action != "read"));
            let some: Vec<_> = actions.into_iter().flatten().copied().filter(|_| publishes).collect();
            if !held.get(device).is_some_and(|actions| actions.contains(wanted)) {
                lost.push(if some.is_empty() {
                    device.to_string()
                } else {
                    format!("{device} beyond {}", some.join(", "))
                });
            }
        }
        let reports = self.topic(&rule.filter);
        if publishes && matches!(reports, crate::Topic::State(_)) && !reports.belongs_to(user) {
            lost.push("state that only the device's own login may publish".into());
        }
        if reach.unknown {
            lost.push("topics of no registered device".into());
        }
        let verb = if publishes { "publishing" } else { "reading" };
        let cause = format!("{verb} {:?} by {user:?} is not carried over for: {}", rule.filter, lost.join("; "));
        (!lost.is_empty()).then(|| Problem::new(&rule.place, cause))
    }

    fn footprints(&self) -> Vec<Footprint> {
        let mut footprints = Vec::new();
        for (index, unit) in self.fixed.units.list.iter().enumerate() {
            footprints.extend(unit.members.iter().filter_map(|member| self.footprint(index, unit, member)));
        }
        for root in [&self.fixed.settings.zigbee2mqtt.base_topic, &self.fixed.settings.evcc.root] {
            let all = vec![format!("{root}/#")];
            let (reports, controls) = (all.clone(), all.clone());
            footprints.push(Footprint { device: stand_in(root), all, reports, controls, commands: Vec::new() });
        }
        footprints.sort_by(|one, other| one.device.cmp(&other.device));
        footprints
    }

    fn footprint(&self, index: usize, unit: &Unit, member: &Member) -> Option<Footprint> {
        let settings = &self.fixed.settings;
        let under = |prefix: &str| format!("{prefix}/#");
        let whole = |prefix: &str| (vec![under(prefix)], vec![under(prefix)], vec![under(prefix)]);
        let (all, mut reports, controls) = match unit.dialect {
            Dialect::Zigbee2mqtt => {
                let topic = format!("{}/{}", settings.zigbee2mqtt.base_topic, self.network.name_of(index, unit));
                let all = vec![under(&topic), under(&self.network.topic_of(index, unit))];
                (all, vec![topic.clone()], vec![format!("{topic}/set")])
            }
            Dialect::Tasmota => {
                let [commands, results, telemetry] = tasmota::prefixes(&settings.tasmota, unit);
                let reports = vec![format!("{results}/+"), format!("{telemetry}/+")];
                (vec![under(&commands), under(&results), under(&telemetry)], reports, vec![format!("{commands}/+")])
            }
            Dialect::Shelly1 => whole(&unit.address),
            Dialect::Shelly2 => {
                (vec![under(&unit.address)], vec![under(&unit.address)], vec![format!("{}/rpc", unit.address)])
            }
            Dialect::Evcc => whole(&format!("{}/{}", settings.evcc.root, unit.address)),
            Dialect::Esphome => whole(&member.binding.topic),
            Dialect::Mapping => {
                let controls: Vec<_> = unit.table.commands.iter().map(|command| command.topic.clone()).collect();
                ([&unit.table.state[..], &controls].concat(), unit.table.state.clone(), controls)
            }
            Dialect::Homeassistant => return None,
        };
        // `read` also shows a device's commands, and a lock's may hold its code.
        if member.binding.kind == DeviceKind::Lock {
            reports.extend(controls.iter().cloned());
        }
        let samples = [
            Order::SwitchOn,
            Order::SwitchOff,
            Order::Lock,
            Order::Unlock,
            Order::Open,
            Order::Close,
            Order::SetLevel(50),
            Order::SetPower(Watts(4200)),
            Order::SetTemperature(20.0),
            Order::SetMode("off".into()),
            Order::SetMode("normal".into()),
        ];
        let spelled =
            samples.iter().filter_map(|order| Some((self.spell(&member.id, order).ok()?.topic, order.action())));
        Some(Footprint { device: member.id.clone(), all, reports, controls, commands: spelled.collect() })
    }
}

impl Footprint {
    fn actions(&self, rules: &[Rule]) -> BTreeSet<&'static str> {
        let touches = |rule: &&Rule| self.all.iter().any(|own| filter::intersect(own, &rule.filter).is_some());
        let (allowing, denying): (Vec<_>, Vec<_>) = rules.iter().filter(touches).partition(|rule| rule.allow);
        let may = |access: Access, filter: &str| {
            let stands = |rule: &Rule| denying.iter().all(|denial| denial.access != access || rule.outranks(denial));
            allowing.iter().any(|rule| rule.access == access && filter::covers(&rule.filter, filter) && stands(rule))
        };
        let may_all = |access, filters: &[String]| !filters.is_empty() && filters.iter().all(|own| may(access, own));
        let single = self.commands.iter().filter(|(topic, _)| may(Access::Publish, topic));
        let mut actions: BTreeSet<_> = single.map(|(_, action)| *action).collect();
        if may_all(Access::Publish, &self.controls) {
            actions.extend(Order::EACH.iter().filter(|&order| *order != Order::Read).map(Order::action));
        }
        if may_all(Access::Subscribe, &self.reports) && may_all(Access::Receive, &self.reports) {
            actions.insert("read");
        }
        actions
    }
}

impl Grant {
    fn policy(&self) -> String {
        let actions: Vec<_> = self.actions.iter().map(|action| format!("Action::{action:?}")).collect();
        let (user, device) = (EntityId::user(&self.user), self.device.entity());
        format!("permit (\n  principal == {user},\n  action in [{}],\n  resource == {device}\n);\n", actions.join(", "))
    }
}
