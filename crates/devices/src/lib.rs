//! The MQTT guard, and the links to the broker and to Home Assistant.

pub mod home_assistant;
