//! One device on "My devices": its state, and the controls that this person has.

use hearthgate_devices::DeviceState;
use hearthgate_gateway::{Control, Offer};
use hearthgate_types::{DeviceKind, Intent, Order, Outcome, Watts};
use maud::{Markup, html};

use crate::icons::Icon;
use crate::layout::form;
use crate::parts::{Tone, badge};
use crate::visit::Visit;
use crate::words;

/// The end of a power slider, for a device with no rating.
const UNRATED_W: i64 = 11_000;

pub(crate) struct Tile<'a> {
    visit: &'a Visit,
    offer: &'a Offer,
    /// Those that the person may use and the device has.
    controls: Vec<&'a Control>,
    /// Empty if they may not see it.
    state: Result<DeviceState, &'static str>,
    /// Whether a command of theirs to it waits for approval.
    waiting: bool,
}

impl<'a> Tile<'a> {
    pub(crate) async fn new(visit: &'a Visit, offer: &'a Offer, waiting: bool) -> Self {
        let (device, mut controls) = (&offer.device.name, Vec::new());
        for control in offer.open() {
            // A charger may take no order for 0 W and yet take others.
            let usual = match control.order {
                Order::SetPower(_) => Order::SetPower(Watts(offer.device.rated_w.unwrap_or(UNRATED_W))),
                _ => control.order.clone(),
            };
            if visit.dispatcher.takes(&Intent { device: device.clone(), order: usual }).await {
                controls.push(control);
            }
        }
        let state = if offer.read { visit.dispatcher.state(device).await } else { Ok(DeviceState::default()) };
        Self { visit, offer, controls, state, waiting }
    }

    pub(crate) fn render(&self) -> Markup {
        let (device, state) = (&self.offer.device, self.state.clone().unwrap_or_default());
        let (kind, icon) = words::kind(device.kind);
        let (tone, icon) = match state.state {
            Some("unlocked") => (Tone::Warn, Icon::UNLOCKED),
            Some("locked") => (Tone::Good, icon),
            Some("jammed" | "unavailable") => (Tone::Bad, icon),
            Some("on" | "open") => (Tone::Accent, icon),
            None if state.power_w.is_some_and(|watts| watts != 0.0) => (Tone::Accent, icon),
            _ => (Tone::Plain, icon),
        };
        let unknown = self.offer.read && self.state == Ok(DeviceState::default());
        // Something that only measures shows its power large, and a dial shows its own value.
        let reading = state.power_w.filter(|_| self.offer.controls.is_empty());
        let switch = self.switch(&state);
        let said = words::state(&DeviceState {
            state: state.state.filter(|_| switch.is_none() || state.temperature_c.is_none()),
            power_w: state.power_w.filter(|_| reading.is_none() && self.control("setPower").is_none()),
            level_pct: state.level_pct.filter(|_| self.control("setLevel").is_none()),
            ..state.clone()
        });
        let mut buttons = self.buttons(&state, switch.is_some());
        // Beside a slider, a lone button takes the switch's place.
        let switch = switch.or_else(|| {
            let lone = buttons.len() == 1 && self.control("setLevel").is_some();
            buttons.pop_if(|_| lone).map(|button| html! { div .end { (button) } })
        });
        html! {
            section .tile data-key=(device.name) aria-label=(device.name) {
                div .row {
                    span class={ "disc " (tone.class()) } { (icon) }
                    div .words {
                        h2 { (device.name) }
                        small {
                            @match &self.state {
                                Err(why) => (why),
                                Ok(_) if unknown => "No news yet",
                                Ok(_) if said.is_empty() => @if device.room.is_none() { (kind) },
                                Ok(_) => span .state { (said) },
                            }
                            @if let Some(room) = &device.room {
                                @if unknown || self.state.is_err() || !said.is_empty() { " · " } (room)
                            }
                        }
                    }
                    @if let Some(switch) = switch { (switch) }
                }
                @if let Some(watts) = reading { p .reading { (words::rough_power(watts)) } }
                @if self.waiting { (badge(Tone::Warn, "Waiting for approval")) }
                @for control in &self.controls { (self.dial(control, &state)) }
                @if !buttons.is_empty() || unknown {
                    div .actions {
                        @for button in buttons { (button) }
                        @if unknown { (self.form("read", html! { button .quiet { "Check" } })) }
                    }
                }
                @if let Some(reason) = self.withheld() { p .withheld { (Icon::INFO) (reason) } }
            }
        }
    }

    fn control(&self, action: &str) -> Option<&'a Control> {
        self.controls.iter().copied().find(|control| control.order.action() == action)
    }

    /// A switch shows the state, so it needs that to be known, and both ways to be open.
    fn switch(&self, state: &DeviceState) -> Option<Markup> {
        let on = state.state.filter(|word| ["on", "off"].contains(word))? == "on";
        self.control("switchOn").zip(self.control("switchOff"))?;
        Some(self.form(
            if on { "switchOff" } else { "switchOn" },
            html! { button .switch role="switch" aria-checked=(on) aria-label=(self.offer.device.name) {} },
        ))
    }

    /// The plain orders, without the one that the device has carried out already.
    fn buttons(&self, state: &DeviceState, has_switch: bool) -> Vec<Markup> {
        let useful = |control: &&Control| match (&control.order, state.state) {
            (Order::SwitchOn | Order::SwitchOff, _) if has_switch => false,
            (Order::SwitchOff, Some("off")) | (Order::SwitchOn, Some("on")) => false,
            (Order::Lock, Some("locked")) | (Order::Unlock, Some("unlocked")) => false,
            (Order::Close, Some("closed")) => false,
            (Order::Open, Some("open")) => state.level_pct.is_some_and(|percent| percent < 100.0),
            (order, _) => order.context().is_empty(),
        };
        let button = |control: &Control| {
            let (verb, _) = words::verb(control.order.action())?;
            let label =
                if control.verdict.outcome == Outcome::Hold { format!("Ask to {verb}") } else { words::capital(verb) };
            Some(self.form(control.order.action(), html! { button .quiet { (label) } }))
        };
        self.controls.iter().copied().filter(useful).filter_map(button).collect()
    }

    /// The control for an order that has a value.
    fn dial(&self, control: &Control, state: &DeviceState) -> Markup {
        let device = &self.offer.device;
        match control.order {
            Order::SetLevel(_) => {
                let label = if device.kind == DeviceKind::Light { "Brightness" } else { "Position" };
                self.slider("setLevel", label, "Pct", (0, 100, 1), state.level_pct)
            }
            // Whoever can set the temperature has no use for the power as well.
            Order::SetPower(_) if self.control("setTemperature").is_none() => {
                let most = device.rated_w.unwrap_or(UNRATED_W);
                let (label, least) = match device.kind {
                    DeviceKind::Battery => ("Discharge or charge", -most),
                    _ => ("Power", 0),
                };
                self.slider("setPower", label, "W", (least, most, 100), state.power_w)
            }
            Order::SetTemperature(usual) => {
                let target = state.target_c.unwrap_or(usual);
                let step = |label, icon: Icon, by: f64| {
                    html! { button .quiet name="value" value=(target + by) aria-label=(label) { (icon) } }
                };
                self.form(
                    "setTemperature",
                    html! {
                        div .stepper {
                            (step("Cooler", Icon::MINUS, -0.5))
                            span {
                                small { "Target" } strong {
                                    (state.target_c.map_or("Unknown".into(), |it| words::amount("C", it)))
                                }
                            }
                            (step("Warmer", Icon::PLUS, 0.5))
                        }
                    },
                )
            }
            _ => html! {},
        }
    }

    fn slider(&self, action: &str, label: &str, unit: &str, range: (i64, i64, i64), now: Option<f64>) -> Markup {
        let ((min, max, step), value) = (range, now.unwrap_or(0.0).round());
        self.form(
            action,
            html! {
                div .slider {
                    small { (label) } small .amount aria-hidden="true" {
                        @if now.is_some() { (words::amount(unit, value)) }
                    }
                    input type="range" name="value" min=(min) max=(max) step=(step) value=(value)
                        data-unit=(unit) aria-label=(label);
                }
                noscript { button .quiet { "Set" } }
            },
        )
    }

    /// Why someone who can only watch a device cannot work it, if a rule or a pass says.
    fn withheld(&self) -> Option<String> {
        let reasons = self.offer.controls.iter().rev().filter_map(|control| control.verdict.reason.as_deref());
        let mut told = reasons.filter(|reason| *reason != "no rule permits it");
        told.next().filter(|_| self.offer.open().next().is_none()).map(words::reason)
    }

    fn form(&self, order: &str, content: Markup) -> Markup {
        form(self.visit, &self.visit.with(&[]), &[("device", &self.offer.device.name.0), ("order", order)], content)
    }
}
