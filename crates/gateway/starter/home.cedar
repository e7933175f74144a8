// Nothing is allowed unless a permit applies, and any forbid overrides it.
// Each rule that needs a fact, but for the grid's signal, refuses when the fact is missing.
// @reason is what a refused person reads. Try changes with `hearthgate policy test`.

// Limits that hold for everyone.

@id("suspended")
@reason("This account is suspended")
forbid (principal, action, resource)
when { principal has suspended && principal.suspended };

@id("access-ended")
@reason("This account's access has ended")
forbid (principal, action, resource)
when { principal has until && context.home.now >= principal.until };

@id("rating")
@reason("The power is beyond the device's rating, or the device has no rating")
forbid (principal, action == Action::"setPower", resource)
unless { resource has ratedW && context.powerW <= resource.ratedW && context.powerW >= -resource.ratedW };

@id("battery-reserve")
@reason("The battery is at its reserve, or its charge is unknown")
forbid (principal, action == Action::"setPower", resource)
when { resource.kind == "battery" && context.powerW < 0 }
unless { context.home has socPct && context.home has reservePct && context.home.socPct > context.home.reservePct };

// With no signal there is no order: a lost link to the grid operator must not stop the heating.
@id("grid-dimming")
@reason("The grid operator limits chargers and heating to 4.2 kW now")
forbid (principal, action == Action::"setPower", resource)
when { context.home has gridSignal && context.home.gridSignal == "dim" }
when { ["charger", "hvac"].contains(resource.kind) && context.powerW > 4200 };

// Each allowed request is a record on the disk.
@id("flood")
@reason("More than 3,600 requests of this kind in an hour")
forbid (principal, action, resource is Device)
unless { principal in [Role::"owner", Role::"resident"] }
unless { context.risk has lastHour && context.risk.lastHour < 3600 };

// A home finds nothing unusual until it has known someone for a week. Approving a command teaches it.
// Locking up is always safe, a grid operator's orders are rare by nature, and a second factor shows who it is.
@id("unusual")
@hold
@reason("This is unusual for a critical device, so a person must approve it")
forbid (principal, action, resource is Device)
when { context.risk has unusual && context.risk.unusual && !context.auth.approved }
when { resource has criticality && ["veryHigh", "critical"].contains(resource.criticality) }
unless { [Action::"read", Action::"lock", Action::"close"].contains(action) || principal in Role::"aggregator" }
unless { context.auth.factors.containsAny(["order", "totp", "passkey"]) };

// The household.

@id("owner")
permit (principal in Role::"owner", action, resource);

@id("resident")
permit (principal in Role::"resident", action, resource is Device)
when { action != Action::"administer" };

@id("child-lights")
@reason("Children can work the lights only")
permit (
  principal in Role::"child",
  action in [Action::"read", Action::"switchOn", Action::"switchOff", Action::"setLevel", Action::"setColor"],
  resource
)
when { resource.kind == "light" };

@id("child-locks-up")
permit (principal in Role::"child", action == Action::"lock", resource)
when { resource.kind == "lock" };

// Visitors. Each needs an end: `hearthgate user set NAME --until TIME`.

@id("guest-lights")
@reason("Guests can work the lights, once their stay has an end date")
permit (
  principal in Role::"guest",
  action in [Action::"read", Action::"switchOn", Action::"switchOff", Action::"setLevel", Action::"setColor"],
  resource
)
when { principal has until && resource.kind == "light" };

@id("guest-sees-charger")
permit (principal in Role::"guest", action == Action::"read", resource)
when { principal has until && resource.kind == "charger" };

@id("guest-charging")
@reason("Guests can charge from 22:00 to 06:00, up to the guest limit")
permit (principal in Role::"guest", action == Action::"setPower", resource)
when { principal has until && resource.kind == "charger" && context.powerW >= 0 }
when { context.home.hour >= 22 || context.home.hour < 6 }
when { context.home has guestMaxW && context.powerW <= context.home.guestMaxW };

@id("installer")
@reason("Installers can work on energy devices, once their visit has an end")
permit (principal in Role::"installer", action, resource is Device)
when { principal has until && action != Action::"approve" }
when { ["meter", "hvac", "inverter", "battery", "controller", "charger"].contains(resource.kind) };

// Nobody can prove anything until the home or its consortium lists an issuer: `hearthgate trust add`.
@id("technician")
@reason("A technician can work an inverter's modes as a certified installer with a work order for this site today")
permit (principal is Pseudonym, action in [Action::"read", Action::"setMode"], resource)
when { resource.kind == "inverter" }
when { context.auth has presented.attributes.certifiedInstaller && context.auth.presented.attributes.certifiedInstaller }
when { context.auth has presented.attributes.workOrder && context.auth.presented.attributes.workOrder }
when { context.auth.presented.forThisSite.contains("workOrder") && context.auth.presented.forToday.contains("workOrder") };

// Without this rule, a consortium could choose who works the inverter, by listing an issuer.
@id("technician-of-the-consortium")
@hold
@reason("Only the consortium trusts this technician's issuer, so a person must approve")
forbid (principal is Pseudonym, action, resource)
when { context.auth has presented && !context.auth.presented.byConsortium.isEmpty() }
unless { context.auth.approved };

// Programs and companies.

@id("aggregator-reads")
permit (principal in Role::"aggregator", action == Action::"read", resource)
when { ["meter", "inverter", "battery", "charger"].contains(resource.kind) };

@id("aggregator-battery")
@reason("An aggregator can steer the battery while its charge is known, and dim large loads to 4.2 kW on a grid signal or order")
permit (principal in Role::"aggregator", action == Action::"setPower", resource)
when { resource.kind == "battery" && context.home has socPct };

@id("aggregator-dims")
permit (principal in Role::"aggregator", action == Action::"setPower", resource)
when { ["charger", "hvac"].contains(resource.kind) }
when { context.home has gridSignal && context.home.gridSignal == "dim" && context.powerW >= 4200 };

// An order has come through the consortium, for a device that the owner shares with it.
@id("aggregator-orders")
permit (principal in Role::"aggregator", action == Action::"setPower", resource)
when { ["charger", "hvac"].contains(resource.kind) }
when { context.auth.factors.contains("order") && context.powerW >= 4200 };

@id("agent")
@reason("An agent can work only the devices that it was given, and cannot configure them")
permit (principal in Role::"agent", action, resource is Device)
when { principal has devices && principal.devices.contains(resource) }
unless { [Action::"administer", Action::"approve"].contains(action) };

@id("agent-rate")
@reason("An agent can give 30 commands of a kind in a minute")
forbid (principal in Role::"agent", action, resource is Device)
when { action != Action::"read" }
unless { context.risk has lastMinute && context.risk.lastMinute < 30 };

@id("agent-needs-approval")
@hold
@reason("An agent needs a person's approval for this device")
forbid (principal in Role::"agent", action, resource is Device)
when { action != Action::"read" }
unless { ["low", "moderate"].contains(resource.criticality) || context.auth.approved };

// Signing in. An unusual sign-in is asked for a second factor whatever these say.

@id("household-signs-in")
permit (principal, action == Action::"signIn", resource)
when { principal in [Role::"resident", Role::"child"] };

// This also covers whoever has only a pass, and no role.
@id("visitors-sign-in")
@reason("Guests and installers can sign in from the home's network, once their visit has an end")
permit (principal, action == Action::"signIn", resource)
when { principal has until && context.network.local }
unless { principal in [Role::"aggregator", Role::"agent"] };
