//! Motions, from proposing to their effect.

use std::path::Path;

use hearthgate_contracts::consortium::Call;
use hearthgate_validator::devnet::{self, MEMBERS, Process};
use hearthgate_validator::folder;
use serde_json::json;

use crate::site::{PROGRAM, Site, eventually};

#[test]
fn shared_terms_change_only_with_a_quorum() {
    let site = Site::start();
    let id = site.json("grid", "propose limit feeder-7 250kW")["motion"].as_str().unwrap().to_owned();
    site.run("community", &format!("approve {id}")).unwrap();
    assert_eq!(site.json("regulator", "list motions")[0]["approvals"], json!(["community", "grid"]));
    assert_eq!(site.json("grid", "list limits"), json!([]));
    site.run("regulator", &format!("approve {id}")).unwrap();
    site.refuses("community", "set limit feeder-7 1MW", "not in the care of community");
    site.run("grid", "set limit feeder-7 200kW").unwrap();
    assert_eq!(site.json("grid", "list limits"), json!([{ "name": "feeder-7", "limit_w": 200_000, "granted_w": 0 }]));

    site.refuses("grid", "propose parameters audit_shares=0.1", "there is no parameter");
    site.refuses("grid", "propose parameters audit_share=2", "must be from 0 to 1");
    site.pass("parameters audit_share=0.1 time_zone=Europe/Berlin");
    site.pass("tariff night --hours 22:00-06:00 --price 0.12");
    assert!(site.run("grid", "list parameters").unwrap().contains("Europe/Berlin"));
    assert_eq!(site.json("grid", "list resources")[0]["name"], "night");

    let policy = site.run("grid", "list policy").unwrap();
    site.write("typo.cedar", &policy.replace("principal.member", "principal.memebr"));
    site.refuses("grid", "propose policy typo.cedar", "typo.cedar:");
    site.write("shared.cedar", &policy.replace("own-homes", "certified-homes"));
    site.pass("policy shared.cedar");
    assert!(site.run("community", "list policy").unwrap().contains("certified-homes"));

    let key = site.run("coop", "keygen coop.key").unwrap();
    site.pass(&format!("admit coop {}", key.trim()));
    assert_eq!(site.json("coop", "status")["you"]["name"], "coop");
    site.pass("expel coop");
    assert_eq!(site.json("grid", "list members").as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn clients_follow_the_validators_until_no_founder_is_left() {
    let mut site = Site::start();
    let early = site.home("ash").await;
    // Another devnet's folders serve as new validators of the same members.
    devnet::found(&site.path("next"), site.genesis.time, site.genesis.epoch_length).unwrap();
    let next = site.path("next").join(MEMBERS[0]);
    std::fs::write(next.join(folder::GENESIS), site.genesis.to_json()).unwrap();
    site.processes.push(Process::start(Path::new(PROGRAM), &next).unwrap());

    let founders = site.genesis.validators.iter().map(|validator| format!("remove-validator {}", validator.key));
    for (motion, count) in
        ["add-validator next/grid/public.json".to_owned()].into_iter().chain(founders).zip([5, 4, 3, 2, 1])
    {
        site.pass(&motion);
        eventually(&motion, || {
            let all = format!("{count} of {count} validators");
            site.run("grid", "status").is_ok_and(|status| status.contains(&all) && !status.contains("They change"))
        });
    }
    early.call(&Call::Nothing).await.unwrap();

    site.processes.drain(..4);
    early.call(&Call::Nothing).await.unwrap();
    site.home("birch").await;
    assert_eq!(site.json("regulator", "list homes")[1]["name"], "birch");
}
