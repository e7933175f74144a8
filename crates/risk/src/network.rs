//! How close two addresses are.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use rand::Rng;

/// The [`closeness`] of one host.
pub(crate) const HOST: u32 = 32;
/// The [`closeness`] within one network: a /24 or a /64, inside which DHCP and privacy addresses move a device.
pub(crate) const NETWORK: u32 = 24;
/// The [`closeness`] within what is usually one provider: a /16 or a /32.
pub(crate) const PROVIDER: u32 = 16;

/// The leading bits that two IPv4 addresses share, and for IPv6 the figure that means the same.
pub(crate) fn closeness(one: IpAddr, other: IpAddr) -> u32 {
    match (one.to_canonical(), other.to_canonical()) {
        (IpAddr::V4(one), IpAddr::V4(other)) => (one.to_bits() ^ other.to_bits()).leading_zeros(),
        (IpAddr::V6(one), IpAddr::V6(other)) => match (one.to_bits() ^ other.to_bits()).leading_zeros() {
            128 => HOST,
            64.. => NETWORK,
            bits @ 32.. => PROVIDER + (bits - 32) / 4,
            bits => bits / 2,
        },
        _ => 0,
    }
}

/// The address that the gateway sees for another device on the same network.
pub(crate) fn neighbour(address: IpAddr, random: &mut impl Rng) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V4(local) if local.is_private() => {
            Ipv4Addr::from_bits(local.to_bits() & !0xff | random.random_range(2..255)).into()
        }
        // Everyone behind one router has its public address.
        IpAddr::V4(public) => public.into(),
        IpAddr::V6(host) => Ipv6Addr::from_bits(host.to_bits() >> 64 << 64 | u128::from(random.random::<u64>())).into(),
    }
}

/// Any address of the same family.
pub(crate) fn anywhere(like: IpAddr, random: &mut impl Rng) -> IpAddr {
    match like.to_canonical() {
        IpAddr::V4(_) => Ipv4Addr::from_bits(random.random_range(1 << 24..224 << 24)).into(),
        IpAddr::V6(_) => Ipv6Addr::from_bits(random.random_range(0x2001 << 112..0x2c10 << 112)).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_families_are_measured_on_one_scale() {
        for (one, other, expected) in [
            ("192.168.1.7", "::ffff:192.168.1.7", HOST),
            ("192.168.1.7", "192.168.1.200", NETWORK),
            ("192.168.1.7", "192.168.200.7", PROVIDER),
            ("2001:db8:0:1::7", "2001:db8:0:1::7", HOST),
            ("2001:db8:0:1::7", "2001:db8:0:1::6", NETWORK),
            ("2001:db8:0:1::7", "2001:db8:0:0::7", NETWORK - 1),
            ("2001:db8:0:1::7", "2001:db8:8000::7", PROVIDER),
            ("0.0.0.1", "::1", 0),
        ] {
            assert_eq!(closeness(one.parse().unwrap(), other.parse().unwrap()), expected, "{one} {other}");
        }
    }
}
