//! EFI device paths: nodes of a type, a subtype, a length and a body.

use super::netboot::text;

/// The type of a path's last node.
pub const END: u8 = 0x7f;
const MESSAGING: u8 = 3;
const MAC_ADDRESS: u8 = 11;
const IPV4: u8 = 12;
const URI: u8 = 24;

/// Offsets in the body of an IPv4 node.
const LOCAL_ADDRESS: usize = 0;
const SUBNET_MASK: usize = 19;

/// Each node's type and subtype, and its body, up to the end node or the first damage.
fn nodes(mut path: &[u8]) -> impl Iterator<Item = ([u8; 2], &[u8])> {
    core::iter::from_fn(move || {
        let [kind, subtype, low, high] = *path.first_chunk()?;
        let (node, rest) = path.split_at_checked(u16::from_le_bytes([low, high]).into())?;
        path = if kind == END { &[] } else { rest };
        Some(([kind, subtype], node.get(4..)?))
    })
}

/// `path`, if its nodes lead to an end node.
pub fn whole(path: &[u8]) -> Option<&[u8]> {
    nodes(path).any(|([kind, _], _)| kind == END).then_some(path)
}

/// What HTTP boot records in the path of the device that the image came from (EDK II's
/// NetworkPkg/HttpBootDxe/HttpBootClient.c).
#[derive(Debug, PartialEq, Eq)]
pub struct HttpBoot<'a> {
    pub mac: [u8; 6],
    /// The port's address and mask, unless it booted over IPv6.
    pub ipv4: Option<[[u8; 4]; 2]>,
    pub url: &'a str,
}

impl<'a> HttpBoot<'a> {
    pub fn of(path: &'a [u8]) -> Option<Self> {
        let body =
            |subtype| Some(nodes(path).filter(|(kind, _)| *kind == [MESSAGING, subtype]).last()?.1);
        let address = |at: usize| Some(*body(IPV4)?.get(at..)?.first_chunk()?);
        Some(Self {
            mac: *body(MAC_ADDRESS)?.first_chunk()?,
            ipv4: address(LOCAL_ADDRESS).zip(address(SUBNET_MASK)).map(Into::into),
            url: text(body(URI)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn node(kind: u8, subtype: u8, body: &[u8]) -> Vec<u8> {
        [&[kind, subtype, 4 + body.len() as u8, 0], body].concat()
    }

    #[test]
    fn an_http_boot_leaves_its_port_address_and_url() {
        let ipv4 = [&[10, 0, 0, 7][..], &[0; 11], &[10, 0, 0, 1], &[255, 255, 0, 0]].concat();
        let port = [node(1, 1, &[0, 3]), node(3, 11, &[2; 33]), node(3, 12, &ipv4)].concat();
        let path = [&port[..], &node(3, 24, b"http://a/b.efi\0"), &node(0x7f, 0xff, &[])].concat();
        let ipv4 = Some([[10, 0, 0, 7], [255, 255, 0, 0]]);
        assert_eq!(
            HttpBoot::of(&path),
            Some(HttpBoot { mac: [2; 6], ipv4, url: "http://a/b.efi" })
        );
        assert_eq!((HttpBoot::of(&port), whole(&port)), (None, None));
    }

    proptest! {
        #[test]
        fn any_path_ends(path in prop::collection::vec(0..8u8, 0..64)) {
            prop_assert!(nodes(&path).count() <= path.len() / 4);
        }
    }
}
