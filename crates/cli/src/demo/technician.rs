//! A technician whom the simulated home knows only by private credentials.

use hearthgate_contracts::Change;
use hearthgate_credentials::{Call, Cast, Site};
use hearthgate_devices::Dispatcher;
use hearthgate_gateway::{Arrival, Credential, Home};
use hearthgate_types::{Intent, Order};
use serde_json::json;

use super::stage::BY;

const DEVICE: &str = "Solar inverter";
const MODE: &str = "service";

/// The issuers behind the technician, and the home that they send them to.
pub(super) struct Technician {
    cast: Cast,
    site: Site,
}

impl Technician {
    /// Has the home trust a trade body and a utility.
    pub(super) fn expected_at(home: &mut Home) -> anyhow::Result<Self> {
        let cast = Cast::new()?;
        for listing in cast.listings() {
            home.commit(BY, Change::TrustIssuer(listing.into()))?;
        }
        Ok(Self { cast, site: home.site()? })
    }

    /// Gets credentials for today, and proves them to open the inverter's service mode.
    pub(super) async fn visit(&mut self, dispatcher: &Dispatcher) -> anyhow::Result<()> {
        let (gateway, method, path) = (dispatcher.gateway(), "POST", "/commands");
        let ask = gateway.ask().await?;
        let wallet = self.cast.technician("Robin Okafor", &[&self.site], ask.day, ask.time)?;
        let body = json!({ "device": DEVICE, "action": "setMode", "value": MODE }).to_string().into_bytes();
        let text = wallet
            .present(&self.site, &ask, &Cast::attributes(), &Call::new(method, path, &body), ask.time)?
            .to_string();
        let address = [192, 168, 1, 77].into();
        let presented =
            gateway.present(Arrival { presentation: text.as_bytes(), method, path, body: &body, address }).await?;
        let intent = Intent { device: DEVICE.into(), order: Order::SetMode(MODE.into()) };
        Ok(dispatcher.order(&Credential::Presented(presented), &intent).await.map(drop)?)
    }
}
