//! Whether a client could go round the guard, or pass for someone else.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::{Check, Finding};
use crate::Broker;
use crate::broker::Upstream;
use crate::wire::{Connect, Version, code};

const CONNECT_TIME: Duration = Duration::from_secs(2);
const PORT: Check = Check("broker-port");

/// It tries the broker's port on this machine's own addresses, and nothing else.
pub(super) async fn broker_port(broker: &str, guard: &[SocketAddr]) -> Finding {
    let (Ok(resolved), Ok(interfaces)) = (lookup_host(broker).await, if_addrs::get_if_addrs()) else {
        return PORT.warning("this machine's addresses cannot be listed", "try the broker's port from another machine");
    };
    let own: Vec<_> = interfaces.iter().map(|interface| interface.ip()).filter(|ip| !ip.is_loopback()).collect();
    let local = |address: &SocketAddr| {
        address.ip().is_loopback() || address.ip().is_unspecified() || own.contains(&address.ip())
    };
    match resolved.into_iter().find(local) {
        Some(address) => exposure(address.port(), &own, guard).await,
        None => PORT.warning(
            format_args!("the broker at {broker} is on another host, and this machine can reach it"),
            "let only this machine through to that port; whoever else can reach it goes round the guard",
        ),
    }
}

async fn exposure(port: u16, own: &[IpAddr], guard: &[SocketAddr]) -> Finding {
    // The guard may have the broker's port number on an outer address.
    let addresses = own.iter().map(|&ip| SocketAddr::new(ip, port)).filter(|address| !guard.contains(address));
    let tries = addresses.map(async |address| {
        matches!(timeout(CONNECT_TIME, TcpStream::connect(address)).await, Ok(Ok(_))).then(|| address.to_string())
    });
    let open: Vec<_> = join_all(tries).await.into_iter().flatten().collect();
    if open.is_empty() {
        return PORT.ok(format_args!("the broker's port {port} answers on loopback only"));
    }
    PORT.failure(
        format_args!("the broker's own port is open at {}, where clients go round the guard", open.join(", ")),
        format_args!("bind the broker to loopback: in mosquitto.conf, `listener {port} 127.0.0.1`"),
    )
}

pub(super) async fn logins(broker: &Broker) -> Finding {
    let (check, id) = (Check("logins"), Upstream::unique_id());
    let advice = "in mosquitto.conf, set `allow_anonymous false` and a `password_file`";
    let anonymous = broker.shared.upstream.try_login(&Connect::new(Version::V3, &id)).await;
    match (broker.checks_logins().await, anonymous) {
        (Ok(Some(false)), _) => check.warning(
            "the broker accepts made-up logins, so user names are not believed: only tokens and certificates give rights",
            advice,
        ),
        (Ok(Some(true)), Ok(code::SUCCESS)) => check.warning(
            "the broker accepts anonymous clients; the guard gives them the rights of User::\"mqtt:anonymous\"",
            advice,
        ),
        (Ok(Some(true)), Ok(_)) => check.ok("the broker refuses anonymous and made-up logins"),
        _ => check.warning("the broker's answers do not tell whether it checks logins", "see the broker's own log"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Health;

    #[tokio::test]
    async fn port_that_answers_on_another_address_is_a_failure_unless_the_guard_has_it() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let open = exposure(address.port(), &[address.ip()], &[]).await;
        assert_eq!(open.health, Health::Failure);
        assert!(open.found.contains(&address.to_string()), "{open:?}");
        assert_eq!(exposure(address.port(), &[address.ip()], &[address]).await.health, Health::Ok);
    }
}
