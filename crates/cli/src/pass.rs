//! `hearthgate grant` and `hearthgate pass`.

use anyhow::anyhow;
use hearthgate_contracts::{Change, passes};
use hearthgate_policy::{Limit, Pass};
use hearthgate_types::{Days, Direction, EntityId, Hours};

use crate::output::{self, Out};
use crate::place::{Place, when};

#[derive(clap::Args)]
pub(crate) struct Grant {
    /// Who gets the pass. They need not be registered
    user: String,
    /// Such as read,switchOn,switchOff
    #[arg(long, required = true, value_delimiter = ',', alias = "action")]
    actions: Vec<String>,
    /// Such as lamp,charger
    #[arg(long, required = true, value_delimiter = ',', alias = "device")]
    devices: Vec<String>,
    /// When it ends, such as 2h, sunday or "2027-01-31 18:00"
    #[arg(long, value_name = "TIME")]
    until: String,
    /// When it starts [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Local hours, such as 22:00-06:00 [default: all]
    #[arg(long, value_delimiter = ',')]
    hours: Vec<Hours>,
    /// Such as mon-fri, or sat,sun
    #[arg(long, default_value = "mon-sun")]
    days: Days,
    /// The watts that setPower may ask for: MAX, which starts from 0, or MIN..MAX
    #[arg(long, value_name = "RANGE", value_parser = range, allow_hyphen_values = true)]
    power_w: Option<(f64, f64)>,
    /// The percentages that setLevel may ask for
    #[arg(long, value_name = "RANGE", value_parser = range)]
    level_pct: Option<(f64, f64)>,
    /// The degrees Celsius that setTemperature may ask for, such as 18..22
    #[arg(long, value_name = "RANGE", value_parser = range, allow_hyphen_values = true)]
    temperature_c: Option<(f64, f64)>,
    /// The pass's name [default: the user's, numbered]
    #[arg(long)]
    name: Option<String>,
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the passes
    List,
    /// Print one pass
    Show { name: String },
    /// Take a pass back
    #[command(alias = "remove")]
    Revoke { name: String },
}

impl Grant {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let mut home = place.open()?;
        let subject = EntityId::from_typed(&self.user, EntityId::USER);
        let numbered = passes::free_name(&home.reader().state()?, &subject)?;
        let limits = [
            ("setPower", "powerW", self.power_w),
            ("setLevel", "levelPct", self.level_pct),
            ("setTemperature", "temperatureC", self.temperature_c),
        ];
        let limits = limits.into_iter().filter_map(|(action, key, range)| {
            range.map(|(min, max)| (action.into(), Limit { key: key.into(), min, max }))
        });
        let pass = Pass {
            name: self.name.map_or(numbered, Into::into),
            subject,
            actions: self.actions.iter().map(|action| action.trim().into()).collect(),
            devices: self.devices.iter().map(|device| device.trim().into()).collect(),
            limits: limits.collect(),
            days: self.days,
            hours: self.hours,
            from: self.from.map(|from| when(&home, "--from", &from, Direction::Future)).transpose()?.map(|it| it.start),
            until: when(&home, "--until", &self.until, Direction::Future)?.end,
        };
        place.commit(&mut home, Change::Grant(pass), out)
    }
}

impl Command {
    pub(crate) fn run(self, place: &Place, out: &mut Out) -> anyhow::Result<()> {
        let mut home = place.open()?;
        let all = passes::all(&home.reader().state()?)?;
        match self {
            Self::List => {
                let rows = all.iter().map(|pass| {
                    let ended = if pass.until <= home.clock().now() { " (ended)" } else { "" };
                    let from = pass.from.map(|from| output::local(from, home.zone())).unwrap_or_default();
                    let (holder, until) =
                        (output::short(&pass.subject, EntityId::USER), output::local(pass.until, home.zone()));
                    [pass.name.to_string(), holder, from, until + ended, pass.terms()]
                });
                Ok(output::table(out, ["name", "holder", "from", "until", "allows"], rows)?)
            }
            Self::Show { name } => {
                let pass = all.iter().find(|pass| pass.name == name);
                output::json(out, pass.ok_or_else(|| anyhow!("there is no pass {name:?}"))?)
            }
            Self::Revoke { name } => place.commit(&mut home, Change::RevokePass(name.into()), out),
        }
    }
}

fn range(text: &str) -> Result<(f64, f64), &'static str> {
    let (min, max) = text.split_once("..").unwrap_or(("0", text));
    min.trim()
        .parse()
        .ok()
        .zip(max.trim().parse().ok())
        .ok_or("write a number such as 7400, or a range such as 18..22.5")
}
