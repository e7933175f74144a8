//! An MQTT 5 client that sends exactly what a test says. The packets are rumqttc's, not the gateway's own.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use bytes::BytesMut;
use rumqttc::v5::mqttbytes::v5::{
    ConnAck, Connect, ConnectProperties, ConnectReturnCode, DisconnectReasonCode, Filter, LastWill, Login, Packet,
    PingReq, PubAck, PubAckReason, PubComp, PubRec, Publish, Subscribe, SubscribeReasonCode,
};
use rumqttc::v5::mqttbytes::{Error, QoS, qos};

use crate::site::{PASSWORD, PATIENCE};

pub(crate) trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// A CONNECT.
pub(crate) struct Hello {
    pub(crate) connect: Connect,
    pub(crate) will: Option<LastWill>,
    pub(crate) login: Option<Login>,
}

pub(crate) struct Client {
    pub(crate) stream: Box<dyn Stream>,
    inbox: BytesMut,
    /// Messages that came while it waited for something else.
    delivered: Vec<Publish>,
}

pub(crate) fn socket(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

pub(crate) fn message(topic: &str, payload: &str, level: u8, pkid: u16) -> Publish {
    Publish { pkid, ..Publish::new(topic, qos(level).unwrap(), payload.to_owned(), None) }
}

impl Hello {
    pub(crate) fn new(user: &str) -> Self {
        let connect = Connect { keep_alive: 60, client_id: String::new(), clean_start: true, properties: None };
        Self { connect, will: None, login: Some(Login::new(user, PASSWORD)) }
    }

    pub(crate) fn token(secret: &str) -> Self {
        Self { login: Some(Login::new("any", secret)), ..Self::new("") }
    }

    /// A session that outlasts the connection.
    pub(crate) fn lasting(mut self, id: &str) -> Self {
        (self.connect.client_id, self.connect.clean_start) = (id.into(), false);
        self.connect.properties =
            Some(ConnectProperties { session_expiry_interval: Some(600), ..ConnectProperties::new() });
        self
    }

    pub(crate) fn will(self, topic: &str, payload: &str) -> Self {
        Self { will: Some(LastWill::new(topic, payload, QoS::AtMostOnce, false, None)), ..self }
    }

    pub(crate) fn over(self, stream: impl Stream + 'static) -> (Client, ConnAck) {
        let mut client = Client { stream: Box::new(stream), inbox: BytesMut::new(), delivered: Vec::new() };
        client.send([Packet::Connect(self.connect, self.will, self.login)]);
        let Some(Packet::ConnAck(answer)) = client.next() else { panic!("no CONNACK") };
        (client, answer)
    }

    pub(crate) fn answer(self, port: u16) -> ConnectReturnCode {
        self.over(socket(port)).1.code
    }

    #[track_caller]
    pub(crate) fn connect(self, port: u16) -> Client {
        let (client, answer) = self.over(socket(port));
        assert_eq!(answer.code, ConnectReturnCode::Success, "{answer:?}");
        client
    }
}

impl Client {
    /// In one write. A closed connection shows at the next read.
    pub(crate) fn send(&mut self, packets: impl IntoIterator<Item = Packet>) {
        let mut bytes = BytesMut::new();
        packets.into_iter().for_each(|packet| _ = packet.write(&mut bytes, None).unwrap());
        let _ = self.stream.write_all(&bytes).and_then(|()| self.stream.flush());
    }

    /// Nothing once the connection has ended.
    pub(crate) fn next(&mut self) -> Option<Packet> {
        loop {
            match Packet::read(&mut self.inbox, None) {
                Err(Error::InsufficientBytes(_)) => {}
                packet => return Some(packet.unwrap()),
            }
            let mut chunk = [0; 16 * 1024];
            match self.stream.read(&mut chunk) {
                Ok(count @ 1..) => self.inbox.extend_from_slice(&chunk[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => panic!("nothing came"),
                _ => return None,
            }
        }
    }

    /// The next packet that is no part of a delivery.
    pub(crate) fn answer(&mut self) -> Option<Packet> {
        loop {
            let packet = self.next()?;
            if let Some(answer) = self.take(packet) {
                return Some(answer);
            }
        }
    }

    /// Whether each filter was granted, at QoS 2.
    pub(crate) fn subscribe(&mut self, filters: &[&str]) -> Vec<bool> {
        let filters = filters.iter().map(|filter| Filter::new(*filter, QoS::ExactlyOnce));
        self.send([Packet::Subscribe(Subscribe { pkid: 1, ..Subscribe::new_many(filters, None) })]);
        let Some(Packet::SubAck(answer)) = self.answer() else { panic!("no SUBACK") };
        answer.return_codes.iter().map(|code| matches!(code, SubscribeReasonCode::Success(_))).collect()
    }

    /// At QoS 1. It fails with the reason for a refusal.
    pub(crate) fn publish(&mut self, topic: &str, payload: &str) -> Result<(), String> {
        self.offer(message(topic, payload, 1, 1))
    }

    pub(crate) fn offer(&mut self, message: Publish) -> Result<(), String> {
        self.send([Packet::Publish(message)]);
        match self.answer() {
            Some(Packet::PubAck(ack)) if accepted(&ack) => Ok(()),
            Some(Packet::PubAck(ack)) => Err(ack.properties.and_then(|it| it.reason_string).unwrap_or_default()),
            other => Err(format!("no PUBACK: {other:?}")),
        }
    }

    /// A round trip to the broker. It gives the answers that came first.
    pub(crate) fn settle(&mut self) -> Vec<Packet> {
        self.send([Packet::PingReq(PingReq)]);
        let next =
            || Some(self.answer().expect("the connection ended")).filter(|it| !matches!(it, Packet::PingResp(_)));
        std::iter::from_fn(next).collect()
    }

    /// What the broker has for it now, as `topic payload`.
    pub(crate) fn messages(&mut self) -> Vec<String> {
        // Each acknowledgement may make room for more.
        let mut known = None;
        while known.replace(self.delivered.len()) != Some(self.delivered.len()) {
            self.settle();
        }
        self.delivered.drain(..).map(|it| shown(&it)).collect()
    }

    /// Waits for one message.
    pub(crate) fn message(&mut self) -> String {
        while self.delivered.is_empty() {
            let packet = self.next().expect("the connection ended");
            self.take(packet);
        }
        shown(&self.delivered.remove(0))
    }

    /// Waits for the end of the connection, and gives the code that came with it.
    pub(crate) fn end(&mut self) -> Option<DisconnectReasonCode> {
        let codes = std::iter::from_fn(|| self.answer()).filter_map(|packet| match packet {
            Packet::Disconnect(disconnect) => Some(disconnect.reason_code),
            _ => None,
        });
        codes.last()
    }

    fn take(&mut self, packet: Packet) -> Option<Packet> {
        match packet {
            Packet::Publish(message) => {
                match message.qos {
                    QoS::AtMostOnce => {}
                    QoS::AtLeastOnce => self.send([Packet::PubAck(PubAck::new(message.pkid, None))]),
                    QoS::ExactlyOnce => self.send([Packet::PubRec(PubRec::new(message.pkid, None))]),
                }
                self.delivered.push(message);
            }
            Packet::PubRel(release) => self.send([Packet::PubComp(PubComp::new(release.pkid, None))]),
            answer => return Some(answer),
        }
        None
    }
}

pub(crate) fn accepted(ack: &PubAck) -> bool {
    matches!(ack.reason, PubAckReason::Success | PubAckReason::NoMatchingSubscribers)
}

fn shown(message: &Publish) -> String {
    format!("{} {}", String::from_utf8_lossy(&message.topic), String::from_utf8_lossy(&message.payload))
}
