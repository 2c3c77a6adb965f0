//! The shell, the screen and the management network, against a made-up box in virtual time.

mod dhcp;
mod dhcp_server;
mod fixture;
mod hostname;
mod jobs;
mod logged;
mod network;
mod page;
mod peer;
mod report;
mod screen;
mod shell;
