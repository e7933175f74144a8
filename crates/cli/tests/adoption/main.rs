//! Taking over an existing home: discovery, import, the doctor, and Home Assistant.
#![cfg(test)]

mod commands;
mod discover;
mod doctor;
mod import;
mod link;
mod servers;
mod support;
