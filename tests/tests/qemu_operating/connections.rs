//! Tracked connections on the console and in the metrics.

use ringfence_lab::Nic;
use ringfence_tests::frames::{answer, udp};
use ringfence_tests::{boot, card, exchange, machine};

use crate::monitoring::lint_metrics;
use crate::office::{BOX, Office};
use crate::{assert_holds, eventually_equal};

const MANAGEMENT_CABLE: usize = 2;

#[test]
fn connections_are_listed_and_counted() {
    let Some(office) = Office::open() else { return };
    let config = format!(
        "default_action = 'drop'\ncores = 2\nconnections = 5000\n\
         management = {{ port = '02:00.0', address = '{BOX}/24' }}\n\
         rule = [{{ action = 'allow', port = '01:00.0', track = true }}]"
    );
    let lab = boot(machine().cpus(2).card(card(1)).nic(Nic::Virtio).config(config));
    office.plugged_into(lab.port(MANAGEMENT_CABLE), || {
        lab.wait_until_forwarding().unwrap();
        // One at a time, since two cores may reorder them.
        for port in [1000, 1001, 1002] {
            exchange(&lab, &[(0, 1, &[udp(port, 53, 1, 60)])]);
        }
        exchange(&lab, &[(1, 0, &[answer(udp(1001, 53, 2, 60))])]);
        let counted = |name: &str| lab.console().status().unwrap()["connections"][name].as_u64();
        eventually_equal([Some(3), Some(1)], || ["held", "frames"].map(counted));

        let listed = lab.console().command("connections 10.0.0.2").unwrap();
        let line = |port, state| format!("udp 10.0.0.1:{port} > 10.0.0.2:53, {state}, rule 1, ");
        assert_holds(
            &listed,
            &[&line(1000, "unanswered"), &line(1001, "established"), "3 of 5000"],
        );
        assert!(!lab.console().command("connections 10.0.0.3").unwrap().contains("udp"));

        eventually_equal(200, || office.get("/healthz").0);
        let metrics = office.get("/metrics").1;
        assert_holds(
            &metrics,
            &["\nringfence_connections 3\n", "\nringfence_connections_capacity 5000\n"],
        );
        lint_metrics(&metrics);
    });
}
