// An operator needs a permit here, and the home's own rules must allow it too.
// A household needs no permit. A forbid whose scope matches its requests sends them to the consortium,
// so keep each to `principal is Operator` unless it is meant for households.

@id("own-homes")
@reason("An operator can steer only the homes that its own organisation has certified")
permit (principal is Operator, action, resource)
when { principal.member == resource.member };

@id("rating")
@reason("The power is beyond the device's rating")
forbid (principal is Operator, action == Action::"setPower", resource)
when { resource has ratedW && (context.powerW > resource.ratedW || context.powerW < -resource.ratedW) };
