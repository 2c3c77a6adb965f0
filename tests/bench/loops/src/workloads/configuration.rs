//! A policy as the text of a `ringfence.toml`.

use ringfence_config::{PortRange, Rule};

use super::{PORTS, Policy};

const SET: &str = r#"
[[set]]
name = "routes"
file = "routes.txt"

[[rule]]
action = "drop"
source = "@routes"
"#;

impl Policy {
    pub fn configuration(&self) -> String {
        match self {
            Self::None => String::new(),
            Self::Rules(rules, default) => {
                format!("default_action = \"{default}\"\n")
                    + &rules.iter().map(table).collect::<String>()
            }
            Self::Set(_) => SET.into(),
            Self::Tracked => format!(
                "default_action = \"drop\"\n\n[[rule]]\naction = \"allow\"\nport = \"{}\"\n\
                 protocol = \"tcp\"\ntrack = true\n",
                PORTS[0]
            ),
        }
    }
}

fn table(rule: &Rule) -> String {
    let quoted = |text: &dyn std::fmt::Display| format!("\"{text}\"");
    let range = |PortRange { first, last }| match first == last {
        true => first.to_string(),
        false => format!("\"{first}-{last}\""),
    };
    let keys = [
        ("action", Some(quoted(&rule.action))),
        ("port", rule.port.map(|it| quoted(&it))),
        ("source_mac", rule.source_mac.map(|it| quoted(&it))),
        ("destination_mac", rule.destination_mac.map(|it| quoted(&it))),
        ("vlan", rule.vlan.map(|it| it.to_string())),
        ("ethertype", rule.ethertype.map(|it| format!("{it:#06x}"))),
        ("source", rule.source.map(|it| quoted(&it))),
        ("destination", rule.destination.map(|it| quoted(&it))),
        ("protocol", rule.protocol.map(|it| it.to_string())),
        ("source_port", rule.source_port.map(range)),
        ("destination_port", rule.destination_port.map(range)),
    ];
    let lines = keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?)));
    format!("\n[[rule]]\n{}", lines.collect::<String>())
}
