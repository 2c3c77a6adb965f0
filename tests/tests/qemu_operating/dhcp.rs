//! The management port's lease from dnsmasq. Scripted servers are in the tests of `ringfence-manage`.

use nix::sys::signal::SIGHUP;
use ringfence_lab::{Nic, modelled_card};
use ringfence_model::Variant;
use ringfence_tests::{boot, machine};

use crate::assert_holds;
use crate::office::{BOX, OFFICE, Office};

const MANAGEMENT_CABLE: usize = 2;
const NEXT_ADDRESS: &str = "192.0.2.77";
const RENEW_SOON: &str = "--dhcp-option=option:T1,3";

#[test]
fn a_lease_of_one_address_is_used_and_renewed_and_a_refusal_leads_to_the_next() {
    let Some(office) = Office::open() else { return };
    let routers = format!("--dhcp-option=option:router,{OFFICE},192.0.2.2");
    let alone = "--dhcp-option=option:netmask,255.255.255.255";
    let hosts = tempfile::NamedTempFile::new().unwrap();
    let fixed = format!("--dhcp-hostsfile={}", hosts.path().display());
    let mut server = office.start_dhcp_with(&[alone, &routers, RENEW_SOON, &fixed]);
    let card = modelled_card(Variant::I82599, 1);
    let lab = boot(machine().card(card).nic(Nic::Virtio).config("management.port = '02:00.0'"));
    office.plugged_into(lab.port(MANAGEMENT_CABLE), || {
        let granted = lab.console().wait_for("management: address").unwrap();
        let terms = format!("{BOX}/32, from DHCP server {OFFICE}, for 3600 s; router {OFFICE}");
        assert_holds(&granted, &[&terms]);
        office.ping();
        assert_eq!(office.get("/status").0, 200);
        (0..3).for_each(|_| drop(server.wait_for("DHCPACK")));
        assert_eq!(lab.console().transcript().matches("management: address").count(), 1);

        // The server keeps running, since a renewal that it missed is not repeated for minutes.
        std::fs::write(&hosts, format!("*:*:*:*:*:*,{NEXT_ADDRESS}\n")).unwrap();
        server.signal(SIGHUP);
        let ended = lab.console().wait_for("the DHCP lease has ended").unwrap();
        assert_holds(&ended, &[BOX, "NAK: static lease available"]);
        lab.console().wait_for(&format!("management: address {NEXT_ADDRESS}/32")).unwrap();
        assert_eq!(office.try_curl(&[&format!("http://{NEXT_ADDRESS}/status")]).unwrap().0, 200);
    });
}
