//! Which addresses are on the public internet, by IANA's registries of special-purpose addresses.

use std::net::{IpAddr, Ipv4Addr};

pub(super) fn is_public(address: IpAddr) -> bool {
    let address = match address.to_canonical() {
        IpAddr::V4(address) => return is_public_v4(address),
        IpAddr::V6(address) => address,
    };
    match address.segments() {
        // NAT64 reaches the IPv4 address in its last 32 bits.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public_v4(Ipv4Addr::from(address.to_bits() as u32)),
        // Tunnels, which could lead anywhere, and the range for examples.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x2002, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_reserved = matches!(
        address.octets(),
        [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
    );
    !(is_reserved
        || address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || address.is_documentation())
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_form_of_a_private_address_is_public() {
        let is_public = |text: &str| super::is_public(text.parse().unwrap());
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.1.1 172.31.0.1 192.168.0.1 \
            255.255.255.255 :: ::1 ::ffff:127.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1:: fd00::1 fe80::1";
        for address in private.split_whitespace() {
            assert!(!is_public(address), "{address}");
        }
        for address in ["93.184.1.1", "172.32.0.1", "64:ff9b::93.184.1.1", "2600::1"] {
            assert!(is_public(address), "{address}");
        }
    }
}
