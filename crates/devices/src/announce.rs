//! Tells people that a command is held, that it has ended, or that a sign-in was unusual.
//!
//! A hold is on disk before it is announced, so a lost announcement loses no command.

use hearthgate_gateway::{Hold, Notice, Refusal};
use hearthgate_types::RecordIndex;
use serde_json::{Value, json};

use crate::Dispatcher;

impl Dispatcher {
    /// Announces a new hold.
    pub async fn announce(&self, hold: &Hold) {
        let notify = async {
            let Some(link) = &self.home_assistant else { return };
            if let Err(error) = async { link.ready().await.and(link.notify(hold).await) }.await {
                tracing::warn!(%error, hold = %hold.id, "cannot announce a hold through Home Assistant");
            }
        };
        tokio::join!(self.publish_news(hold.id, hold.public()), notify);
    }

    /// Tells the owners of an unusual sign-in, through Home Assistant.
    pub async fn announce_sign_in(&self, notice: &Notice) {
        if let Some(link) = &self.home_assistant
            && let Err(error) = link.warn(notice).await
        {
            tracing::warn!(%error, "cannot announce an unusual sign-in through Home Assistant");
        }
    }

    /// Ends the holds that have lapsed, and says so.
    pub async fn expire_holds(&self) -> Result<(), Refusal> {
        for hold in self.gateway.expire_holds().await? {
            self.announce_end(hold.id, "expired").await;
        }
        Ok(())
    }

    pub(crate) async fn announce_end(&self, id: RecordIndex, ended: &str) {
        let dismiss = async {
            let Some(link) = &self.home_assistant else { return };
            if let Err(error) = async { link.ready().await.and(link.dismiss(id).await) }.await {
                tracing::warn!(%error, hold = %id, "cannot take back a hold's notification");
            }
        };
        tokio::join!(self.publish_news(id, json!({ "hold": id, "ended": ended })), dismiss);
    }

    async fn publish_news(&self, id: RecordIndex, news: Value) {
        let Some(broker) = &self.broker else { return };
        if let Err(error) = broker.announce(&format!("hearthgate/holds/{id}"), news.to_string().as_bytes()).await {
            tracing::warn!(%error, hold = %id, "cannot announce a hold on MQTT");
        }
    }
}
