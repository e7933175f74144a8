//! A disk that is nearly full.

use hearthgate_types::Request;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn runaway_caller_is_slowed_on_a_nearly_full_disk_and_others_are_served() {
    let mut it = Fixture::new();
    let (resident, expires) = (EntityId::user("resident"), berlin(9, "12:00"));
    let (secret, _) =
        it.home.create_token("test", "loop", [Scope::Decide].into(), Some(resident.clone()), expires).unwrap();
    let token = Credential::token(secret.as_bytes());
    let request = Request::new(resident, "switchOn", EntityId::new("Device", "lamp"), Object::new());
    let flood = async |gateway: &Gateway| {
        for _ in 0..8 {
            gateway.decide(&token, &[&request; 1000], None).await?;
        }
        Ok::<_, Refusal>(())
    };
    assert_eq!((flood(&it.gateway).await, it.home.shortage()), (Ok(()), None));

    let settings = it.home.dir().join("hearthgate.toml");
    let text = std::fs::read_to_string(&settings).unwrap().replace("reserve_mib = 256", "reserve_mib = 4000000000");
    std::fs::write(&settings, text).unwrap();
    it.home = Home::open(it.home.dir(), it.home.clock().clone()).unwrap();
    it.restart();
    assert!(it.home.shortage().unwrap().0.contains("below the reserve of 4000000000"));
    assert!(matches!(flood(&it.gateway).await, Err(Refusal::Busy(_))));
    assert_eq!(it.result("resident", "lamp", Order::SwitchOn).await, "allowed");
}
