permit (principal is Operator, action, resource);

@reason("The power is beyond the device's rating")
forbid (principal, action == Action::"setPower", resource)
unless { resource has ratedW && context.powerW <= resource.ratedW && context.powerW >= -resource.ratedW };

@reason("Chargers are limited in the evening peak")
forbid (principal, action == Action::"setPower", resource)
when { resource.kind == "charger" && context.shared.hour >= 17 && context.shared.hour < 20 && context.powerW > 7400 };

// Its scope is every request, which makes them all shared.
@reason("A meter, an inverter or a controller cannot be configured")
forbid (principal, action, resource)
when { action == Action::"administer" && ["meter", "inverter", "controller"].contains(resource.kind) };
