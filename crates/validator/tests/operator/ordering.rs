//! Orders, evidence, and what homes cannot learn of each other.

use std::fs;

use hearthgate_chain::Proof;
use hearthgate_contracts::consortium::Call;
use hearthgate_contracts::consortium::decisions::Ask;
use hearthgate_contracts::consortium::orders::{Conduct, OrderId, Report};
use hearthgate_log::{Frontier, leaf_hash};
use hearthgate_types::{Order, Watts};
use hearthgate_uplink::UplinkError;
use serde_json::json;

use crate::site::Site;

#[tokio::test]
async fn operator_sees_and_can_prove_what_became_of_an_order_in_each_home() {
    let site = Site::start();
    let (ash, birch, _cedar) = tokio::join!(site.home("ash"), site.home("birch"), site.home("cedar"));
    let key = site.run("olga", "keygen olga.key").unwrap();
    site.run("aggregator", &format!("certify user olga {}", key.trim())).unwrap();
    site.refuses("olga", "order list", "is not registered");
    site.refuses("olga", "register ash.papers.json", "are a gateway's");
    site.run("olga", "register olga.papers.json").unwrap();

    site.write("list.csv", "\u{feff}Chargers;\r\nHome;Device\r\nash;charger\r\nbirch;charger\r\nelm;charger\r\n");
    let send = "order send limit 4.2kW --for 2h --name peak --to-file list.csv --to cedar/charger";
    assert_eq!(site.json("olga", &format!("{send} --dry-run"))[3]["home"], "elm");
    assert_eq!(site.json("olga", send), json!({ "name": "peak", "devices": 3, "not_shared": [["elm", "charger"]] }));
    site.refuses("olga", send, "has been sent already");

    let (order, context) =
        (OrderId { member: "aggregator".into(), name: "peak".into() }, Order::SetPower(Watts(4200)).context());
    let (by, device, action) = (Some("olga".into()), "charger".into(), "setPower".into());
    let ask = Ask { by, device, action, context, facts: [].into(), order: Some(order.clone()) };
    ash.call(&Call::FullEvaluateRequest(ask)).await.unwrap();
    let report = |conduct, measured| {
        Call::Report(Report { order: order.clone(), device: "charger".into(), conduct, measured, lifted: false })
    };
    ash.call(&report(Conduct::CarriedOut, Some(Watts(4150)))).await.unwrap().done().unwrap();
    birch.call(&report(Conduct::Refused("the car\u{1b}[2J is low".into()), None)).await.unwrap().done().unwrap();

    let shown = site.json("olga", "order show peak");
    let results =
        shown["devices"].as_array().unwrap().iter().map(|it| json!([it["home"], it["result"], it["measured_w"]]));
    let expected = json!([
        ["ash", "carried out", 4150],
        ["birch", "refused", null],
        ["cedar", "waiting", null],
        ["elm", "not shared", null]
    ]);
    assert_eq!(results.collect::<serde_json::Value>(), expected);
    let text = site.run("aggregator", "order show peak").unwrap();
    assert!(
        text.contains("the car\\u{1b}[2J is low")
            && text.ends_with("1 carried out, 1 refused, 1 waiting, 1 not shared\n"),
        "{text}"
    );
    site.refuses("grid", "order show peak", "grid has no order peak");

    site.run("olga", "order evidence peak ash").unwrap();
    let proof: Proof = fs::read_to_string(site.path("peak.evidence")).unwrap().parse().unwrap();
    let keys: Vec<_> =
        proof.check(&site.genesis).unwrap().rows().map(|(key, _)| key.escape_ascii().to_string()).collect();
    assert_eq!(keys, ["home/ash/order/aggregator/peak/charger"]);

    site.run("aggregator", "order send setPower -3kW --to-all charger --name late --expires 3s").unwrap();
    crate::site::eventually("the order expires", || {
        // Expiry is judged by the ledger's time, which a call moves on.
        site.refuses("aggregator", "revoke user nobody", "no such user");
        site.json("olga", "order show late")["counts"]["not_reached"] == 3
    });
    assert_eq!(site.json("olga", "order list")[1]["order"], "setPower powerW=-3000");

    site.run("aggregator", "revoke user olga").unwrap();
    site.refuses("olga", "order list", "has been revoked");
}

#[tokio::test]
async fn one_home_cannot_read_another_s_records_or_outcomes() {
    let site = Site::start();
    let (ash, birch) = tokio::join!(site.home("ash"), site.home("ash-2"));
    assert!(ash.uplink.read(&["home/ash/", "common/"]).await.unwrap().rows().count() > 3);
    for prefix in ["home/ash-2/", "home/ash", "home/", "key/", "order/", "stamps/", ""] {
        assert!(matches!(ash.uplink.read(&[prefix]).await, Err(UplinkError::Refused(_))), "{prefix}");
    }
    let theirs = birch.sign(&Call::Nothing);
    assert_eq!(birch.send(&theirs).await.unwrap(), birch.send(&theirs).await.unwrap());
    assert!(ash.send(&theirs).await.unwrap_err().to_string().contains("only what it has signed itself"));
}

#[tokio::test]
async fn two_histories_revoke_a_gateway() {
    let site = Site::start();
    let ash = site.home("ash").await;
    for record in ["first", "second"] {
        let mut tree = Frontier::default();
        tree.push(leaf_hash(record.as_bytes()), |_, _, _| {});
        site.write(record, &ash.log.sign(&tree).unwrap().note().replace('\n', "\r\n"));
    }
    site.refuses("regulator", "accuse ash first first", "do not conflict");
    assert_eq!(site.json("grid", "list devices")[0]["rated_w"], 11_000);
    site.run("regulator", "accuse ash first second").unwrap();
    let listed = &site.json("grid", "list homes")[0];
    assert_eq!(json!([listed["state"], listed["trust"]]), json!(["revoked", 0.0]));
    assert!(ash.call(&Call::Nothing).await.unwrap_err().to_string().contains("revoked"));
}
