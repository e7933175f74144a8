// Mia can ask for the front door, and a parent says yes or no.

@id("child-at-the-door")
permit (
  principal in Role::"child",
  action in [Action::"read", Action::"unlock"],
  resource == Device::"Front door"
);

@id("child-asks-to-unlock")
@hold
@reason("A parent approves when a child unlocks a door")
forbid (principal in Role::"child", action == Action::"unlock", resource)
unless { context.auth.approved };

// The energy company's staff can look at what it is allowed.

@id("aggregator-signs-in")
permit (principal in Role::"aggregator", action == Action::"signIn", resource);
